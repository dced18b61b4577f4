"""Builds one program that does the work of several, or of many rounds of one.

Each lane simply runs one body after another. The code generator then keeps the lane's own
elements in registers, which is what forwards a value from one step or round to the next.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from vyre_core.ir.declarations import BufferDecl, ScalarDecl
from vyre_core.ir.expr import Expr
from vyre_core.ir.node import Node, statements
from vyre_core.ir.program import Program
from vyre_core.ir.types import DataType, Triple
from vyre_core.optimise.rewrite import renamed, rewrite, without_returns

# A repeat's program takes these after its own: a launch runs the `rounds` that start at
# `first + round_index * stride`.
LOOP_SCALARS = ("rounds", "first", "stride")


class Part(NamedTuple):
    """A program, and for each of its bound buffers the binding that it gets in the whole."""

    program: Program
    bindings: tuple[int, ...]


@lru_cache(256)
def fused(parts: tuple[Part, ...], workgroup: Triple) -> Program:
    """The parts in order. Its scalars are theirs, one after another."""
    buffers: dict[int, BufferDecl] = {}
    scalars: list[ScalarDecl] = []
    body: list[Node] = []
    for place, (program, bindings) in enumerate(parts):
        names = {}
        for buffer, binding in zip(program.bound_buffers, bindings, strict=True):
            declared = BufferDecl.read_write(f"{binding}.{buffer.name}", binding, buffer.dtype)
            names[buffer.name] = buffers.setdefault(binding, declared).name
        scalars += [ScalarDecl(f"{place}.{s.name}", s.dtype) for s in program.scalars]
        body += without_returns(renamed(program.body, names, f"{place}."), f"running {place}")
    name = "+".join(dict.fromkeys(part.program.name for part in parts))
    return Program.wrapped(buffers.values(), workgroup, body, scalars, name)


@lru_cache(256)
def repeated(program: Program) -> Program:
    """The program in a loop, with `LOOP_SCALARS` added."""
    rounds, first, stride = map(Expr.scalar, LOOP_SCALARS)
    start = Expr.add(first, Expr.mul(Expr.round_index(), stride))
    body = without_returns(renamed(program.body, {}, "."), "running")
    if "round_index" in program.ops:
        # A variable, so that no expression grows past the limit on depth.
        body = rewrite(body, lambda expr: Expr.var("round") if expr.op == "round_index" else expr)
        body = (Node.let("round", Expr.add(start, Expr.var("turn"))), *body)
    scalars = [ScalarDecl(f".{scalar.name}", scalar.dtype) for scalar in program.scalars]
    scalars += [ScalarDecl(name, DataType.U32) for name in LOOP_SCALARS]
    loop = Node.loop("turn", Expr.u32(0), rounds, body)
    return Program.wrapped(program.buffers, program.workgroup, [loop], scalars, program.name)


@lru_cache(1024)
def nesting(program: Program) -> int:
    """A bound on how deeply the program's blocks nest once its returns are gone."""
    return _depth(program.body) + sum(node.op == "return" for node in statements(program.body))


def _depth(body: Sequence[Node]) -> int:
    return max((1 + _depth(nested) for node in body for nested in node.blocks), default=0)
