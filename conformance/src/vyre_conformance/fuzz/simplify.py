"""Simpler versions of a program's body, the boldest first. Some will not be valid programs.

Two things stay as they are. A loop keeps what ends it. An atomic keeps its index, since lanes
that met there could see each other's order, and the race checker allows that.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from vyre_conformance.build import GID
from vyre_core import Expr, Node
from vyre_core.plugin import ATOMICS, indices

Body = tuple[Node, ...]


def fewer_statements(body: Body) -> Iterator[Body]:
    """The body without some statements, or with a block in place of the statement around it."""
    size = len(body)
    while size:
        # From the end, so that a variable's uses go before its declaration does.
        for stop in range(len(body), 0, -size):
            yield body[: max(stop - size, 0)] + body[stop:]
        size //= 2
    for place, node in enumerate(body):
        before, after = body[:place], body[place + 1 :]
        if node.op in ("let", "assign"):
            yield before + _substituted(after, node.name, node.args[0])
        for number, block in enumerate(node.blocks):
            counter = (Node.let(node.name, node.args[0]),) if node.op == "loop" else ()
            yield before + counter + block + after
            kept = _kept(node)
            for smaller in fewer_statements(block[kept:]):
                yield (*before, _with_block(node, number, block[:kept] + smaller), *after)


def simpler_expressions(body: Body) -> Iterator[Body]:
    """The body, which must be typed, with one expression made simpler."""
    for place, node in enumerate(body):
        for simpler in _simpler_statements(node):
            yield (*body[:place], simpler, *body[place + 1 :])


def _kept(node: Node) -> int:
    """The first statement of a `while` counts its iterations."""
    return 1 if node.op == "while" else 0


def _with_block(node: Node, number: int, block: Body) -> Node:
    return replace(node, blocks=(*node.blocks[:number], block, *node.blocks[number + 1 :]))


def _simpler_statements(node: Node) -> Iterator[Node]:
    if node.op == "loop":
        if any(bound.op != "literal" for bound in node.args):
            dtype = node.args[0].dtype
            yield replace(node, args=(Expr.literal(0, dtype), Expr.literal(2, dtype)))
    elif node.op != "while":
        for args in _simpler_operands(node, first=len(indices(node)) if node.op in ATOMICS else 0):
            yield replace(node, args=args)
    for number, block in enumerate(node.blocks):
        kept = _kept(node)
        for simpler in simpler_expressions(block[kept:]):
            yield _with_block(node, number, block[:kept] + simpler)


def _simpler_operands(item: Node | Expr, first: int = 0) -> Iterator[tuple[Expr, ...]]:
    if item.op in ("load", "store") and item.args[0].op not in ("gid_x", "literal"):
        yield (GID, *item.args[1:])
    for place in range(first, len(item.args)):
        for simpler in _simpler(item.args[place]):
            yield (*item.args[:place], simpler, *item.args[place + 1 :])


def _simpler(expr: Expr) -> Iterator[Expr]:
    if expr.op in ("literal", "gid_x"):
        return
    yield Expr.literal(1, expr.dtype)
    for arg in expr.args:
        if arg.dtype is expr.dtype:
            yield arg
        elif expr.op != "cast" and arg.args:
            yield Expr.cast(arg, expr.dtype)
    if expr.op == "cast" and expr.args[0].op in ("cast", "bitcast"):
        yield Expr.cast(expr.args[0].args[0], expr.dtype)
    for args in _simpler_operands(expr):
        yield replace(expr, args=args)


def _substituted(body: Body, name: str, value: Expr) -> Body:
    def rebuilt(expr: Expr) -> Expr:
        if (expr.op, expr.name) == ("var", name):
            return value
        return replace(expr, args=tuple(map(rebuilt, expr.args)))

    return tuple(
        replace(
            node,
            args=tuple(map(rebuilt, node.args)),
            blocks=tuple(_substituted(block, name, value) for block in node.blocks),
        )
        for node in body
    )
