"""Checks that what a round does besides changing its fields can be done by tiles, in any order."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from vyre_core.analysis.accesses import LONG, Access, is_owned, placements
from vyre_core.analysis.positions import Axis, Positions
from vyre_core.analysis.uniformity import GIDS
from vyre_core.ir.expr import Expr
from vyre_core.ir.node import TOTALS, Node, indices, memory_accesses
from vyre_core.ir.rewrite import Body
from vyre_core.ir.sums import is_fixed
from vyre_core.ir.terms import lane_value
from vyre_core.plan.plan import Dispatch
from vyre_core.tiling.stages import Grid
from vyre_core.tiling.stencil import Untiled

_ROUND_INDEX = lane_value("round_index")

_Uses = Sequence[tuple[Dispatch, Node | Expr]]


def check_effects(launches: Sequence[tuple[Dispatch, Body]], grid: Grid, flag: str | None) -> None:
    """Raise `Untiled` if not. `flag` is empty without `while_set`, and None if no step takes it.

    With `while_set`, tiles may run past the last round, so nothing but the flag may be written.
    """
    by_buffer: dict[str, list[tuple[Dispatch, Node | Expr]]] = defaultdict(list)
    for step, body in launches:
        for access in memory_accesses(body):
            by_buffer[access.name] += [] if access.name in grid.arrays else [(step, access)]
    uses = by_buffer[flag] if flag else []
    if flag != "" and not (uses and _is_flag(uses) and uses[0][1].args[0].bits == 0):
        raise Untiled("its steps do not just set its flag")
    for name, uses in by_buffer.items():
        if name == flag or all(access.op == "load" for _, access in uses):
            continue
        if any(access.op == "load" for _, access in uses):
            raise Untiled(f"it reads and writes {name!r}, which does not have its grid's shape")
        if flag:
            raise Untiled(f"it has while_set, and writes {name!r} besides its grids")
        if ops := {access.op for _, access in uses} & TOTALS:
            if any(access.op != min(ops) or not is_fixed(indices(access)) for _, access in uses):
                raise Untiled(f"it adds up {name!r}, and also writes it in another way")
        elif not (_is_flag(uses) or _is_by_round(uses, grid) or _is_by_lane(uses, grid)):
            raise Untiled(f"two lanes may store to one element of {name!r} in different rounds")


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
    """Whether one step stores to it, each lane at elements of its own."""
    positions, (step, *others) = _positions(), {step for step, _ in uses}
    columns = [tuple(map(grid.baked, indices(use))) for _, use in uses]
    found = [Access("store", index, tuple(map(positions.of, index))) for index in columns]
    return not others and is_owned(placements(found, step.lanes, {}), step.lanes)
