"""Exchanges a launch's axes so that neighbouring lanes along x use neighbouring elements.

A kernel that takes `i, j = gid_x(), gid_y()` and uses `a[i, j]` would otherwise run down columns.
"""

from __future__ import annotations

from dataclasses import replace

from vyre_core.analysis.accesses import accesses
from vyre_core.analysis.uniformity import GIDS, LANE_COUNTS
from vyre_core.ir.program import Program, changed, per_program
from vyre_core.ir.rewrite import substituted
from vyre_core.lower.extend import is_normal
from vyre_core.plan.device import DeviceInfo, axes_of, grid_for
from vyre_core.plan.plan import Dispatch

# Along a shorter axis than this, lanes would not fill a subgroup.
_LEAST_LANES = 16


def orient(step: Dispatch, device: DeviceInfo) -> Dispatch:
    """The launch with the axis along which most accesses are contiguous as x."""
    if not is_normal(step) or step.limit or axes_of(step.lanes) == 1:
        return step
    axis = _contiguous_axis(step.program)
    if not axis or step.lanes[axis] < min(_LEAST_LANES, step.lanes[0]) or step.lanes[0] == 1:
        return step
    x, y, z = (step.lanes[old] for old in _exchanged(axis))
    grid = grid_for((x, y, z), step.program.workgroup)
    if any(count > most for count, most in zip(grid, device.limits.max_grid, strict=True)):
        return step
    notes = (*step.notes, f"x exchanged with {'xyz'[axis]}")
    turned = replace(step, program=_oriented(step.program, axis), lanes=(x, y, z), notes=notes)
    return replace(turned, origin=turned)


def _exchanged(axis: int) -> list[int]:
    return [{0: axis, axis: 0}.get(place, place) for place in range(3)]


@per_program
def _contiguous_axis(program: Program) -> int:
    found = accesses(program, program._assumed.longest)
    last = [position for uses in found.values() for use in uses if (position := use.positions[-1])]
    votes = [sum(abs(each.value.coefficient(gid)) == 1 for each in last) for gid in GIDS]
    return votes.index(max(votes))


@per_program
def _oriented(program: Program, axis: int) -> Program:
    order = _exchanged(axis)
    values = {each[old]: each[new] for each in (GIDS, LANE_COUNTS) for old, new in enumerate(order)}
    return changed(program, body=substituted(program.body, values))
