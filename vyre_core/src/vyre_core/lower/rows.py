"""On a CPU, turns a launch's lanes into loops, which a few threads share out.

Lanes without barriers may run in any order and at any pace. So a thread takes a box of them, and
runs along each row in a loop that a compiler can vectorise. A loop that all lanes run alike, such
as a repeat in registers, goes outside those: its iterations would otherwise wait for each other.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from vyre_core.analysis.uniformity import GIDS, LANE_COUNTS, is_uniform_loop
from vyre_core.ir.node import Node, declared_names, statements
from vyre_core.ir.program import Program, per_program
from vyre_core.ir.rewrite import expressions, substituted
from vyre_core.ir.terms import U32, apply, cast, variable
from vyre_core.ir.types import DataType, Triple
from vyre_core.lower.extend import Remapped, is_normal
from vyre_core.plan.device import DeviceInfo, axes_of
from vyre_core.plan.plan import Dispatch

# The `mode` of the loop over the lanes of each axis.
ALONG = ("lanes along x", "lanes along y", "lanes along z")

# A thread's lanes. Those that go round a loop together should stay in the nearest cache.
_LANES, _LOOPING_LANES = 1 << 14, 1 << 10
_THREADS_A_CORE = 4


def lanes_to_loops(step: Dispatch, device: DeviceInfo) -> Dispatch:
    """The launch in threads that each loop over a box of lanes. Any number of threads will do."""
    if not is_normal(step) or len(step.program.buffers) > len(step.program.bound_buffers):
        return step
    axes, limit = axes_of(step.lanes), (step.limit,) if step.limit else ()
    return replace(
        step,
        program=_in_rows(step.program, axes, bool(limit)),
        views=step.views + limit,
        lanes=_threads(step, device),
        scalars=(*step.scalars, *step.lanes[:axes]),
        limit=None,
    )


def _threads(step: Dispatch, device: DeviceInfo) -> Triple:
    """How many parts to cut each axis into. Rows stay whole if they can."""
    each = _LOOPING_LANES if any(map(is_uniform_loop, step.program.body)) else _LANES
    wanted = max(math.prod(step.lanes) // each, device.cpu_cores * _THREADS_A_CORE)
    parts = [1, 1, 1]
    for axis in (2, 1, 0):
        parts[axis] = min(wanted, step.lanes[axis], device.limits.max_grid[axis])
        wanted = -(-wanted // parts[axis])
    return parts[0], parts[1], parts[2]


@per_program
def _in_rows(program: Program, axes: int, has_limit: bool) -> Program:
    made, bounds, loops = Remapped(program, axes, has_limit), [], []
    for axis, name in enumerate("xyz"[:axes]):
        count, thread, threads = (
            cast(value, DataType.U64)
            for value in (made.counts[axis], GIDS[axis], LANE_COUNTS[axis])
        )
        ends = [variable(made.name(f"{end}_{name}")) for end in ("start", "stop")]
        for end, part in zip(ends, (thread, apply("add", thread, 1)), strict=True):
            bounds.append(
                Node.let(end.name, cast(apply("div", apply("mul", part, count), threads), U32))
            )
        loops.append(
            replace(Node.loop(made.name(f"lane_{name}"), ends[0], ends[1], ()), mode=ALONG[axis])
        )
    values = dict(zip(LANE_COUNTS, made.counts, strict=True))
    values |= {gid: variable(loop.name) for gid, loop in zip(GIDS, loops, strict=False)}
    body = substituted(_nested(program.body, loops, frozenset()), values)
    return made.program([*bounds, *body], (1, 1, 1))


def _nested(body: Sequence[Node], loops: Sequence[Node], shared: frozenset[str]) -> list[Node]:
    """A lane's statements, for every lane. `shared` variables live outside the lanes."""
    used = [_variables(node) - shared for node in body]
    last_use = {name: place for place, names in enumerate(used) for name in names}
    done: list[Node] = []
    pending: list[Node] = []
    live_until = -1
    for place, (node, names) in enumerate(zip(body, used, strict=True)):
        is_live_before = live_until >= place
        live_until = max([live_until, *(last_use[name] for name in names)])
        # Split the loop over lanes only where no variable is live across the split.
        if not is_live_before and live_until <= place and is_uniform_loop(node):
            inner = _nested(node.blocks[0], loops, shared | {node.name})
            done += [*_for_each_lane(pending, loops), replace(node, blocks=(tuple(inner),))]
            pending = []
        else:
            pending.append(node)
    return done + _for_each_lane(pending, loops)


def _for_each_lane(body: list[Node], loops: Sequence[Node]) -> list[Node]:
    for loop in loops if body else ():
        body = [replace(loop, blocks=(tuple(body),))]
    return body


def _variables(node: Node) -> set[str]:
    """The variables that a statement declares or uses."""
    inner = list(statements([node]))
    names = {expr.name for expr in expressions([node]) if expr.op == "var"}
    names |= {each.name for each in inner if each.op == "assign"}
    return names.union(*map(declared_names, inner))
