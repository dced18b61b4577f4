"""On a CPU, turns the terms of a float total into a few, with the same exact sum, by vectors.

An exact addition has a branch, which would keep its whole loop scalar. So the loop only stores a
batch of terms. Adding a large number to each then rounds it to a whole count of one unit. Those
counts are summed as integers, and what the rounding has left goes round again.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from vyre_core.analysis.normal_form import unused_name
from vyre_core.ir.declarations import BufferDecl
from vyre_core.ir.expr import Expr, typed, walk
from vyre_core.ir.node import (
    INTERLEAVED,
    LOOPS,
    ROLLED,
    UNCHECKED,
    Node,
    declared_names,
    indices,
    statements,
)
from vyre_core.ir.program import Program, changed, per_program
from vyre_core.ir.rewrite import located, rewrite
from vyre_core.ir.terms import I64, TRUE, apply, cast, number, variable
from vyre_core.ir.types import DataType
from vyre_core.lower.extend import is_normal
from vyre_core.lower.rows import ALONG
from vyre_core.plan.device import DeviceInfo
from vyre_core.plan.plan import Dispatch

# The counts of 2^8 terms add up within an integer of the float's size.
_TERMS, _TERM_BITS = 256, 8
# An array begins with room for a zero, and for the two terms that each of six rounds makes.
_MADE = 13
_MOST_TOTALS = 16


def batch_totals(step: Dispatch, device: DeviceInfo) -> Dispatch:
    """The launch with the totals of each span, and of each row of lanes, in batches."""
    if not is_normal(step) or "total" not in step.program.ops:
        return step
    return replace(step, program=_batched(step.program))


@per_program
def _batched(program: Program) -> Program:
    names = (f"{unused_name(program, 'batch')}{place}" for place in count())
    arrays: list[BufferDecl] = []

    def on_node(loop: Node) -> list[Node]:
        totals = _totals_of(loop)
        if not totals or len(arrays) + len(totals) > _MOST_TOTALS:
            return [loop]
        batches = {total: _Batch(total, names) for total in totals}
        arrays.extend(batch.array for batch in batches.values())
        first, stop, length = (variable(next(names), I64) for _ in range(3))
        dtype = loop.args[0].dtype
        place = apply("add", apply("sub", cast(variable(loop.name, dtype), I64), first), _MADE)
        body = tuple(
            [batches[n].store(place, n.args[-1]) if n in batches else n for n in loop.blocks[0]]
        )
        left, end = cast(apply("sub", stop, first), DataType.U64), apply("add", first, length)
        each = [
            Node.let(length.name, cast(apply("min", left, _TERMS), I64)),
            replace(loop, args=(cast(first, dtype), cast(end, dtype)), blocks=(body,)),
            *(node for t, batch in batches.items() for node in located(batch.added(length), t)),
            Node.assign(first.name, end),
        ]
        starts = map(Node.let, (first.name, stop.name), (cast(e, I64) for e in loop.args))
        return [*starts, Node.while_(apply("lt", first, stop), each)]

    body = rewrite(program.body, None, on_node)
    return changed(program, body=body, buffers=(*program.buffers, *arrays)) if arrays else program


def _totals_of(loop: Node) -> list[Node]:
    """The totals of floats to which every iteration of a span, or every lane of a row, adds."""
    if loop.op != "loop" or loop.mode == ROLLED:
        return []
    (body,), nodes = loop.blocks, list(statements(loop.blocks[0]))
    is_straight = not any(node.op in (*LOOPS, "break", "continue") for node in nodes)
    if loop.mode != ALONG[0] and not (is_straight and loop.args[0].dtype is I64):
        return []
    own = {name for node in nodes for name in declared_names(node)}
    return [
        node
        for node in body
        if node.op == "total"
        and node.args[-1].dtype.is_float
        and body.count(node) == 1
        and not any(each.op == "var" and each.name in own for each in walk(indices(node)))
    ]


def _bitcast(value: Expr, dtype: DataType) -> Expr:
    return typed("bitcast", dtype, (value,))


class _Batch:
    """The terms of one total, in an `array` that also takes the terms that replace them."""

    def __init__(self, total: Node, names: Iterator[str]) -> None:
        self._total, self._names = total, names
        self._float = total.args[-1].dtype
        self._word = DataType(f"i{self._float.bits}")
        self._stored_bits = {32: 23, 64: 52}[self._float.bits]
        self.array = BufferDecl.local(next(names), _MADE + _TERMS, self._float)
        # The bits of the greatest size among the terms, and the first of the terms that are made.
        self._peak, self._first = self._new(self._word), self._new(I64)

    def _new(self, dtype: DataType) -> Expr:
        return variable(next(self._names), dtype)

    def store(self, place: Expr, value: Expr) -> Node:
        return replace(Node.store(self.array.name, place, value), mode=UNCHECKED)

    def _load(self, place: Expr) -> Expr:
        return typed("masked_load", self._float, (place, TRUE), self.array.name)

    def _raise_peak(self, bits: Expr) -> Node:
        size = apply("bitand", bits, self._word.bounds[1])
        return Node.assign(self._peak.name, apply("max", self._peak, size))

    def _make(self, term: Expr) -> list[Node]:
        first = self._first
        return [Node.assign(first.name, apply("sub", first, 1)), self.store(first, term)]

    def added(self, length: Expr) -> list[Node]:
        """Statements that add the batch to the total. What rounds cannot take is added as it is."""
        peak, first, place, zeros = self._peak, self._first, self._new(I64), self._new(self._word)
        start, end, term = number(_MADE, I64), apply("add", length, _MADE), self._load(place)
        # Terms that are zeros decide the sign of a sum of 0, and those that cancel do not. So one
        # zero stands for the given ones, +0 if there is any, and all others are left out.
        bits, sign = _bitcast(term, self._word), self._word.bounds[0]
        noted = apply("select", apply("eq", term, 0), apply("bitxor", bits, sign + 1), 0)
        survey = [self._raise_peak(bits), Node.assign(zeros.name, apply("bitor", zeros, noted))]
        zero = _bitcast(apply("bitand", apply("bitxor", zeros, sign), sign), self._float)
        is_the_zero = apply("and_", apply("eq", place, _MADE - 1), apply("ne", zeros, 0))
        total = replace(self._total, args=(*indices(self._total), term))
        each = Node.if_then(apply("or_", apply("ne", term, 0), is_the_zero), [total])
        highest = self._word.bounds[1] >> self._stored_bits
        cannot_overflow = apply("lt", peak, (highest - _TERM_BITS - 4) << self._stored_bits)
        has_room = apply("and_", cannot_overflow, apply("ge", first, 2))
        last = apply("select", apply("eq", peak, 0), start, end)
        return [
            *(Node.let(found.name, number(0, self._word)) for found in (peak, zeros)),
            Node.let(first.name, start),
            replace(Node.loop(place.name, start, end, survey), mode=INTERLEAVED),
            *self._make(zero),
            Node.while_(apply("and_", apply("ne", peak, 0), has_room), self._round(start, end)),
            replace(Node.loop(place.name, first, last, [each]), mode=ROLLED),
        ]

    def _round(self, start: Expr, end: Expr) -> list[Node]:
        """For terms below 2^e, `large` is 3 * 2^e. The bits of a term plus that count units."""
        word, real, stored, peak = self._word, self._float, self._stored_bits, self._peak
        large_bits, units, place = self._new(word), self._new(word), self._new(I64)
        shifted, rest, large = self._new(real), self._new(real), _bitcast(large_bits, real)
        taken = apply("sub", _bitcast(shifted, word), large_bits)
        each = [
            Node.let(shifted.name, apply("add", self._load(place), large)),
            Node.let(rest.name, apply("sub", self._load(place), apply("sub", shifted, large))),
            self.store(place, rest),
            Node.assign(units.name, apply("add", units, taken)),
            self._raise_peak(_bitcast(rest, word)),
        ]
        unit = apply("sub", _bitcast(apply("add", large_bits, 1), real), large)
        # The sum has more bits than a float, so it makes two terms.
        low, high = (cast(apply("bitand", units, mask), real) for mask in (0xFFFF, ~0xFFFF))
        exponent = apply("bitand", peak, -1 << stored)
        return [
            Node.let(large_bits.name, apply("add", exponent, 5 << (stored - 1))),
            Node.let(units.name, number(0, word)),
            Node.assign(peak.name, number(0, word)),
            replace(Node.loop(place.name, start, end, each), mode=INTERLEAVED),
            *self._make(apply("mul", low, unit)),
            *self._make(apply("mul", high, unit)),
        ]
