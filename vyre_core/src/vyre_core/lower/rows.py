"""On a CPU, turns a launch's lanes into loops, which a few threads share out.

Lanes without barriers may run in any order and at any pace. So a thread takes a box of them, and
runs along each row in a loop that a compiler can vectorise. A loop that all lanes run alike, such
as a repeat in registers, goes outside those: its iterations would otherwise wait for each other.
So does a loop through which lanes carry values, a block of them at a time.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from vyre_core.analysis.lockstep import Lockstep
from vyre_core.analysis.normal_form import unused_name
from vyre_core.analysis.uniformity import GIDS, LANE_COUNTS, is_uniform_loop
from vyre_core.ir.declarations import BufferDecl
from vyre_core.ir.expr import Expr, walk
from vyre_core.ir.node import Node, declared_names, indices, memory_accesses, statements
from vyre_core.ir.program import Program, per_program
from vyre_core.ir.rewrite import expressions, substituted
from vyre_core.ir.terms import U32, apply, cast, number, sizes, variable
from vyre_core.ir.types import DataType, Triple
from vyre_core.lower.blocks import Blocks
from vyre_core.lower.extend import Remapped, is_normal
from vyre_core.plan.device import DeviceInfo, axes_of
from vyre_core.plan.plan import Dispatch
from vyre_core.schedule.costs import work

# The `mode` of the loop over the lanes of each axis.
ALONG = ("lanes along x", "lanes along y", "lanes along z")

# A thread's lanes. Those that go round a loop together should stay in the nearest cache.
_LANES, _LOOPING_LANES = 1 << 14, 1 << 10
_THREADS_A_CORE, _LEAST_NODES = 4, 1 << 16
# Lanes along x that fill a vector, and a cache line.
_ALIGNED = 16


def lanes_to_loops(step: Dispatch, device: DeviceInfo) -> Dispatch:
    """The launch in threads that each loop over a box of lanes. Any number of threads will do."""
    if not is_normal(step):
        return step
    axes, limit = axes_of(step.lanes), (step.limit,) if step.limit else ()
    return replace(
        step,
        program=_in_rows(step.program, axes, bool(limit), step.lanes[0] >= _ALIGNED),
        views=step.views + limit,
        lanes=_threads(step, device),
        scalars=(*step.scalars, *step.lanes[:axes]),
        limit=None,
    )


def wanted_threads(step: Dispatch, device: DeviceInfo) -> int:
    """How many parts to cut a launch into."""
    each = _LOOPING_LANES if any(map(is_uniform_loop, step.program.body)) else _LANES
    least = device.cpu_cores * _THREADS_A_CORE
    if device.has_cheap_launches:  # Starting each thread would be much of a small launch's time.
        least = min(least, 1 + work(step).most // _LEAST_NODES)
    return max(math.prod(step.lanes) // each, least)


def _threads(step: Dispatch, device: DeviceInfo) -> Triple:
    """How many parts to cut each axis into. Rows stay whole if they can."""
    wanted, parts = wanted_threads(step, device), [1, 1, 1]
    for axis in (2, 1, 0):
        parts[axis] = min(wanted, step.lanes[axis], device.limits.max_grid[axis])
        wanted = -(-wanted // parts[axis])
    return parts[0], parts[1], parts[2]


@per_program
def _in_rows(program: Program, axes: int, has_limit: bool, is_wide: bool) -> Program:
    made, bounds, loops = Remapped(program, axes, has_limit), [], []
    for axis, name in enumerate("xyz"[:axes]):
        start, stop = (variable(made.name(f"{end}_{name}")) for end in ("start", "stop"))
        for end, part in ((start, GIDS[axis]), (stop, apply("add", GIDS[axis], 1))):
            bounds.append(Node.let(end.name, _cut(part, axis, made.counts[axis])))
        loop = Node.loop(made.name(f"lane_{name}"), start, stop, ())
        loops.append(replace(loop, mode=ALONG[axis]))
    values = dict(zip(LANE_COUNTS, made.counts, strict=True))
    values |= {gid: variable(loop.name) for gid, loop in zip(GIDS, loops, strict=False)}
    values |= _local_sizes(program)
    nest = _Nest(program, loops, is_wide, Blocks(program, made.counts[0]))
    places = frozenset(value.name for value in values.values() if value.op == "var")
    body = nest.of(substituted(program.body, values), places)
    return made.program([*bounds, *body], (1, 1, 1), [*nest.blocks.arrays.values()])


def _cut(part: Expr, axis: int, count: Expr) -> Expr:
    """The first lane of a part of an axis. Long parts of a row start where vectors do."""
    parts = LANE_COUNTS[axis]
    product = apply("mul", cast(part, DataType.U64), cast(count, DataType.U64))
    lane = cast(apply("div", product, cast(parts, DataType.U64)), U32)
    if axis:
        return lane
    is_long = apply(
        "and_", apply("ge", apply("div", count, 4 * _ALIGNED), parts), apply("lt", part, parts)
    )
    return apply("select", is_long, apply("bitand", lane, -_ALIGNED), lane)


def _local_sizes(program: Program) -> dict[Expr, Expr]:
    """The sizes of the local arrays, which blocks will give a further axis."""
    return {
        each: sizes(buffer)[each.bits] if each.op == "shape" else number(buffer.count or 0)
        for each in expressions(program.body)
        if each.op in ("shape", "buffer_len")
        and not (buffer := program.buffers_by_name[each.name]).is_bound
    }


class _Nest:
    """Puts a lane's statements in `loops`, along x first. `is_wide` rows can fill vectors."""

    def __init__(
        self, program: Program, loops: Sequence[Node], is_wide: bool, blocks: Blocks
    ) -> None:
        self._program, self._loops, self._is_wide = program, loops, is_wide
        self._locals = [buffer for buffer in program.buffers if not buffer.is_bound]
        self._counter = unused_name(program, "element")
        self.blocks = blocks

    def of(self, body: Sequence[Node], shared: frozenset[str]) -> list[Node]:
        """The statements for every lane. `shared` variables live outside the lanes."""
        if self._locals:
            return self._for_each_lane(list(body))
        used = [_variables(node) - shared for node in body]
        last_use = {name: place for place, names in enumerate(used) for name in names}
        done: list[Node] = []
        pending: list[Node] = []
        live_until = -1
        for place, (node, names) in enumerate(zip(body, used, strict=True)):
            is_live_before = live_until >= place
            live_until = max([live_until, *(last_use[name] for name in names)])
            # Split the loop over lanes only where no variable is live across the split.
            if not is_live_before and live_until <= place and self._goes_outside(node):
                inner = self.of(node.blocks[0], shared | {node.name})
                done += [*self._for_each_lane(pending), replace(node, blocks=(tuple(inner),))]
                pending = []
            else:
                pending.append(node)
        return done + self._for_each_lane(pending)

    def _goes_outside(self, loop: Node) -> bool:
        """Whether all lanes run a loop alike, and it is not what walks along their rows."""
        if not is_uniform_loop(loop):
            return False
        facts = Lockstep(self._program, [loop], variable(self._loops[0].name))
        counter = variable(loop.name, loop.args[0].dtype)
        walking = [each for each in memory_accesses([loop]) if counter in walk(indices(each))]
        return not walking or (self._is_wide and all(map(facts.is_in_a_row, walking)))

    def _for_each_lane(self, body: list[Node]) -> list[Node]:
        if not body:
            return body
        along_x, *others = self._loops
        zeroing = [self._zeroed(array, ()) for array in self._locals]
        row = replace(along_x, blocks=(tuple(body),))
        in_blocks = self.blocks.of(row, zeroing) if self._is_wide else None
        body = in_blocks or [replace(row, blocks=((*zeroing, *body),))]
        for loop in others:
            body = [replace(loop, blocks=(tuple(body),))]
        return body

    def _zeroed(self, array: BufferDecl, index: tuple[Expr, ...]) -> Node:
        """A local array starts as zeros for each lane."""
        if len(index) == array.rank:
            return Node.store(array.name, index, number(0, array.dtype))
        counter = variable(f"{self._counter}{self._locals.index(array)}.{len(index)}")
        body = [self._zeroed(array, (*index, counter))]
        return Node.loop(counter.name, number(0), sizes(array)[len(index)], body)


def _variables(node: Node) -> set[str]:
    """The variables that a statement declares or uses."""
    inner = list(statements([node]))
    names = {expr.name for expr in expressions([node]) if expr.op == "var"}
    names |= {each.name for each in inner if each.op == "assign"}
    return names.union(*map(declared_names, inner))
