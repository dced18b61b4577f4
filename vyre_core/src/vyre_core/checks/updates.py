"""Refuses a launch in which lanes would lose each other's updates."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from vyre_core.analysis.normal_form import normal_form
from vyre_core.analysis.ranges import Ranges
from vyre_core.analysis.uniformity import GIDS, is_known_at_start, is_uniform, sources
from vyre_core.errors import InvalidLaunch, InvalidResource
from vyre_core.ir.expr import Expr, walk
from vyre_core.ir.node import SUMS, Node, indices, statements
from vyre_core.ir.program import Program, per_program
from vyre_core.ir.rewrite import with_values
from vyre_core.ir.sums import by_buffer
from vyre_core.ir.terms import apply, constant, number
from vyre_core.plan.plan import Dispatch
from vyre_core.schedule.aliases import aliased
from vyre_core.schedule.ownership import known_values

# The conditions under which a statement runs, each with its value.
_Path = tuple[tuple[Expr, bool], ...]
# The operators by which an index may take several lanes to one element.
_FOLDING = ("div", "floor_div", "rem", "floor_mod", "bitand")


class _Update(NamedTuple):
    """A `store` that depends on a load of the same element. Both run wherever `path` holds."""

    store: Node
    path: _Path


def check_updates(steps: Iterable[Dispatch]) -> None:
    """Raise if a summed array overlaps another, or a kernel's lanes all rewrite one element."""
    seen = set()
    for step in steps:
        program = step.program
        # Only a kernel has checks. A built program may race if it likes.
        updates = _updates(program) if program.can_fail and not step.limit else ()
        if (updates or SUMS & program.ops) and (key := step.structure) not in seen:
            seen.add(key)
            _check_overlaps(step)
            for update in updates:
                _check_lanes(step, update)


def _check_overlaps(step: Dispatch) -> None:
    summed = {node.name for node in statements(step.program.body) if node.op in SUMS}
    if shared := sorted(summed & aliased(step)):
        raise InvalidResource(
            f"In {step.label}: lanes add into {shared[0]!r}, which overlaps another of its arrays.",
            "add into an array of its own, and read the sum in a later step.",
        )


def _check_lanes(step: Dispatch, update: _Update) -> None:
    """Try a lane in the launch's middle, and another further along each axis."""
    store, known = update.store, known_values(step)
    middle = {gid: (count - 1) // 2 for gid, count in zip(GIDS, step.lanes, strict=True)}
    for gid, count in zip(GIDS, step.lanes, strict=True):
        rival = _rival(indices(store), known | middle, gid, count)
        lanes = (known | middle, known | middle | {gid: rival or 0})
        if rival is not None and all(_is_taken(update.path, lane) for lane in lanes):
            raise InvalidLaunch(
                f"In {step.label}, at {store.location}: several lanes read, change and write one "
                f"element of {store.name!r}, and would lose each other's updates.",
                f"to add, write `{store.name}[…] += term`, and use {store.name!r} for nothing else "
                "in this kernel. For the least or the greatest value, use vy.atomic_min or "
                "vy.atomic_max, on an array of its own. If one lane is to do it, use an if.",
            )


def _rival(index: Sequence[Expr], lane: Mapping[Expr, int], gid: Expr, count: int) -> int | None:
    """The place of another lane along an axis that is sure to have the same index."""

    def seen_from(place: int) -> tuple[Expr, ...]:
        values = {expr: number(value, expr.dtype) for expr, value in lane.items()}
        return with_values(index, values | {gid: number(place)})

    own = seen_from(lane[gid])
    periods = (abs(constant(expr) or 0) for expr in walk(index) if expr.op == "literal")
    distances = {1, -1, *(period + k for period in (*periods, *lane.values()) for k in (0, 1))}
    places = (lane[gid] + distance for distance in sorted(distances - {0}))
    return next((at for at in places if at in range(count) and seen_from(at) == own), None)


def _is_taken(path: _Path, lane: Mapping[Expr, int]) -> bool:
    ranges = Ranges({expr: (value, value) for expr, value in lane.items()}, frozenset())
    return all(ranges.branch(partial(ranges.assume, test, not way)) is None for test, way in path)


@per_program
def _updates(program: Program) -> list[_Update]:
    kinds = ({use.op for use in uses} for uses in by_buffer(program.body).values())
    normal = normal_form(program) if any(ops >= {"load", "store"} for ops in kinds) else None
    found = _Search(normal).block(normal.body, ()) if normal else ()
    axes = [gid for gid in GIDS if gid.op in program.ops] or GIDS
    return [
        update
        for update in found
        if not {s for i in indices(update.store) for s in sources(i) or ()}.issuperset(axes)
        or any(expr.op in _FOLDING for expr in walk(indices(update.store)))
    ]


class _Search:
    """Follows loaded values into the stores and the conditions that depend on them."""

    def __init__(self, program: Program) -> None:
        self._bound = {buffer.name for buffer in program.bound_buffers}
        self._loads: dict[str, set[tuple[str, tuple[Expr, ...]]]] = {}

    def _behind(self, roots: Sequence[Expr]) -> set[tuple[str, tuple[Expr, ...]]]:
        found = set()
        for expr in walk(roots):
            if expr.op == "load" and all(map(is_known_at_start, expr.args)):
                found.add((expr.name, expr.args))
            found |= self._loads.get(expr.name, set()) if expr.op == "var" else set()
        return found

    def block(self, nodes: Sequence[Node], path: _Path) -> Iterator[_Update]:
        for node in nodes:
            if node.op in ("let", "assign"):
                self._loads[node.name] = self._behind(node.args)
            elif node.op == "if":
                for arm, holds in zip(node.blocks, (True, False), strict=True):
                    yield from self.block(arm, (*path, (node.args[0], holds)))
            elif node.op == "loop":
                # The first iteration runs if the loop is not empty.
                yield from self.block(node.blocks[0], (*path, (apply("lt", *node.args), True)))
            elif node.op in ("break", "continue"):
                return
            elif node.op == "store" and node.name in self._bound:
                yield from self._update(node, path)
            if node.op == "if" and any(n.op in ("break", "continue") for n in statements([node])):
                return

    def _update(self, store: Node, path: _Path) -> Iterator[_Update]:
        element, value = (store.name, indices(store)), store.args[-1]
        # `if x > most[0]: most[0] = x` is such an update too.
        others = tuple([each for each in path if element not in self._behind(each[:1])])
        if element in self._behind([value]) or (others != path and not is_uniform(value)):
            yield _Update(store, others)
