"""A program's accesses to its bound buffers: where they fall, and which lane owns an element."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

from vyre_core.analysis.normal_form import normal_form
from vyre_core.analysis.polynomials import Polynomial
from vyre_core.analysis.positions import Axis, Position, Positions, periods
from vyre_core.analysis.uniformity import GIDS, is_uniform, sources
from vyre_core.ir.expr import Expr, walk
from vyre_core.ir.node import TOTALS, Node, indices, memory_accesses
from vyre_core.ir.operators import SECOND_AXIS
from vyre_core.ir.program import Program, per_program
from vyre_core.ir.sums import by_buffer
from vyre_core.ir.terms import apply, constant, uncast
from vyre_core.ir.types import Triple

# Two sizes of this and a small offset add up within i32, which saves most tests for overflow.
SHORT = (1 << 30) - (1 << 16)
LONG = (1 << 32) - 1

_EDGES = ("floor_mod", "rem", "min", "max")


class Access(NamedTuple):
    """A load, a store or an atomic, with its position on each axis, which is None if unknown."""

    op: str
    indices: tuple[Expr, ...]
    positions: tuple[Position | None, ...]


class Placement(NamedTuple):
    """On one `axis` of a buffer, every access falls at the lane's `gid` times `strides`, plus
    `offset`.

    In a launch of four axes, `axis` may be two of them and the size by which they part `gid_z`.
    """

    axis: int | Triple
    strides: Triple
    offset: int


Accesses: TypeAlias = Mapping[str, Sequence[Access]]
_Use = TypeVar("_Use")


@per_program
def accesses(program: Program, longest: int = SHORT) -> Accesses:
    """Each bound buffer's accesses, for a program in normal form and axes of at most `longest`."""
    axes = [Axis(gid, (0, longest - 1), middle=16) for gid in GIDS]
    positions = Positions(axes, longest, periods(program.body))
    found: dict[str, list[Access]] = defaultdict(list)
    for access in memory_accesses(program.body):
        if program.buffers_by_name[access.name].is_bound:
            index = indices(access)
            found[access.name].append(Access(access.op, index, tuple(map(positions.of, index))))
    return dict(found)


@per_program
def flags(program: Program) -> Mapping[str, Node]:
    """The bound buffers whose every access stores one constant in one place, with such a store.

    `moved[0] = 1` has the same effect however many lanes do it, and whenever.
    """
    return {
        name: first
        for name, (first, *others) in by_buffer(program.body).items()
        if isinstance(first, Node)
        and program.buffers_by_name[name].is_bound
        and all(arg.op == "literal" for arg in first.args)
        and all(each.op == "store" and each.args == first.args for each in (first, *others))
    }


def is_shared_store(uses: Sequence[Access]) -> bool:
    """Whether a buffer is only written, at places that are the same for all lanes."""
    return all(
        use.op in TOTALS or (use.op == "store" and all(map(is_uniform, use.indices)))
        for use in uses
    )


def placements(
    uses: Sequence[Access], lanes: Triple, values: Mapping[Expr, int]
) -> frozenset[Placement]:
    """The axes of a buffer on which the index tells apart the lanes that it depends on.

    `values` has those of the launch's sizes and scalars that are known.
    """
    found = _parted(uses, values)
    for axis in range(len(uses[0].indices) if uses else 0):
        if (value := _common_value(uses, axis)) is None:
            continue
        strides = [
            _factor(value, gid) if count > 1 else Polynomial()
            for gid, count in zip(GIDS, lanes, strict=True)
        ]
        x, y, z = (stride.at(values) for stride in strides)
        offset = value.at({**values, **dict.fromkeys(GIDS, 0)})
        if x is None or y is None or z is None or offset is None:
            continue
        if any((x, y, z)) and _is_one_to_one((x, y, z), lanes):
            found.append(Placement(axis, (x, y, z), offset % (1 << 32)))
    return frozenset(found)


def _parted(uses: Sequence[Access], values: Mapping[Expr, int]) -> list[Placement]:
    """The two axes, if any, on which every access is at the lane's first two places of four."""
    columns = [
        {*map(uncast, column)} for column in zip(*(use.indices for use in uses), strict=True)
    ]
    axes = {index: axis for axis, (index, *others) in enumerate(columns) if not others}
    return [
        Placement((axis, axes[rest], values[index.args[1]]), (0, 0, 1), 0)
        for index, axis in axes.items()
        if index.op == "div" and index.args[0] is GIDS[2] and values.get(index.args[1])
        if (rest := apply("rem", *index.args)) in axes
    ]


def kept_apart(uses: Sequence[_Use], index: Callable[[_Use], Iterable[Expr]]) -> list[list[_Use]]:
    """The uses of a buffer in groups that never meet, as those of a vector's components do not.

    The groups differ on the axes where every use has a constant index.
    """
    columns = zip(*(map(constant, index(use)) for use in uses), strict=True)
    groups = defaultdict(list)
    for use, *place in zip(uses, *(each for each in columns if None not in each), strict=True):
        groups[tuple(place)].append(use)
    return [*groups.values()]


def is_owned(found: frozenset[Placement], lanes: Triple) -> bool:
    """Whether, with these placements, no element is accessed by two lanes."""
    return all(
        count == 1 or any(placement.strides[axis] for placement in found)
        for axis, count in enumerate(lanes)
    )


@per_program
def stride_scalars(program: Program) -> tuple[int, ...]:
    """The places of the scalars that stand for an axis in an index.

    They multiply a lane's place, as in `y * w + x`, or wrap or clamp that of a neighbour.
    """
    has_integers = any(scalar.dtype.is_integer for scalar in program.scalars)
    may_have = not program.ops.isdisjoint({"gid_y", *_EDGES})
    if not (has_integers and may_have and (normal := normal_form(program))):
        return ()
    uses = [use for each in accesses(normal).values() for use in each]
    atoms = [
        atom
        for use in uses
        for position in filter(None, use.positions)
        for monomial in position.value.terms
        if not set(GIDS).isdisjoint(monomial)
        for atom in monomial
    ]
    for expr in walk(index for use in uses for index in use.indices):
        for near, end in (expr.args, expr.args[::-1]) if expr.op in _EDGES else ():
            atoms += (sources(end) or ()) if _is_a_neighbour(near) and is_uniform(end) else ()
    names = {SECOND_AXIS, *(atom.name for atom in atoms if atom.op == "scalar")}
    return tuple([place for place, scalar in enumerate(program.scalars) if scalar.name in names])


def _is_a_neighbour(index: Expr) -> bool:
    is_moved = index.op in ("add", "sub") and index.args[1].op == "literal"
    return is_moved and not set(GIDS).isdisjoint(sources(index) or ())


def plain_value(index: Expr, position: Position | None) -> Polynomial | None:
    """A polynomial that has the low 32 bits of an index in every lane, if one is known."""
    is_plain = position is not None and not position.needs and index.dtype.bits >= 32
    return position.value.wrapped(32) if position and is_plain else None


def _common_value(uses: Sequence[Access], axis: int) -> Polynomial | None:
    """The index of all the accesses, if it is the same, and linear in the lane's place."""
    value, *others = (plain_value(use.indices[axis], use.positions[axis]) for use in uses)
    if value is None or any(other != value for other in others):
        return None
    return value if all(sum(atom in GIDS for atom in term) <= 1 for term in value.terms) else None


def _factor(value: Polynomial, gid: Expr) -> Polynomial:
    terms = ((term, factor) for term, factor in value.terms.items() if gid in term)
    return Polynomial(0, ((tuple([a for a in term if a is not gid]), f) for term, f in terms))


def _is_one_to_one(strides: Triple, lanes: Triple) -> bool:
    """Whether each stride steps over all that the smaller ones reach, short of wrapping around."""
    reach = 0
    for stride, count in sorted(zip(map(abs, strides), lanes, strict=True)):
        if 0 < stride <= reach:
            return False
        reach += stride * (count - 1)
    return reach < 1 << 32
