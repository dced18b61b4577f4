"""On a CPU, gives each lane a whole row if rows are very short, as those of an `(n, 3)` array are.

Vectors then run down the rows.
"""

from __future__ import annotations

from dataclasses import replace

from vyre_core.analysis.propagation import propagated
from vyre_core.analysis.uniformity import GIDS, LANE_COUNTS
from vyre_core.ir.program import Program, changed, per_program
from vyre_core.ir.rewrite import substituted
from vyre_core.ir.terms import number
from vyre_core.lower.extend import is_normal
from vyre_core.plan.device import DeviceInfo
from vyre_core.plan.plan import Dispatch

# Each length of row has code of its own, which holds that many copies of the body.
_LONGEST_ROW, _LEAST_ROWS, _MOST_NODES = 7, 64, 1500


def join_short_rows(step: Dispatch, device: DeviceInfo) -> Dispatch:
    """The launch with a row for each lane, if that pays."""
    program, (length, rows, _) = step.program, step.lanes
    if (
        not is_normal(step)
        or step.limit
        or length > _LONGEST_ROW
        or rows < _LEAST_ROWS
        or length * program.size > _MOST_NODES
        or len(program.buffers) > len(program.bound_buffers)
    ):
        return step
    return replace(a_row_a_lane(step), notes=(*step.notes, "a row a lane"))


def a_row_a_lane(step: Dispatch) -> Dispatch:
    """A launch in normal form, with y as x and z as y, whose lanes each run all of a row."""
    length, rows, planes = step.lanes
    return replace(step, program=_joined(step.program, length), lanes=(rows, planes, 1))


@per_program
def _joined(program: Program, length: int) -> Program:
    values = {LANE_COUNTS[0]: number(length)}
    for each in (GIDS, LANE_COUNTS):
        values |= {each[1]: each[0], each[2]: each[1]}
    copies = (substituted(program.body, values | {GIDS[0]: number(x)}) for x in range(length))
    return changed(program, body=propagated([node for copy in copies for node in copy]))
