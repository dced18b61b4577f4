"""Checks that what a round does besides changing its fields can be done by tiles, in any order."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from vyre_core.analysis.accesses import LONG, Access, is_owned, kept_apart, placements
from vyre_core.analysis.positions import Axis, Positions
from vyre_core.analysis.uniformity import GIDS, sources
from vyre_core.ir.expr import Expr
from vyre_core.ir.node import TOTALS, Node, indices, memory_accesses
from vyre_core.ir.rewrite import Body
from vyre_core.ir.sums import is_fixed
from vyre_core.ir.terms import lane_value
from vyre_core.plan.plan import Dispatch
from vyre_core.tiling.stages import Grid, Seat
from vyre_core.tiling.stencil import Untiled

_ROUND_INDEX = lane_value("round_index")


@dataclass(frozen=True, eq=False)
class Seated:
    """A step, its `body` in the round, the `seats` of its stages, and its `names` for buffers."""

    step: Dispatch
    body: Body
    seats: tuple[Sequence[Seat], ...]
    names: Mapping[str, str]


_Uses = Sequence[tuple[Seated, Node | Expr]]


def check_effects(launches: Sequence[Seated], grid: Grid, flag: str | None) -> None:
    """Raise `Untiled` if not. `flag` is empty without `while_set`, and None if no step takes it.

    With `while_set`, tiles may run past the last round, so nothing but the flag may be written.
    """
    by_buffer: dict[str, list[tuple[Seated, Node | Expr]]] = defaultdict(list)
    for step in launches:
        for access in memory_accesses(step.body):
            by_buffer[access.name] += [] if access.name in grid.arrays else [(step, access)]
    uses = by_buffer[flag] if flag else []
    if flag != "" and not (uses and _is_flag(uses) and uses[0][1].args[0].bits == 0):
        raise Untiled("its steps do not just set its flag")
    for name, uses in by_buffer.items():
        if name == flag or all(access.op == "load" for _, access in uses):
            continue
        writer = next(step for step, access in uses if access.op != "load")
        writes = f"{writer.step.label} writes {writer.names[name]!r}"
        if any(access.op == "load" for _, access in uses):
            raise Untiled(f"{writes}, which is also read, and does not have the grid's shape")
        if flag:
            raise Untiled(f"it has while_set, and {writes} besides the grids")
        if ops := {access.op for _, access in uses} & TOTALS:
            if any(access.op != min(ops) or not is_fixed(indices(access)) for _, access in uses):
                raise Untiled(f"{writes}, which is both added up and written in another way")
        elif not _is_flag(uses) and not all(
            _is_by_round(part, grid) or _is_by_lane(part, grid)
            for part in kept_apart(uses, lambda use: map(grid.baked, indices(use[1])))
        ):
            raise Untiled(f"{writes}, and two lanes may store to one element in different rounds")


def _is_flag(uses: _Uses) -> bool:
    first = uses[0][1]
    is_constant = all(arg.op == "literal" for arg in first.args) and first.args[-1].bits != 0
    return is_constant and all((use.op, use.args) == ("store", first.args) for _, use in uses)


def _positions() -> Positions:
    return Positions([Axis(gid, (0, LONG), has_edges=False) for gid in GIDS], LONG, frozenset())


def _is_by_round(uses: _Uses, grid: Grid) -> bool:
    """Whether some index tells both the round and the step."""
    positions = _positions()
    for column in zip(*(indices(use) for _, use in uses), strict=True):
        found = [positions.of(grid.baked(index)) for index in column]
        values = [each.value for each in found if each and not each.needs]
        strides = {value.coefficient(_ROUND_INDEX) for value in values}
        if len(values) < len(uses) or len(strides) > 1 or min(strides) < 1:
            continue
        (stride,) = strides
        pairs = {(step, value.constant) for (step, _), value in zip(uses, values, strict=True)}
        is_plain = all(len(value.terms) == 1 for value in values)
        is_wide = all(index.dtype.bits >= 32 for index in column)
        if is_plain and is_wide and len({at % stride for _, at in pairs}) == len(pairs):
            return True
    return False


def _is_by_lane(uses: _Uses, grid: Grid) -> bool:
    """Whether each lane stores at elements of its own, from one cell in all steps and rounds."""
    (lanes, seats), *others = {(each.step.lanes, each.seats) for each, _ in uses}
    anchors = [seat.anchor for stage in seats for seat in stage if seat.anchor]
    if others or any(_ROUND_INDEX in (sources(anchor) or ()) for anchor in anchors):
        return False
    positions = _positions()
    columns = [tuple(map(grid.baked, indices(use))) for _, use in uses]
    found = [Access("store", index, tuple(map(positions.of, index))) for index in columns]
    return is_owned(placements(found, lanes, {}), lanes)
