"""The programs behind `fill` and `copy`. As ordinary programs they run on every backend."""

from __future__ import annotations

from functools import cache

from vyre_core.ir.declarations import BufferDecl, ScalarDecl
from vyre_core.ir.expr import Expr
from vyre_core.ir.node import Node
from vyre_core.ir.program import Program
from vyre_core.ir.types import DataType


@cache
def fill_program(word: DataType) -> Program:
    """Sets each element to a scalar. `word` is unsigned, so bits pass untouched."""
    return Program.wrapped(
        [BufferDecl.output("array", 0, word)],
        256,
        [Node.store("array", Expr.gid_x(), Expr.scalar("value"))],
        [ScalarDecl("value", word)],
        name="fill",
    )


@cache
def copy_program(word: DataType) -> Program:
    """Copies each element. `word` is unsigned, so bits pass untouched."""
    return Program.wrapped(
        [BufferDecl.read("src", 0, word), BufferDecl.output("dst", 1, word)],
        256,
        [Node.store("dst", Expr.gid_x(), Expr.load("src", Expr.gid_x()))],
        name="copy",
    )
