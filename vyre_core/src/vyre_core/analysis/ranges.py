"""Which statements a launch can reach, from the range of each integer that it computes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TypeAlias

from vyre_core.analysis.polynomials import Interval
from vyre_core.analysis.uniformity import sources
from vyre_core.ir.expr import Expr
from vyre_core.ir.node import Node, statements
from vyre_core.ir.terms import BOOL, variable

# What a path has learnt or changed. It is None if no lane comes out of it.
_Facts: TypeAlias = dict[Expr, Interval] | None

# A larger expression can have any value. A loop nested deeper is not searched for an invariant.
_LARGEST, _DEEPEST = 400, 3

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


def reachable(body: Sequence[Node], given: Mapping[Expr, Interval], op: str) -> frozenset[str]:
    """The names of the statements of an `op` that can be the first which a lane reaches.

    No two of the body's variables share a name. `given` has the ranges of sizes and lane values.
    """
    walker = _Walker(body, given, op)
    walker.block(body)
    return frozenset(walker.reached)


def _bounds(expr: Expr) -> Interval:
    return (0, 1) if expr.dtype is BOOL else expr.dtype.bounds


def _hull(first: Interval, second: Interval) -> Interval:
    return min(first[0], second[0]), max(first[1], second[1])


class _Knowledge:
    """The ranges that hold at one point. `branch` explores another path, and comes back."""

    def __init__(self, given: Mapping[Expr, Interval], changing: frozenset[str]) -> None:
        self.known = dict(given)
        self._changing = changing
        self._trail: list[tuple[Expr, Interval | None]] = []

    def set(self, expr: Expr, found: Interval) -> None:
        self._trail.append((expr, self.known.get(expr)))
        self.known[expr] = found

    def branch(self, path: Callable[[], bool]) -> _Facts:
        start = len(self._trail)
        facts = {expr: self.known[expr] for expr, _ in self._trail[start:]} if path() else None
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
                    joined[expr] = _hull(ends[0], ends[1])
        for expr, found in (joined or {}).items():
            self.set(expr, found)
        return joined is not None

    def of(self, expr: Expr) -> Interval:
        """The range of an integer or a `bool`."""
        low, high = whole = _bounds(expr)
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
            return _hull(arms[0], arms[-1]) if arms else None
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
            self.set(expr, (low, high))
        return self._narrow_operands(expr, low, high)

    def _changes(self, found: Iterable[Expr]) -> bool:
        return any(source.op == "var" and source.name in self._changing for source in found)

    def _narrow_operands(self, expr: Expr, low: int, high: int) -> bool:
        op, args = expr.op, expr.args
        if op not in ("cast", "add", "sub") or not (
            args[0].dtype.is_integer and expr.dtype.is_integer
        ):
            return True
        least, most = _bounds(expr)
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


class _Walker:
    def __init__(self, body: Sequence[Node], given: Mapping[Expr, Interval], op: str) -> None:
        changing = frozenset(node.name for node in statements(body) if node.op == "assign")
        self._ranges = _Knowledge(given, changing)
        self._op = op
        # For each enclosing loop, the variables that it changes, and where its paths leave them.
        self._loops: list[dict[Expr, Interval]] = []
        self.reached: set[str] = set()

    def block(self, nodes: Sequence[Node]) -> bool:
        return all(self._statement(node) for node in nodes)

    def _statement(self, node: Node) -> bool:
        ranges = self._ranges
        match node.op:
            case self._op:
                self.reached.add(node.name)
                return False
            case "let" | "assign" if not (value := node.args[0]).dtype.is_float:
                ranges.set(variable(node.name, value.dtype), ranges.of(value))
            case "if":
                return ranges.either(
                    partial(self._arm, node, True), partial(self._arm, node, False)
                )
            case "loop" | "while":
                self._loop(node)
            case "break" | "continue":
                return self._end_iteration()
        return node.op != "return"

    def _arm(self, node: Node, holds: bool) -> bool:
        return self._ranges.assume(node.args[0], holds) and self.block(node.blocks[not holds])

    def _loop(self, loop: Node) -> None:
        """Widen the range of each variable that an iteration takes beyond it, until none does."""
        ranges, counter = self._ranges, None
        if loop.op == "loop":
            counter = ranges.of(loop.args[0])[0], ranges.of(loop.args[1])[1] - 1
        assigned = (node for node in statements(loop.blocks[0]) if node.op == "assign")
        changed = {variable(node.name, node.args[0].dtype): None for node in assigned}
        is_deep = len(self._loops) >= _DEEPEST
        wider = {each: _bounds(each) for each in changed if is_deep and each in ranges.known}
        for attempt in range(4):
            for each, found in wider.items():
                ranges.set(each, found)
            before = {each: ranges.known[each] for each in changed if each in ranges.known}
            self._loops.append(dict(before))
            ranges.branch(partial(self._iteration, loop, counter))
            after = self._loops.pop()
            if after == before:
                return
            for each, (low, high) in before.items():
                (least, most), (start, end) = _bounds(each), after[each]
                widened = least if start < low else low, most if end > high else high
                wider[each] = widened if attempt < 2 else (least, most)

    def _iteration(self, loop: Node, counter: Interval | None) -> bool:
        if counter is None:
            runs = self._ranges.assume(loop.args[0], True)
        elif runs := counter[0] <= counter[1]:
            self._ranges.set(variable(loop.name, loop.args[0].dtype), counter)
        return runs and self.block(loop.blocks[0]) and self._end_iteration()

    def _end_iteration(self) -> bool:
        ends = self._loops[-1]
        for each, found in ends.items():
            ends[each] = _hull(found, self._ranges.known[each])
        return False
