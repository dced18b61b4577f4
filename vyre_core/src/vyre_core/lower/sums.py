"""Writes sums and totals as atomics on accumulators.

A thread in normal form first combines its own terms of a total. On a GPU it is also given more
lanes, and its subgroup combines theirs.
"""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import count

from vyre_core.ir.node import SUMS, TOTALS
from vyre_core.ir.program import Program, changed, per_program
from vyre_core.ir.rewrite import rewrite
from vyre_core.ir.terms import U32
from vyre_core.lower.accumulators import accumulators, together
from vyre_core.lower.adders import Adders, Scratch
from vyre_core.lower.extend import is_normal
from vyre_core.lower.halves import in_halves
from vyre_core.lower.private import in_threads_up_to
from vyre_core.lower.turns import in_turns
from vyre_core.plan.device import DeviceInfo
from vyre_core.plan.plan import Dispatch
from vyre_core.sums.digits import Layout

# A thread pays for ending its totals as much as for some tens of terms. So past this many threads,
# which keep a GPU's memory busy, each does the work of several.
_ENOUGH_THREADS, _MOST_TURNS = 1 << 17, 16
# If they cannot all run at once, there must be many, or the last few would leave the device idle.
_MANY_THREADS, _FEW_TURNS = 1 << 21, 4


def write_sums(step: Dispatch, device: DeviceInfo) -> Dispatch:
    """The launch with no sum or total. `finishing` gives the launches that complete it."""
    if step.program.ops.isdisjoint(SUMS | TOTALS):
        return step
    found, size = accumulators(step.origin or step, device), together(device)
    in_threads = (
        is_normal(step) and "f64" in device.capabilities and bool(TOTALS & step.program.ops)
    )
    in_subgroups = (
        in_threads and not device.cpu_cores and math.prod(step.program.workgroup) % size == 0
    )
    step = _in_fewer_threads(step) if in_subgroups else step
    if threads := [each.copies for each in found if each.layout.is_private]:
        step = in_threads_up_to(min(threads), step)
    layouts = tuple([(each.buffer, each.layout) for each in found])
    program = _written(step.program, layouts, in_threads, size if in_subgroups else 1)
    scratch = step.scratch
    if scratch and "atomics64" not in device.capabilities:
        program = in_halves(program)
        scratch = scratch._replace(shape=(2 * scratch.length,), dtype=U32)
    return replace(
        step,
        program=program,
        views=step.views + ((scratch,) if scratch else ()),
        scalars=(*step.scalars, *(size for each in found for size in each[2:])),
        notes=(*step.notes, "summed in subgroups") if in_subgroups else step.notes,
    )


def _in_fewer_threads(step: Dispatch) -> Dispatch:
    """Neighbouring terms tend to be of one size, and so seldom fall outside what a thread keeps."""
    share = -(-math.prod(step.lanes) // _ENOUGH_THREADS)
    if share > _MOST_TURNS:
        share = min(max(math.prod(step.lanes) // _MANY_THREADS, _FEW_TURNS), _MOST_TURNS)
    return in_turns(step, share)


@per_program
def _written(
    program: Program, layouts: tuple[tuple[str, Layout], ...], in_threads: bool, subgroup: int
) -> Program:
    scratch = Scratch(program, dict(layouts), program._next_binding)
    names = (f"{scratch.prefix}{place}" for place in count())
    adders = Adders(scratch, program.body, names, subgroup if in_threads else None)
    body = rewrite(program.body, None, lambda n: adders.add(n) if n.op in SUMS | TOTALS else [n])
    return changed(
        program,
        body=(*adders.start(), *body, *adders.end()),
        buffers=(*program.buffers, *scratch.buffers),
        scalars=(*program.scalars, *scratch.scalars),
    )
