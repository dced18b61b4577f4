"""Ends the loops of a lane that has failed, which might otherwise wait for a value for ever."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from vyre_core.analysis.cost import most_nodes
from vyre_core.analysis.normal_form import normal_form, unused_name
from vyre_core.analysis.uniformity import is_known_at_start
from vyre_core.ir.declarations import BufferDecl
from vyre_core.ir.expr import walk
from vyre_core.ir.node import LOOPS, Node, statements
from vyre_core.ir.operators import COLLECTIVES
from vyre_core.ir.program import Program, changed
from vyre_core.ir.rewrite import Body, expressions, located
from vyre_core.ir.terms import BOOL, FALSE, TRUE, U32, apply, cast, load, number, variable

# A loop of so few nodes is left to end by itself.
_FEW_NODES = 1 << 18
# An exit would keep a compiler from overlapping an innermost loop's iterations. So that runs in
# strips of this many, with the exit between them.
_STRIP = 4096


def with_exits(program: Program, room: int) -> Program:
    """The program, whose loops end after a `record`. It may add `room` bytes to a workgroup."""
    if not program.has_loops:
        return program
    # Short loops are unrolled there, which an exit would prevent.
    normal = normal_form(program) or program
    return _Exits(normal, room).program() if normal.has_loops else program


def _has(nodes: Sequence[Node], *ops: str) -> bool:
    return any(node.op in ops for node in statements(nodes))


class _Exits:
    """Lanes that work together leave together: at a barrier, or before a subgroup operation."""

    def __init__(self, program: Program, room: int) -> None:
        self._program = program
        self._failed = variable(unused_name(program, "failed"), BOOL)
        self._any_failed = variable(unused_name(program, "any_failed"), BOOL)
        self._turn = variable(unused_name(program, "ballot"))
        self._votes = BufferDecl.workgroup(unused_name(program, "votes"), 2, U32)
        self._can_vote = room >= 2 * U32.itemsize
        self._has_voted = self._may_have_failed = False
        self._numbers = count()

    def program(self) -> Program:
        program = self._program
        body = self._block(program.body, in_loop=False)
        start = [Node.let(self._failed.name, FALSE)]
        start += [Node.let(self._any_failed.name, FALSE)] * program._uses_subgroups
        start += [Node.let(self._turn.name, number(0))] * self._has_voted
        buffers = program.buffers + (self._votes,) * self._has_voted
        return changed(program, buffers=buffers, body=(*start, *body))

    def _block(self, nodes: Sequence[Node], in_loop: bool) -> Body:
        return tuple(
            [made for node in nodes for made in located(self._statement(node, in_loop), node)]
        )

    def _statement(self, node: Node, in_loop: bool) -> Iterator[Node]:
        is_watched = in_loop and self._may_have_failed
        if is_watched and any(expr.op in COLLECTIVES for expr in walk(node.args)):
            ballot = apply("subgroup_ballot", self._failed)
            yield Node.assign(self._any_failed.name, apply("ne", ballot, 0))
        if node.op == "record":
            self._may_have_failed = True
            yield from (node, Node.assign(self._failed.name, TRUE))
        elif node.op == "barrier" and is_watched and self._can_vote:
            yield from self._vote(node)
        elif node.op in LOOPS:
            yield from self._loop(node)
        else:
            yield replace(node, blocks=tuple([self._block(arm, in_loop) for arm in node.blocks]))

    def _vote(self, barrier: Node) -> Iterator[Node]:
        """The two votes take turns, so that none is cast while a slower lane reads it."""
        votes, turn, self._has_voted = self._votes, self._turn, True
        yield Node.if_then(self._failed, [Node.store(votes.name, turn, number(1))])
        yield barrier
        yield Node.if_then(apply("ne", load(votes, turn), 0), [Node.return_()])
        yield Node.assign(turn.name, apply("bitxor", turn, 1))

    def _loop(self, loop: Node) -> Iterator[Node]:
        (given,) = loop.blocks
        can_fail = _has(given, "record")
        self._may_have_failed |= can_fail
        is_short = most_nodes([loop]) <= _FEW_NODES
        made = replace(loop, blocks=(body := self._block(given, in_loop=not is_short),))
        is_fixed = loop.op == "loop" and not can_fail and all(map(is_known_at_start, loop.args))
        if not self._may_have_failed or is_short or is_fixed or _has(given, "barrier"):
            yield made
            return
        is_collective = any(expr.op in COLLECTIVES for expr in expressions([loop]))
        if loop.op == "while" or is_collective or _has(given, "break", *LOOPS):
            leave = Node.if_then(
                self._any_failed if is_collective else self._failed, [Node.break_()]
            )
            yield replace(made, blocks=((*located([leave], loop), *body),))
        else:
            yield from self._in_strips(made)

    def _in_strips(self, loop: Node) -> Iterator[Node]:
        dtype, prefix = (
            loop.args[0].dtype,
            f"{unused_name(self._program, 'strip')}{next(self._numbers)}.",
        )
        first, end, stop = (variable(prefix + name, dtype) for name in ("first", "end", "stop"))
        left = cast(apply("sub", stop, first), dtype.unsigned)
        length = cast(apply("min", left, min(_STRIP, dtype.unsigned.bounds[1])), dtype)
        yield Node.let(first.name, loop.args[0])
        yield Node.let(stop.name, loop.args[1])
        yield Node.while_(
            apply("and_", apply("lt", first, stop), apply("not_", self._failed)),
            [
                Node.let(end.name, apply("add", first, length)),
                replace(loop, args=(first, end)),
                Node.assign(first.name, end),
            ],
        )
