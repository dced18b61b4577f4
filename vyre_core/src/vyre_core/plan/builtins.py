"""The programs that fill, move and convert arrays. As ordinary programs they run anywhere."""

from __future__ import annotations

from functools import cache

from vyre_core.ir.declarations import BufferDecl, ScalarDecl
from vyre_core.ir.expr import Expr
from vyre_core.ir.node import Node
from vyre_core.ir.program import Program
from vyre_core.ir.types import DataType
from vyre_core.plan.plan import Dispatch

BUILTIN_LANES = 256


@cache
def fill_program(word: DataType) -> Program:
    """Sets each element to a scalar. `word` is unsigned, so bits pass untouched."""
    return Program.wrapped(
        [BufferDecl.output("array", 0, word)],
        BUILTIN_LANES,
        [Node.store("array", Expr.gid_x(), Expr.scalar("value"))],
        [ScalarDecl("value", word)],
        name="fill",
    )


@cache
def pattern_program(dtype: DataType, length: int) -> Program:
    """Sets each row of that length to the scalars."""
    names = [f"value{k}" for k in range(length)]
    row = Expr.gid_x()
    return Program.wrapped(
        [BufferDecl("array", "output", dtype, 0, rank=2, element_shape=(length,))],
        BUILTIN_LANES,
        [Node.store("array", (row, Expr.u32(k)), Expr.scalar(n)) for k, n in enumerate(names)],
        [ScalarDecl(name, dtype) for name in names],
        name="fill",
    )


@cache
def copy_program(word: DataType) -> Program:
    """Copies each element. `word` is unsigned, so bits pass untouched."""
    return Program.wrapped(
        [BufferDecl.read("src", 0, word), BufferDecl.output("dst", 1, word)],
        BUILTIN_LANES,
        [Node.store("dst", Expr.gid_x(), Expr.load("src", Expr.gid_x()))],
        name="copy",
    )


@cache
def swap_program(word: DataType) -> Program:
    """Exchanges each pair of elements. `word` is unsigned, so bits pass untouched."""
    i = Expr.gid_x()
    return Program.wrapped(
        [BufferDecl.read_write("a", 0, word), BufferDecl.read_write("b", 1, word)],
        BUILTIN_LANES,
        [
            Node.let("old", Expr.load("a", i)),
            Node.store("a", i, Expr.load("b", i)),
            Node.store("b", i, Expr.var("old")),
        ],
        name="swap",
    )


@cache
def cast_program(source: DataType, target: DataType) -> Program:
    """Converts each element."""
    return Program.wrapped(
        [BufferDecl.read("src", 0, source), BufferDecl.output("dst", 1, target)],
        BUILTIN_LANES,
        [Node.store("dst", Expr.gid_x(), Expr.cast(Expr.load("src", Expr.gid_x()), target))],
        name="astype",
    )


@cache
def strided_program(word: DataType, axes: int, scatters: bool) -> Program:
    """Copies elements that are spread out to a run of them, or back if it `scatters`.

    Its scalars are the first element's place, each axis's stride, and the lengths of all axes but
    the first. A negative stride wraps around.
    """
    names = ["start", *(f"stride{k}" for k in range(axes)), *(f"length{k}" for k in range(1, axes))]
    rest, place = Expr.gid_x(), Expr.scalar("start")
    body = []
    for axis in reversed(range(axes)):
        along = rest
        if axis:
            length = Expr.scalar(f"length{axis}")
            body.append(Node.let(f"rest{axis}", Expr.div(rest, length)))
            rest = Expr.var(f"rest{axis}")
            along = Expr.sub(along, Expr.mul(rest, length))
        place = Expr.add(place, Expr.mul(along, Expr.scalar(f"stride{axis}")))
    if scatters:
        buffers = [BufferDecl.output("spread", 0, word), BufferDecl.read("packed", 1, word)]
        body.append(Node.store("spread", place, Expr.load("packed", Expr.gid_x())))
    else:
        buffers = [BufferDecl.read("spread", 0, word), BufferDecl.output("packed", 1, word)]
        body.append(Node.store("packed", Expr.gid_x(), Expr.load("spread", place)))
    scalars = [ScalarDecl(name, DataType.U32) for name in names]
    name = "scatter_slice" if scatters else "gather_slice"
    return Program.wrapped(buffers, BUILTIN_LANES, body, scalars, name=name)


def is_swap(step: Dispatch) -> bool:
    """Whether a launch is that of a `vy.swap`, and has not been lowered."""
    is_named = step.program.name == "swap" and len(step.views) == 2
    return is_named and step.program is swap_program(step.views[0].dtype)
