"""Finds the few values that a loop's counter can take, as in `range(max(x - 1, 0), x + 2)`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from vyre_core.ir.expr import Expr
from vyre_core.ir.terms import TRUE, all_of, apply, constant


class Window(NamedTuple):
    """The counter runs through those of `length` values, from `first` on, that it `includes`.

    They are at least each of `starts`, and below each of `stops`.
    """

    first: Expr
    length: int
    starts: tuple[Expr, ...] = ()
    stops: tuple[Expr, ...] = ()
    is_open: Expr = TRUE

    def includes(self, value: Expr) -> Expr:
        """Whether the loop has an iteration with one of those values."""
        above = (apply("ge", value, start) for start in self.starts)
        return all_of([self.is_open, *above, *(apply("lt", value, stop) for stop in self.stops)])


def window(start: Expr, stop: Expr) -> Window | None:
    """That of a loop with these bounds, if they are constants or lie a constant apart."""
    if (low := constant(start)) is not None and (high := constant(stop)) is not None:
        return Window(start, max(high - low, 0))
    starts, stops = [*operands("max", start)], [*operands("min", stop)]
    for first in starts:
        for end in stops:
            (base, low), (other, high) = _offset(first), _offset(end)
            if base is other and base.op != "literal" and low < high:
                # If the sum for either bound wraps around, the loop is empty.
                return Window(
                    first,
                    high - low,
                    tuple([each for each in starts if each is not first]),
                    tuple([each for each in stops if each is not end]),
                    apply("lt", first, end),
                )
    return None


def operands(op: str, expr: Expr) -> Iterator[Expr]:
    """Those of a chain of one operator, such as `max(a, max(b, c))`."""
    if expr.op == op:
        for arg in expr.args:
            yield from operands(op, arg)
    else:
        yield expr


def _offset(expr: Expr) -> tuple[Expr, int]:
    """An expression as another plus a constant."""
    if expr.op in ("add", "sub") and (value := constant(expr.args[1])) is not None:
        return expr.args[0], value if expr.op == "add" else -value
    return expr, 0
