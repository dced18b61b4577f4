"""Rebuilds a body with some of its parts replaced."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from vyre_core.ir.expr import Expr, walk
from vyre_core.ir.node import Node
from vyre_core.ir.operators import ATOMICS


def rename_buffers(body: Sequence[Node], names: Mapping[str, str]) -> tuple[Node, ...]:
    """The body with every use of a buffer in `names` moved to the buffer that it maps to."""
    rebuilt: dict[Expr, Expr] = {}

    def statement(node: Node) -> Node:
        for expr in walk(node.args):
            if expr not in rebuilt:
                name = names.get(expr.name, expr.name) if expr.op in _BUFFER_OPS else expr.name
                args = tuple([rebuilt[arg] for arg in expr.args])
                rebuilt[expr] = Expr(expr.op, args, name, expr.bits, expr.stated)
        return replace(
            node,
            name=names.get(node.name, node.name) if node.op in _BUFFER_OPS else node.name,
            args=tuple([rebuilt[arg] for arg in node.args]),
            blocks=tuple([tuple([statement(inner) for inner in nested]) for nested in node.blocks]),
        )

    return tuple([statement(node) for node in body])


_BUFFER_OPS = {"load", "buffer_len", "store", *ATOMICS}
