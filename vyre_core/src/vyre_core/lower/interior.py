"""On a GPU, splits the interior of a launch from its edges.

In the interior no guard is tested, no index clamped or wrapped, and no access checked.
"""

from __future__ import annotations

import math
from dataclasses import replace

from vyre_core.analysis.positions import Axis, Positions, middle, periods
from vyre_core.analysis.propagation import propagated
from vyre_core.analysis.region import Region
from vyre_core.analysis.uniformity import GIDS
from vyre_core.ir.node import Node
from vyre_core.ir.program import Program, changed, per_program
from vyre_core.ir.terms import all_of, apply
from vyre_core.lower.extend import added_sizes, is_normal
from vyre_core.lower.unchecked import narrow, note, within
from vyre_core.plan.device import DeviceInfo, axes_of
from vyre_core.plan.plan import Dispatch

# This many threads of a row run in step, and so take one way together: if they took both, each
# half would wait for the other's loads.
_TOGETHER = 32
_MOST_NODES = 12_000
# A smaller launch waits on latency, to which the test for the interior would only add.
_FEW_THREADS = 1 << 18


def split_interior(step: Dispatch, device: DeviceInfo) -> Dispatch:
    """The launch with a copy of its body for the threads that lie in the interior."""
    origin = step.origin or step
    if not is_normal(step) or axes_of(origin.lanes) == 1 or step.program.size > _MOST_NODES:
        return step
    is_small = math.prod(step.lanes) <= _FEW_THREADS and math.prod(origin.lanes) <= 4 * _FEW_THREADS
    if is_small or step.lanes[0] <= 2 * _TOGETHER:
        return step
    middles = tuple([middle(origin.program, count) for count in origin.lanes])
    program, notes = _split(step.program, middles)
    return replace(step, program=program, notes=step.notes + notes)


@per_program
def _split(program: Program, middles: tuple[int, ...]) -> tuple[Program, tuple[str, ...]]:
    longest, tile = program._assumed.longest, program._assumed.tile
    axes = [
        Axis(gid, (0, longest // share + _TOGETHER), half)
        for gid, share, half in zip(GIDS, tile, middles, strict=True)
    ]
    region = Region(Positions(axes, longest, periods(program.body), added_sizes(program)))
    narrow(region, program, program.body)
    if not (needs := list(region)):
        return program, ()
    x = GIDS[0]
    first, last = apply("bitand", x, -_TOGETHER), apply("bitor", x, _TOGETHER - 1)
    tests = [region.test([need], {x: first if need.coefficient(x) > 0 else last}) for need in needs]
    inside = propagated(within(region, program, program.body))
    branch = Node.if_then_else(all_of(tests), inside, program.body)
    return changed(program, body=propagated([branch])), (note(inside),)
