"""The first pass: notes what a launch's arrays allow, and takes the program's normal form."""

from __future__ import annotations

from dataclasses import replace

from vyre_core.analysis.normal_form import normal_form
from vyre_core.analysis.propagation import propagated
from vyre_core.analysis.uniformity import GIDS, LANE_COUNTS
from vyre_core.ir import terms
from vyre_core.ir.expr import Expr
from vyre_core.ir.operators import ATOMICS
from vyre_core.ir.program import Lowered, Program, changed, per_program
from vyre_core.ir.rewrite import substituted
from vyre_core.plan.device import DeviceInfo, axes_of
from vyre_core.plan.plan import Dispatch
from vyre_core.schedule.aliases import aliased, bound_once
from vyre_core.schedule.ownership import longest


def simplify(step: Dispatch, device: DeviceInfo) -> Dispatch:
    """The launch with each array bound once, and one name for each shape."""
    step, axes = bound_once(step), axes_of(step.lanes)
    program, overlapping = step.program, aliased(step)
    firsts: dict[object, str] = {}
    same = [
        (buffer.name, first)
        for buffer, view in zip(program.bound_buffers, step.views, strict=True)
        if buffer.rank > 1
        and (first := firsts.setdefault((view.shape, buffer.element_shape), buffer.name))
        != buffer.name
    ]
    unaliased = [b.name for b in program.bound_buffers if b.name not in overlapping]
    # On a GPU, no later pass has anything to gain from atomics along one axis.
    is_wanted = device.cpu_cores or axes > 1 or program.ops.isdisjoint(ATOMICS)
    normal = normal_form(program) if is_wanted else None
    assumed = program._assumed._replace(
        unaliased=tuple(unaliased),
        same_shapes=tuple(same),
        longest=longest(step),
        is_normal=normal is not None,
    )
    return replace(step, program=_simplified(normal or program, assumed, axes))


@per_program
def _simplified(program: Program, assumed: Lowered, axes: int) -> Program:
    values: dict[Expr, Expr] = {}
    for name, first in assumed.same_shapes:
        own, shared = (terms.sizes(program.buffers_by_name[each]) for each in (name, first))
        values.update(zip(own, shared, strict=True))
    if not assumed.is_normal:
        return changed(program, body=substituted(program.body, values), lowered=assumed)
    values |= dict.fromkeys(GIDS[axes:], terms.number(0))
    values |= dict.fromkeys(LANE_COUNTS[axes:], terms.number(1))
    body = substituted(program.body, values)
    return changed(
        program, body=body if body == program.body else propagated(body), lowered=assumed
    )
