"""What a thread keeps of a total, so that it goes to memory once for many terms."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from vyre_core.ir.expr import Expr, typed
from vyre_core.ir.node import RARE, ROLLED, Node
from vyre_core.ir.terms import TRUE, apply, cast, lane_value, number, variable
from vyre_core.ir.types import DataType
from vyre_core.sums.digits import MINUS_ZERO, PLUS_ZERO

_F64 = DataType.F64
_LANE = lane_value("subgroup_lane")

# Makes the statements that combine a value into the total in memory.
Flush = Callable[[Expr], list[Node]]


def _float(value: float, dtype: DataType) -> Expr:
    return typed("literal", dtype, bits=dtype.to_bits(value))


def _distances(size: int) -> list[int]:
    return [size >> step for step in range(1, size.bit_length())]


class Combined:
    """A sum of integers, or a least or a greatest value: `op` gives the same in any order."""

    def __init__(self, op: str, dtype: DataType, names: Iterator[str], flush: Flush) -> None:
        self._op, self._flush = op, flush
        self._value = variable(next(names), dtype)
        ends = (-math.inf, math.inf) if dtype.is_float else dtype.bounds
        neutral = {"add": 0, "max": ends[0], "min": ends[1]}[op]
        self._neutral = _float(neutral, dtype) if dtype.is_float else number(int(neutral), dtype)

    def start(self) -> list[Node]:
        """Declare the variables."""
        return [Node.let(self._value.name, self._neutral)]

    def add(self, term: Expr) -> list[Node]:
        """Take in a term."""
        return [Node.assign(self._value.name, apply(self._op, self._value, term))]

    def end(self, subgroup: int) -> list[Node]:
        """Combine the values of a subgroup of that size, and send the result to memory."""
        value, made = self._value, []
        for distance in _distances(subgroup):
            made += self.add(apply("subgroup_shuffle", value, apply("bitxor", _LANE, distance)))
        is_first = apply("eq", _LANE, 0) if subgroup > 1 else TRUE
        is_due = apply("and_", is_first, apply("ne", value, self._neutral))
        return [*made, Node.if_then(is_due, self._flush(value))]


class Exact:
    """A sum of floats, kept without any rounding in one f64 for f32 terms, and two for f64.

    A term that would have to be rounded, which is rare, goes to memory by itself.
    """

    def __init__(self, dtype: DataType, names: Iterator[str], flush: Flush) -> None:
        self._names, self._flush = names, flush
        self._parts = [variable(next(names), _F64) for _ in range(dtype.bits // 32)]
        self._zeros = variable(next(names))

    def start(self) -> list[Node]:
        """Declare the variables."""
        return [Node.let(each.name, number(0, each.dtype)) for each in (*self._parts, self._zeros)]

    def add(self, term: Expr) -> list[Node]:
        """Take in a term."""
        x = variable(next(self._names), term.dtype)
        bits = typed("bitcast", x.dtype.unsigned, (x,))
        sign = apply("select", apply("eq", bits, 0), number(PLUS_ZERO), number(MINUS_ZERO))
        flag = apply("select", apply("eq", x, 0), sign, number(0))
        noted = Node.assign(self._zeros.name, apply("bitor", self._zeros, flag))
        return [Node.let(x.name, term), noted, *self._added(cast(x, _F64))]

    def _added(self, x: Expr) -> list[Node]:
        *upper, last = self._parts
        sums, rest, made = [variable(next(self._names), _F64) for _ in self._parts], x, []
        for part, total in zip(upper, sums, strict=False):
            # Knuth's two-sum: what the addition has rounded away.
            taken = apply("sub", total, part)
            lost = apply("sub", part, apply("sub", total, taken)), apply("sub", rest, taken)
            made.append(Node.let(total.name, apply("add", part, rest)))
            rest = apply("add", *lost)
        made.append(Node.let(sums[-1].name, apply("add", last, rest)))
        # Taking away the larger operand is exact. An infinity or a NaN fails this test too.
        tests = (apply("ne", apply("sub", sums[-1], a), b) for a, b in ((last, rest), (rest, last)))
        kept = [
            Node.assign(part.name, total) for part, total in zip(self._parts, sums, strict=True)
        ]
        branch = Node.if_then_else(apply("or_", *tests), self._flush(x), kept)
        return [*made, replace(branch, mode=RARE)]

    def end(self, subgroup: int) -> list[Node]:
        """Gather the sums of a subgroup of that size in its first lane, and send them to memory."""
        step, zero = variable(next(self._names)), number(0, _F64)
        distance = apply("shr", number(subgroup // 2), step)
        theirs = [variable(next(self._names), _F64) for _ in self._parts]
        source, is_taker = apply("bitxor", _LANE, distance), apply("lt", _LANE, distance)
        passed = [
            Node.let(other.name, apply("subgroup_shuffle", part, source))
            for other, part in zip(theirs, self._parts, strict=True)
        ]
        taken = [node for other in theirs for node in self._added(other)]
        given = [Node.assign(part.name, zero) for part in self._parts]
        steps = number(len(_distances(subgroup)))
        gather = Node.loop(
            step.name, number(0), steps, [*passed, Node.if_then_else(is_taker, taken, given)]
        )
        return [gather] * (subgroup > 1) + self._sent()

    def _sent(self) -> list[Node]:
        """The parts, and a zero of each sign that has been a term, by one copy of the code."""
        due = [(part, apply("ne", part, 0)) for part in self._parts]
        for flag, zero in ((PLUS_ZERO, 0.0), (MINUS_ZERO, -0.0)):
            due.append((_float(zero, _F64), apply("ne", apply("bitand", self._zeros, flag), 0)))
        turn = variable(next(self._names))
        value, is_due = due[0]
        for place, pair in enumerate(due[1:], 1):
            is_its_turn = apply("eq", turn, place)
            value, is_due = (
                apply("select", is_its_turn, *arms)
                for arms in zip(pair, (value, is_due), strict=True)
            )
        body = [Node.if_then(is_due, self._flush(value))]
        return [replace(Node.loop(turn.name, number(0), number(len(due)), body), mode=ROLLED)]
