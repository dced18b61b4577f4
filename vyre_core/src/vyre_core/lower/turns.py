"""On a GPU, has a thread do the work of several in turn, so that it starts and ends only once."""

from __future__ import annotations

from dataclasses import replace

from vyre_core.analysis.uniformity import GIDS, LANE_COUNTS, groups_covering
from vyre_core.ir.expr import LOADS
from vyre_core.ir.node import ROLLED, SUMS, TOTALS, Node
from vyre_core.ir.program import Program, per_program
from vyre_core.ir.rewrite import substituted
from vyre_core.ir.terms import U32, all_of, apply, cast, number, variable
from vyre_core.ir.types import DataType
from vyre_core.lower.extend import Remapped, is_normal
from vyre_core.plan.device import DeviceInfo, axes_of
from vyre_core.plan.plan import Dispatch

# With fewer threads the device would idle at the end, and with less code it waits for its stores.
_MANY_THREADS, _MANY_NODES, _TURNS = 1 << 22, 400, 8
_U64 = DataType.U64


def generate_in_turns(step: Dispatch, device: DeviceInfo) -> Dispatch:
    """A long launch that loads nothing, as one that draws random numbers, in fewer threads."""
    program = step.program
    only_computes = program.ops.isdisjoint({*LOADS, "vector_load", *SUMS, *TOTALS})
    is_long = step.lanes[0] >= _MANY_THREADS and program.size >= _MANY_NODES
    suits = (
        only_computes
        and is_long
        and is_normal(step)
        and not (step.origin or step).program.has_loops
    )
    return in_turns(step, _TURNS) if suits and axes_of(step.lanes) == 1 else step


def in_turns(step: Dispatch, share: int) -> Dispatch:
    """The launch in threads that each take a run along its last axis, or nothing past its end."""
    axes, lanes, limit = axes_of(step.lanes), [*step.lanes], (step.limit,) if step.limit else ()
    last, size = axes - 1, step.program.workgroup[axes - 1]
    lanes[last] = min(lanes[last], -(-lanes[last] // (share * size)) * size)
    return replace(
        step,
        program=_striding(step.program, axes, bool(limit)),
        views=step.views + limit,
        lanes=(lanes[0], lanes[1], lanes[2]),
        scalars=(*step.scalars, *step.lanes[:axes], -(-step.lanes[last] // lanes[last])),
        limit=None,
    )


@per_program
def _striding(program: Program, axes: int, has_limit: bool) -> Program:
    made, last = Remapped(program, axes, has_limit), axes - 1
    gid, threads, total = GIDS[last], LANE_COUNTS[last], made.counts[last]
    # Along x, the threads of a workgroup stay neighbours.
    apart, turn = 1 if last else program.workgroup[0], variable(made.name("turn"))
    # A division would take a small launch as long as the rest of its work.
    most = made.scalar("share")
    share = groups_covering(total, threads) if has_limit and not last else most
    group, within = (cast(apply(op, gid, apart), _U64) for op in ("div", "rem"))
    first = apply("add", apply("mul", apply("mul", group, apart), cast(share, _U64)), within)
    left = groups_covering(apply("sub", total, cast(first, U32)), apart)
    values = dict(zip(LANE_COUNTS, made.counts, strict=True))
    values[GIDS[last]] = apply("add", cast(first, U32), apply("mul", turn, apart))
    turns = apply("min", share, left)
    loop = Node.loop(turn.name, number(0), turns, substituted(program.body, values))
    ends = [*zip(GIDS, made.counts, strict=True), (first, cast(total, _U64)), (gid, threads)]
    runs = all_of(apply("lt", *pair) for pair in ends)
    return made.program([Node.if_then(runs, [replace(loop, mode=ROLLED)])], program.workgroup)
