"""The programs behind `fill`, `copy` and `swap`. As ordinary programs they run anywhere."""

from __future__ import annotations

from functools import cache

from vyre_core.ir.declarations import BufferDecl, ScalarDecl
from vyre_core.ir.expr import Expr
from vyre_core.ir.node import Node
from vyre_core.ir.program import Program
from vyre_core.ir.types import DataType
from vyre_core.plan.plan import Dispatch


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


@cache
def swap_program(word: DataType) -> Program:
    """Exchanges each pair of elements. `word` is unsigned, so bits pass untouched."""
    i = Expr.gid_x()
    return Program.wrapped(
        [BufferDecl.read_write("a", 0, word), BufferDecl.read_write("b", 1, word)],
        256,
        [
            Node.let("old", Expr.load("a", i)),
            Node.store("a", i, Expr.load("b", i)),
            Node.store("b", i, Expr.var("old")),
        ],
        name="swap",
    )


def is_swap(step: Dispatch) -> bool:
    """Whether a launch is that of a `vy.swap`, and has not been lowered."""
    is_named = step.program.name == "swap" and len(step.views) == 2
    return is_named and step.program is swap_program(step.views[0].dtype)
