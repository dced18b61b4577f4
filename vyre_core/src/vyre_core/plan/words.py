"""One-lane launches that work out a loop's counts on the device, where the host cannot see them."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import TypeAlias

from vyre_core.ir.declarations import BufferDecl, ScalarDecl
from vyre_core.ir.expr import Expr
from vyre_core.ir.node import Node
from vyre_core.ir.program import Program
from vyre_core.ir.terms import U32, apply, cast, lane_value, number, scalar
from vyre_core.plan.plan import Dispatch, Scalar, View

ONE_LANE = (1, 1, 1)

Formula: TypeAlias = Callable[..., Expr]


def computing(word: View, formula: Formula, *operands: Scalar, label: str) -> Dispatch:
    """The launch that sets a u32 to one of the formulas below, of some operands."""
    program = _program(formula, len(operands))
    return Dispatch(program, (word,), ONE_LANE, operands, None, f"{label}, counting")


@cache
def _program(formula: Formula, operands: int) -> Program:
    names = "abc"[:operands]
    body = [Node.store("word", number(0), formula(*map(scalar, names)))]
    scalars = [ScalarDecl(name, U32) for name in names]
    return Program.wrapped([BufferDecl.output("word", 0, U32)], 1, body, scalars, formula.__name__)


def same(value: Expr) -> Expr:
    """The value itself."""
    return value


def this_round() -> Expr:
    """The round of the innermost repeat."""
    return lane_value("round_index")


def quotient(count: Expr, size: Expr) -> Expr:
    """How many whole parts of a size there are in a count."""
    return apply("div", count, size)


def parts(count: Expr, size: Expr) -> Expr:
    """How many parts there are, if the last may be smaller."""
    return apply("add", quotient(count, size), apply("min", remainder(count, size), 1))


def remainder(count: Expr, size: Expr) -> Expr:
    """What the whole parts leave."""
    return apply("rem", count, size)


def rounded_down(count: Expr, size: Expr) -> Expr:
    """What the whole parts add up to."""
    return apply("sub", count, remainder(count, size))


def leaves(count: Expr, size: Expr, rest: Expr) -> Expr:
    """1 if the whole parts leave `rest`, and otherwise 0."""
    return cast(apply("eq", remainder(count, size), rest), U32)
