"""On a CPU, runs a whole workgroup in one thread, as a loop over its lanes between barriers.

The device's compiler then never meets a barrier, which is as well: PoCL's gives wrong results
around some. A branch or a loop that holds a barrier runs once for the whole workgroup. Unless all
lanes plainly go the same way, those that take no part in it are set aside meanwhile, by a number in
the array `state`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from vyre_core.analysis.propagation import own_jumps, propagated
from vyre_core.analysis.uniformity import GIDS, groups_covering, lane_values, sources
from vyre_core.errors import Unsupported
from vyre_core.ir.declarations import BufferDecl
from vyre_core.ir.expr import LOADS, Expr, typed
from vyre_core.ir.node import ACCESSES, LOOPS, Node, declared_names, statements
from vyre_core.ir.program import Program, per_program
from vyre_core.ir.rewrite import Body, located, rewrite, substituted, with_parts
from vyre_core.ir.terms import (
    BOOL,
    FALSE,
    TRUE,
    U32,
    all_of,
    apply,
    lane_value,
    load,
    number,
    variable,
)
from vyre_core.ir.validate import memory_bytes
from vyre_core.lower.extend import Remapped, is_normal
from vyre_core.lower.flatten import flatten
from vyre_core.lower.kept import EACH_LANE, kept_in_arrays
from vyre_core.plan.device import DeviceInfo, grid_for
from vyre_core.plan.plan import Dispatch

# What the lanes keep is on the thread's stack, which has only 2 MiB under `ulimit -s unlimited`.
_MOST_KEPT_BYTES = 3 << 19

_RUNNING, _ENDED = number(0), number(1)


def barriers_to_loops(step: Dispatch, device: DeviceInfo) -> Dispatch:
    """The launch with a thread for each workgroup, unless its lanes are loops already."""
    if (is_normal(step) and step.program._assumed.sizes) or device.subgroup_size > 1:
        return step
    step, limit = flatten(step, device), (step.limit,) if step.limit else ()
    return replace(
        step,
        program=_in_one_thread(step.program, bool(limit)),
        views=step.views + limit,
        lanes=grid_for(step.lanes, step.program.workgroup),
        scalars=(*step.scalars, *step.lanes),
        limit=None,
    )


@per_program
def _in_one_thread(program: Program, has_limit: bool) -> Program:
    return _Workgroup(program, has_limit).program()


class _Workgroup:
    def __init__(self, program: Program, has_limit: bool) -> None:
        self._program = program
        self._made = Remapped(program, 3, has_limit)
        self._lanes = math.prod(program.workgroup)
        self._lane = variable(self._made.name("lane"))
        self._local_ids = [
            variable(self._made.name(f"local_{axis}")) if size > 1 else number(0)
            for axis, size in zip("xyz", program.workgroup, strict=True)
        ]
        # The variables outside the loops over lanes, which the whole workgroup shares.
        self._shared = {count.name for count in self._made.counts}
        self._state = BufferDecl.local(self._made.name("state"), self._lanes, U32)
        self._left = variable(self._made.name("left"), BOOL)
        self._only = variable(self._made.name("only"))
        self._numbers = count(2)

    def program(self) -> Program:
        program, made = self._program, self._made
        values, exists = self._places()
        own = {
            b.name: BufferDecl.local(b.name, (b.count or 0, self._lanes), b.dtype)
            for b in program.buffers
            if b.kind == "local"
        }
        body = self._with_own_columns(substituted(propagated(program.body), values), own)
        if not program.runs_whole_workgroups:
            body = (Node.if_then(exists, body),)
        body, kept = kept_in_arrays(
            self._block(body, {"return": _ENDED}, all_run=True),
            self._lane,
            self._lanes,
            made.name("kept"),
        )
        private = [*own.values(), *kept, self._state]
        if (nbytes := memory_bytes(private, "local")) > _MOST_KEPT_BYTES:
            raise Unsupported(
                f"The lanes of a workgroup of {program.name!r} keep {nbytes:,} bytes across a "
                f"barrier; a CPU's thread has room for {_MOST_KEPT_BYTES:,}.",
                "use a smaller workgroup, or fewer variables and smaller local arrays.",
            )
        is_needed = apply("lt", GIDS[0], groups_covering(made.counts[0], program.workgroup[0]))
        shared = [buffer for buffer in program.buffers if buffer.kind == "workgroup"]
        return made.program(
            [Node.if_then(is_needed, body)], (1, 1, 1), [*shared, *private], is_normal=False
        )

    def _places(self) -> tuple[dict[Expr, Expr], Expr]:
        """The lane values, and whether the lane is one that the launch asked for."""
        sizes, gids, tests = self._program.workgroup, [], []
        exact: dict[Expr, Expr] = {}
        axes = zip("xyz", GIDS, self._local_ids, sizes, self._made.counts, strict=True)
        for axis, thread, local, size, total in axes:
            first = apply("mul", thread, size)
            gids.append(apply("add", first, local))
            # The last workgroup's ids can wrap around 2^32.
            tests.append(apply("lt", local, apply("sub", total, first)))
            exact |= {
                lane_value(f"local_id_{axis}"): local,
                lane_value(f"workgroup_id_{axis}"): thread,
            }
        return lane_values(gids, self._made.counts, sizes) | exact | {
            lane_value("subgroup_lane"): number(0)
        }, all_of(tests)

    def _with_own_columns(self, body: Body, arrays: dict[str, BufferDecl]) -> Body:
        """The body with a column of each local array for each lane."""

        def with_lane(access: Node | Expr) -> tuple[Expr, ...]:
            return access.args[0], self._lane, *access.args[1:]

        def on_expr(expr: Expr) -> Expr:
            if expr.op == "buffer_len" and expr.name in arrays:
                return number((arrays[expr.name].count or 0) // self._lanes)
            is_own = expr.op in LOADS and expr.name in arrays
            return typed(expr.op, expr.dtype, with_lane(expr), expr.name) if is_own else expr

        def on_node(node: Node) -> list[Node]:
            is_own = node.op in ACCESSES and node.name in arrays
            return [with_parts(node, with_lane(node)) if is_own else node]

        return rewrite(body, on_expr, on_node)

    def _block(
        self, nodes: Sequence[Node], jumps: dict[str, Expr], all_run: bool = False
    ) -> list[Node]:
        """Statements for the whole workgroup. `jumps` has the state that each kind leaves.

        `all_run` says that no lane has been set aside when they start.
        """
        made: list[Node] = []
        pending: list[Node] = []
        for node in nodes:
            if not any(each.op == "barrier" for each in statements([node])):
                pending.append(node)
                continue
            before, after = list[Node](), list[Node]()
            stay_together = all_run and not _may_leave([*pending, node])
            if node.blocks and stay_together and all(map(self._is_shared, node.args)):
                self._shared.update(declared_names(node))
                blocks = tuple([tuple(self._block(b, {}, all_run=True)) for b in node.blocks])
                after = [replace(node, blocks=blocks)]
            elif node.op == "if":
                before, after = self._branch(node, jumps)
            elif node.op in LOOPS:
                before, after = self._loop(node)
            made += self._running([*pending, *located(before, node)], jumps, all_run)
            made += located(after, node)
            pending, all_run = [], stay_together
        return made + self._running(pending, jumps, all_run)

    def _is_shared(self, expr: Expr) -> bool:
        found = sources(expr)
        return found is not None and all(s.op != "var" or s.name in self._shared for s in found)

    def _branch(self, node: Node, jumps: dict[str, Expr]) -> tuple[list[Node], list[Node]]:
        aside, (then, otherwise) = number(next(self._numbers)), node.blocks
        made = self._block(then, jumps)
        if otherwise:
            exchange = Node.if_then_else(
                self._has(_RUNNING), [self._set(aside)], [self._resume(aside)]
            )
            made += [self._each_lane([exchange]), *self._block(otherwise, jumps)]
        made.append(self._each_lane([self._resume(aside)]))
        return [Node.if_then(apply("not_", node.args[0]), [self._set(aside)])], made

    def _loop(self, node: Node) -> tuple[list[Node], list[Node]]:
        done, waiting = number(next(self._numbers)), number(next(self._numbers))
        goes_on = variable(f"{self._made.name('goes_on')}{done.bits}", BOOL)
        before, condition, ending = [], node.args[0], [self._resume(waiting)]
        if node.op == "loop":
            counter = variable(node.name, node.args[0].dtype)
            stop = variable(f"{self._made.name('stop')}{done.bits}", counter.dtype)
            before = [Node.let(stop.name, node.args[1]), Node.let(counter.name, node.args[0])]
            condition = apply("lt", counter, stop)
            ending.append(
                Node.if_then(
                    self._has(_RUNNING), [Node.assign(counter.name, apply("add", counter, 1))]
                )
            )
        test = Node.if_then_else(condition, [Node.assign(goes_on.name, TRUE)], [self._set(done)])
        body = [
            Node.let(goes_on.name, FALSE),
            *self._running([test], {}),
            Node.if_then(apply("not_", goes_on), [Node.break_()]),
            *self._block(node.blocks[0], {"return": _ENDED, "break": done, "continue": waiting}),
            self._each_lane(ending),
        ]
        return before, [Node.while_(TRUE, body), self._each_lane([self._resume(done)])]

    def _running(
        self, nodes: list[Node], jumps: dict[str, Expr], all_run: bool = False
    ) -> list[Node]:
        """Statements without barriers, for each lane that has not been set aside."""
        body = [Node.let(self._left.name, FALSE), *self._leaving(nodes, jumps, Node.continue_())]
        body = body if all_run else [Node.if_then(self._has(_RUNNING), body)]
        return [self._each_lane(body)] if nodes else []

    def _leaving(self, nodes: Sequence[Node], jumps: dict[str, Expr], leave: Node) -> Body:
        """The statements, with each jump out of them going on to the next lane."""
        made: list[Node] = []
        for node in nodes:
            if node.op in jumps:
                made += located(
                    [self._set(jumps[node.op]), Node.assign(self._left.name, TRUE), leave], node
                )
            elif node.op in LOOPS and any(each.op == "return" for each in statements([node])):
                inner = self._leaving(node.blocks[0], {"return": _ENDED}, Node.break_())
                made += [replace(node, blocks=(inner,)), Node.if_then(self._left, [leave])]
            elif node.op == "if":
                made.append(
                    replace(
                        node, blocks=tuple([self._leaving(b, jumps, leave) for b in node.blocks])
                    )
                )
            else:
                made.append(node)
        return tuple(made)

    def _each_lane(self, body: Sequence[Node]) -> Node:
        """A loop for each axis of the workgroup, so that the innermost runs along a row."""
        axes, lane = [*zip(self._local_ids, self._program.workgroup, strict=True)], number(0)
        for local, size in reversed(axes):
            lane = apply("add", apply("mul", lane, size), local)
        body = [Node.let(self._lane.name, lane), *body]
        for local, size in [each for each in axes if each[1] > 1] or [(self._only, 1)]:
            body = [Node.loop(local.name, number(0), number(size), body)]
        return replace(body[0], mode=EACH_LANE)

    def _has(self, state: Expr) -> Expr:
        return apply("eq", load(self._state, self._lane), state)

    def _set(self, state: Expr) -> Node:
        return Node.store(self._state.name, self._lane, state)

    def _resume(self, state: Expr) -> Node:
        return Node.if_then(self._has(state), [self._set(_RUNNING)])


def _may_leave(nodes: Sequence[Node]) -> bool:
    """Whether a lane may jump out of the statements, or out of a loop among them with a barrier."""
    loops = (
        node
        for node in statements(nodes)
        if node.op in LOOPS and any(each.op == "barrier" for each in statements([node]))
    )
    return (
        any(own_jumps(nodes))
        or any(node.op == "return" for node in statements(nodes))
        or any(any(own_jumps(loop.blocks[0])) for loop in loops)
    )
