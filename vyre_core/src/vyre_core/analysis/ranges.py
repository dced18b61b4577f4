"""The range of each integer at one point of a program, given the conditions that lead there."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import count
from typing import TypeAlias

from vyre_core.analysis.polynomials import Interval
from vyre_core.analysis.uniformity import sources
from vyre_core.ir.expr import Expr
from vyre_core.ir.terms import BOOL

# What a path has learnt or changed. It is None if no lane comes out of it.
_Facts: TypeAlias = dict[Expr, Interval] | None

# A larger expression can have any value.
_LARGEST = 400

_OPPOSITE = {"eq": "ne", "ne": "eq", "lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}

# Each of these is greatest and least at the ends of its operands' ranges.
_MONOTONIC: dict[str, Callable[..., int]] = {
    **{op: getattr(operator, op) for op in ("add", "sub", "mul", "neg")},
    "min": min,
    "max": max,
    "floor_div": operator.floordiv,
    "div": lambda a, b: a // b if a >= 0 else -(-a // b),
    "shl": operator.lshift,
    "shr": operator.rshift,
}


def bounds(expr: Expr) -> Interval:
    """The range of an integer's type, or a `bool`'s."""
    return (0, 1) if expr.dtype is BOOL else expr.dtype.bounds


def hull(first: Interval, second: Interval) -> Interval:
    """The least range that holds both."""
    return min(first[0], second[0]), max(first[1], second[1])


class Ranges:
    """`given` has those of sizes and lane values. Variables that are `changing` are assigned to."""

    def __init__(self, given: Mapping[Expr, Interval], changing: frozenset[str]) -> None:
        self.known = dict(given)
        self._changing = changing
        self._trail: list[tuple[Expr, Interval | None]] = []
        # For a bool's value that only one of two paths gives it: when they met, and that path's
        # facts. This follows `i < n and a[i] > 0`, which needs a branch and a variable.
        self._implied: dict[tuple[Expr, bool], tuple[int, dict[Expr, Interval]]] = {}
        self._clock = count()
        self._assigned_at: dict[Expr, int] = {}

    def assign(self, variable: Expr, found: Interval) -> None:
        """Give a variable a new value."""
        self._assigned_at[variable] = next(self._clock)
        self._set(variable, found)

    def _set(self, expr: Expr, found: Interval) -> None:
        self._trail.append((expr, self.known.get(expr)))
        self.known[expr] = found

    def branch(self, path: Callable[[], bool]) -> _Facts:
        """Follow a path, which says whether any lane comes out of it, and then forget it."""
        start, implied = len(self._trail), len(self._implied)
        facts = {expr: self.known[expr] for expr, _ in self._trail[start:]} if path() else None
        while len(self._implied) > implied:
            self._implied.popitem()
        while len(self._trail) > start:
            expr, old = self._trail.pop()
            if old is None:
                del self.known[expr]
            else:
                self.known[expr] = old
        return facts

    def either(self, one: Callable[[], bool], other: Callable[[], bool]) -> bool:
        """Go on with what holds after both paths. Says whether any lane does."""
        first, second = self.branch(one), self.branch(other)
        if first is None or second is None:
            joined = second if first is None else first
        else:
            joined = {}
            for expr in (*first, *second):
                ends = [facts.get(expr) or self.known.get(expr) for facts in (first, second)]
                if ends[0] and ends[1]:
                    joined[expr] = hull(ends[0], ends[1])
                    for end, facts in zip(ends, (second, first), strict=True):
                        if expr.op == "var" and expr.dtype is BOOL and end in ((0, 0), (1, 1)):
                            key = expr, end == (0, 0)
                            self._implied.setdefault(key, (next(self._clock), facts))
        for expr, found in (joined or {}).items():
            self._set(expr, found)
        return joined is not None

    def of(self, expr: Expr) -> Interval:
        """The range of an integer or a `bool`."""
        low, high = whole = bounds(expr)
        if expr.op == "literal":
            return (value := expr.bits - (expr.bits > high) * (high - low + 1)), value
        found = self._computed(expr) if expr.args and expr.size <= _LARGEST else None
        if found is None or found[0] < low or found[1] > high:
            return self.known.get(expr, whole)
        least, most = self.known.get(expr, whole)
        return met if (met := (max(found[0], least), min(found[1], most)))[0] <= met[1] else found

    def _computed(self, expr: Expr) -> Interval | None:
        op, args = expr.op, expr.args
        if op == "select":
            arms: list[Interval] = []
            for holds, arm in ((True, args[1]), (False, args[2])):
                self.branch(partial(self._arm, args[0], holds, arm, arms))
            return hull(arms[0], arms[-1]) if arms else None
        if op == "load" or expr.dtype is BOOL or args[0].dtype.is_float:
            return None
        return _applied(op, [self.of(arg) for arg in args], expr.dtype.bits)

    def _arm(self, condition: Expr, holds: bool, arm: Expr, found: list[Interval]) -> bool:
        if self.assume(condition, holds):
            found.append(self.of(arm))
        return False

    def assume(self, condition: Expr, holds: bool) -> bool:
        """Narrow the ranges to where the condition has a value. Says whether it can have it."""
        op, args = condition.op, condition.args
        if condition.size > _LARGEST:
            return True
        if op in ("likely", "not_"):
            return self.assume(args[0], holds == (op == "likely"))
        if op in ("and_", "or_"):
            first, second = (partial(self.assume, arg, holds) for arg in args)
            return first() and second() if holds == (op == "and_") else self.either(first, second)
        if op in _OPPOSITE and not args[0].dtype.is_float:
            return self._compare(op if holds else _OPPOSITE[op], *args)
        when, facts = self._implied.get((condition, holds), (-1, {}))
        if self._assigned_at.get(condition, -1) < when:
            for expr, found in facts.items():
                if self._assigned_at.get(expr, -1) < when and not self._narrow(expr, *found):
                    return False
        return self._narrow(condition, int(holds), int(holds))

    def _compare(self, op: str, left: Expr, right: Expr) -> bool:
        if op in ("gt", "ge"):
            left, right = right, left
        one, other = self.of(left), self.of(right)
        if op == "eq":
            return self._narrow(left, *other) and self._narrow(right, *one)
        if op == "ne":
            return self._without(left, one, other) and self._without(right, other, one)
        gap = op in ("lt", "gt")
        return self._narrow(left, one[0], other[1] - gap) and self._narrow(
            right, one[0] + gap, other[1]
        )

    def _without(self, expr: Expr, found: Interval, other: Interval) -> bool:
        (low, high), value = found, other[0]
        if value != other[1]:
            return True
        return self._narrow(expr, low + (low == value), high - (high == value))

    def _narrow(self, expr: Expr, low: int, high: int) -> bool:
        old = self.of(expr)
        low, high = max(low, old[0]), min(high, old[1])
        if low > high or (low, high) == old:
            return low <= high
        found = sources(expr)
        if expr.op == "var" or (found is not None and not self._changes(found)):
            self._set(expr, (low, high))
        return self._narrow_operands(expr, low, high)

    def _changes(self, found: Iterable[Expr]) -> bool:
        return any(source.op == "var" and source.name in self._changing for source in found)

    def _narrow_operands(self, expr: Expr, low: int, high: int) -> bool:
        op, args = expr.op, expr.args
        if op not in ("cast", "add", "sub") or not (
            args[0].dtype.is_integer and expr.dtype.is_integer
        ):
            return True
        least, most = bounds(expr)
        exact = self._computed(expr)
        if op == "cast" and args[0].dtype.bits == expr.dtype.bits:
            # Signed or not, the numbers that both types hold have the same bits.
            exact = (low, high) if low >= 0 and high < 1 << (expr.dtype.bits - 1) else exact
        if exact is None or exact[0] < least or exact[1] > most:
            return True
        if op == "cast":
            return self._narrow(args[0], low, high)
        (a, b), (c, d) = map(self.of, args)
        if op == "add":
            first, second = (low - d, high - c), (low - b, high - a)
        else:
            first, second = (low + c, high + d), (a - high, b - low)
        return self._narrow(args[0], *first) and self._narrow(args[1], *second)


def _applied(op: str, operands: Sequence[Interval], bits: int) -> Interval | None:
    """The range of an operator's result, if it did not wrap around."""
    (low, high), (least, most) = operands[0], operands[-1]
    if op in ("div", "floor_div", "rem", "floor_mod") and least <= 0:
        return None
    if op in ("shl", "shr") and not 0 <= least <= most < bits:
        return None
    if function := _MONOTONIC.get(op):
        pairs = [(a, b)[: len(operands)] for a in (low, high) for b in (least, most)]
        ends = [function(*pair) for pair in pairs]
        return min(ends), max(ends)
    match op:
        case "cast":
            return low, high
        case "abs":
            return max(low, -high, 0), max(high, -low)
        case "rem" | "floor_mod" if low >= 0:
            return low if high < least else 0, min(high, most - 1)
        case "rem" | "floor_mod":
            return 1 - most if op == "rem" else 0, most - 1
        case "bitand" if max(low, least) >= 0:
            return 0, min(end for start, end in operands if start >= 0)
        case "bitor" | "bitxor" if min(low, least) >= 0:
            return 0, (1 << max(high, most).bit_length()) - 1
        case "popcount" | "clz" | "ctz":
            return 0, bits
    return None
