"""Lets a program's `bool` buffers take arrays of `bool8`, which have a byte an element."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from vyre_core.analysis.normal_form import unused_name
from vyre_core.ir.declarations import BufferDecl
from vyre_core.ir.expr import Expr, typed
from vyre_core.ir.node import Node
from vyre_core.ir.program import Program, per_program
from vyre_core.ir.rewrite import rewrite
from vyre_core.ir.terms import apply, cast, variable
from vyre_core.ir.types import DataType
from vyre_core.runtime.memory.array import Array

_U8 = DataType.U8


def has_byte_bools(buffer: BufferDecl, resource: object) -> bool:
    """Whether a buffer of `bool` is given an array of `bool8`."""
    is_bytes = isinstance(resource, Array) and resource.dtype is DataType.BOOL8
    return is_bytes and buffer.dtype is DataType.BOOL


def for_resources(program: Program, resources: Sequence[object]) -> Program:
    """The program, with `u8` buffers for those of its resources that are `bool8`."""
    pairs = zip(program.bound_buffers, resources, strict=True)
    names = frozenset(buffer.name for buffer, given in pairs if has_byte_bools(buffer, given))
    return _on_bytes(program, names) if names else program


@per_program
def _on_bytes(program: Program, names: frozenset[str]) -> Program:
    prefix, serials = unused_name(program, "byte"), count()

    def on_expr(expr: Expr) -> Expr:
        if expr.op != "load" or expr.name not in names:
            return expr
        return apply("ne", typed("load", _U8, expr.args, expr.name), 0)

    def on_node(node: Node) -> list[Node]:
        if node.op == "store" and node.name in names:
            return [replace(node, args=(*node.args[:-1], cast(node.args[-1], _U8)))]
        if node.op != "let" or not node.checked or node.args[0].op == "load":
            return [node]
        # What is checked has to be the load itself.
        byte = variable(f"{prefix}{next(serials)}", _U8)
        loaded = replace(node, name=byte.name, args=node.args[0].args[:1])
        return [loaded, replace(node, args=(apply("ne", byte, 0),), checked=False)]

    buffers = [
        replace(buffer, dtype=_U8, encoding=DataType.BOOL8) if buffer.name in names else buffer
        for buffer in program.buffers
    ]
    return replace(program, buffers=tuple(buffers), body=rewrite(program.body, on_expr, on_node))
