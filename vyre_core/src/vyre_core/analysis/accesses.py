"""A program's accesses to its bound buffers: where they fall, and which lane owns an element."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from vyre_core.analysis.normal_form import normal_form
from vyre_core.analysis.polynomials import Polynomial
from vyre_core.analysis.positions import Axis, Position, Positions, periods
from vyre_core.analysis.uniformity import GIDS, is_uniform
from vyre_core.ir.expr import Expr
from vyre_core.ir.node import TOTALS, Node, indices, memory_accesses
from vyre_core.ir.program import Program, per_program
from vyre_core.ir.sums import by_buffer
from vyre_core.ir.types import Triple

# Two sizes of this and a small offset add up within i32, which saves most tests for overflow.
SHORT = (1 << 30) - (1 << 16)
LONG = (1 << 32) - 1


class Access(NamedTuple):
    """A load, a store or an atomic, with its position on each axis, which is None if unknown."""

    op: str
    indices: tuple[Expr, ...]
    positions: tuple[Position | None, ...]


class Placement(NamedTuple):
    """On one `axis` of a buffer, every access falls at the lane's `gid` times `strides`, plus
    `offset`."""

    axis: int
    strides: Triple
    offset: int


Accesses: TypeAlias = Mapping[str, Sequence[Access]]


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
    found = []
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


def is_owned(found: frozenset[Placement], lanes: Triple) -> bool:
    """Whether, with these placements, no element is accessed by two lanes."""
    return all(
        count == 1 or any(placement.strides[axis] for placement in found)
        for axis, count in enumerate(lanes)
    )


@per_program
def stride_scalars(program: Program) -> tuple[int, ...]:
    """The places of the scalars that multiply a lane's place in an index, as in `y * w + x`."""
    has_integers = any(scalar.dtype.is_integer for scalar in program.scalars)
    if not has_integers or "gid_y" not in program.ops or not (normal := normal_form(program)):
        return ()
    names = {
        atom.name
        for uses in accesses(normal).values()
        for use in uses
        for position in filter(None, use.positions)
        for monomial in position.value.terms
        if not set(GIDS).isdisjoint(monomial)
        for atom in monomial
        if atom.op == "scalar"
    }
    return tuple([place for place, scalar in enumerate(program.scalars) if scalar.name in names])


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
