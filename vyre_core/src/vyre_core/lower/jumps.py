"""Rewrites a lane's loops so that only their conditions end them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from vyre_core.analysis.propagation import own_jumps
from vyre_core.ir.node import LOOPS, Node
from vyre_core.ir.rewrite import Body, rewrite, without_returns
from vyre_core.ir.terms import BOOL, FALSE, TRUE, apply, variable


def without_jumps(body: Sequence[Node], names: Iterator[str]) -> Body:
    """The body with no `break` or `continue`. It has no return, and `names` are new."""

    def on_node(loop: Node) -> list[Node]:
        jumps = {jump.op for jump in own_jumps(loop.blocks[0])} if loop.op in LOOPS else set()
        if not jumps:
            return [loop]
        goes_on = variable(next(names), BOOL)
        iteration = without_returns(_as_returns(loop.blocks[0], goes_on.name), next(names))
        loop = replace(loop, blocks=(iteration,))
        if "break" not in jumps:
            return [loop]
        *before, loop = _as_while(loop, names) if loop.op == "loop" else [loop]
        condition = apply("and_", goes_on, loop.args[0])
        return [*before, Node.let(goes_on.name, TRUE), replace(loop, args=(condition,))]

    return rewrite(body, None, on_node)


def with_whiles(body: Sequence[Node], names: Iterator[str], is_due: Callable[[Node], bool]) -> Body:
    """The body with a `while` for some of its counted loops."""
    return rewrite(
        body, None, lambda n: _as_while(n, names) if n.op == "loop" and is_due(n) else [n]
    )


def _as_while(loop: Node, names: Iterator[str]) -> list[Node]:
    following, stop = (variable(next(names), bound.dtype) for bound in loop.args)
    count = [
        Node.let(loop.name, following),
        Node.assign(following.name, apply("add", following, 1)),
    ]
    return [
        Node.let(following.name, loop.args[0]),
        Node.let(stop.name, loop.args[1]),
        Node.while_(apply("lt", following, stop), [*count, *loop.blocks[0]]),
    ]


def _as_returns(nodes: Sequence[Node], goes_on: str) -> Body:
    """To one iteration, a jump is what a `return` is to a lane."""
    made: list[Node] = []
    for node in nodes:
        if node.op in ("break", "continue"):
            made += [Node.assign(goes_on, FALSE)] * (node.op == "break") + [Node.return_()]
        elif node.op == "if":
            made.append(replace(node, blocks=tuple([_as_returns(b, goes_on) for b in node.blocks])))
        else:
            made.append(node)
    return tuple(made)
