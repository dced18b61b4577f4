"""What a thread keeps of a total, so that it goes to memory once for many terms.

No lane may loop over atomics by itself here. In a large kernel, ptxas 13.0 can forget to gather the
lanes after such a loop, and the next shuffle or barrier then gives wrong values.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from vyre_core.ir.expr import Expr, typed
from vyre_core.ir.node import RARE, Node
from vyre_core.ir.terms import TRUE, apply, cast, lane_value, number, variable
from vyre_core.ir.types import DataType
from vyre_core.sums.digits import MINUS_ZERO, PLUS_ZERO

_F64 = DataType.F64
_LANE = lane_value("subgroup_lane")

# Makes the statements that combine a value into the total in memory.
Flush = Callable[[Expr], list[Node]]
# The same for all that the lanes of a subgroup have kept: flags for zeros, and two floats.
Send = Callable[[Sequence[Expr]], list[Node]]


def _float(value: float, dtype: DataType) -> Expr:
    return typed("literal", dtype, bits=dtype.to_bits(value))


def _lost(a: Expr, b: Expr, total: Expr) -> Expr:
    """Knuth's two-sum: what was rounded away from the `total` of a and b."""
    taken = apply("sub", total, a)
    return apply("add", apply("sub", a, apply("sub", total, taken)), apply("sub", b, taken))


class Combined:
    """A sum of integers, or a least or a greatest value: `op` gives the same in any order."""

    def __init__(
        self, op: str, dtype: DataType, names: Iterator[str], flush: Flush, subgroup: int
    ) -> None:
        self._op, self._flush, self._subgroup = op, flush, subgroup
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

    def end(self) -> list[Node]:
        """Combine the values of the subgroup, and send the result to memory."""
        value, subgroup, made = self._value, self._subgroup, []
        for distance in (subgroup >> step for step in range(1, subgroup.bit_length())):
            made += self.add(apply("subgroup_shuffle", value, apply("bitxor", _LANE, distance)))
        is_first = apply("eq", _LANE, 0) if subgroup > 1 else TRUE
        is_due = apply("and_", is_first, apply("ne", value, self._neutral))
        return [*made, Node.if_then(is_due, self._flush(value))]


class Exact:
    """A sum of floats, kept without any rounding in one f64 for f32 terms, and two for f64.

    If a term would have to be rounded, which is rare, a part of the sum goes to memory.
    """

    def __init__(self, dtype: DataType, names: Iterator[str], flush: Flush, send: Send) -> None:
        self._names, self._flush, self._send = names, flush, send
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
            made.append(Node.let(total.name, apply("add", part, rest)))
            rest = _lost(part, rest, total)
        made.append(Node.let(sums[-1].name, apply("add", last, rest)))
        # Taking away the larger operand is exact. An infinity or a NaN fails this test too.
        tests = (apply("ne", apply("sub", sums[-1], a), b) for a, b in ((last, rest), (rest, last)))
        kept = [
            Node.assign(part.name, total) for part, total in zip(self._parts, sums, strict=True)
        ]
        branch = Node.if_then_else(apply("or_", *tests), self._restarted(x), kept)
        return [*made, replace(branch, mode=RARE)]

    def _restarted(self, x: Expr) -> list[Node]:
        """The upper part goes to memory, which makes room for x. If x overflows, that goes."""
        first, last = self._parts[0], self._parts[-1]
        sent, total, rest = (variable(next(self._names), _F64) for _ in range(3))
        made, fits, new = [], TRUE, [x]
        if first is not last:
            made = [
                Node.let(total.name, apply("add", last, x)),
                Node.let(rest.name, _lost(last, x, total)),
            ]
            fits, new = apply("is_finite", rest), [total, rest]
        pairs = zip(self._parts, new, strict=True)
        return [
            *made,
            Node.let(sent.name, apply("select", fits, first, x)),
            *(Node.assign(part.name, apply("select", fits, value, part)) for part, value in pairs),
            Node.if_then(apply("ne", sent, 0), self._flush(sent)),
        ]

    def end(self) -> list[Node]:
        """Send the sums of the subgroup to memory."""
        return self._send([self._zeros, *self._parts, number(0, _F64)][:3])
