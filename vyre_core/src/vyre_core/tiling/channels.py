"""Takes a launch over a short last axis, such as an image's colours, for one over vectors."""

from __future__ import annotations

import math
from dataclasses import replace

from vyre_core.analysis.normal_form import normal_form
from vyre_core.lower.short_rows import a_row_a_lane
from vyre_core.plan.plan import Dispatch, Loop, PlanStep
from vyre_core.tiling.stencil import MOST_FIELDS, MOST_NODES


def with_channels_joined(loop: Loop) -> Loop:
    """A repeat with the same effects. If its grid has few channels, a lane does all of a cell's."""
    launches = [s.lanes for s in loop.body if isinstance(s, Dispatch) and s.lanes[1] > 1]
    channels, columns, rows = max(launches, key=math.prod, default=(1, 1, 1))
    if rows == 1 or not 1 < channels <= min(MOST_FIELDS // 2, columns):
        return loop
    return replace(loop, body=tuple([_joined(step, channels) for step in loop.body]))


def _joined(step: PlanStep, channels: int) -> PlanStep:
    if not isinstance(step, Dispatch) or step.native or step.limit or step.lanes[0] != channels:
        return step
    normal = normal_form(step.program) if step.program.size <= MOST_NODES else None
    if normal is None or len(normal.buffers) > len(normal.bound_buffers):
        return step
    return a_row_a_lane(replace(step, program=normal))
