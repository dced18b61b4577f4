"""What the language has and the IR lacks, written with the IR's operators once types are known."""

from __future__ import annotations

from collections.abc import Sequence

from vyre_core.ir.expr import Expr
from vyre_core.ir.node import Node
from vyre_core.ir.types import DataType


def constant(expr: Expr) -> int | None:
    """The value of an integer literal."""
    return int(expr.value) if expr.op == "literal" else None


def converted(expr: Expr, source: DataType, target: DataType) -> Expr:
    """A cast, unless the type is right already."""
    if source is target:
        return expr
    if expr.op == "literal" and source.is_integer and target.is_integer:
        return Expr.literal(target.from_bits(int(expr.value) % (1 << target.bits)), target)
    return Expr.cast(expr, target)


def pick(args: Sequence[Expr], types: Sequence[DataType]) -> Expr:
    """The item of a tuple at an index that lanes compute, or 0 where Python would raise."""
    index, *items = args
    if types[0].is_signed:
        index, types = converted(index, types[0], DataType.I64), [DataType.I64, *types[1:]]
        from_end = Expr.add(index, Expr.i64(len(items)))
        index = Expr.select(Expr.lt(index, Expr.i64(0)), from_end, index)
    position = converted(index, types[0], DataType.U32)

    def among(low: int, high: int) -> Expr:
        if high - low == 1:
            return items[low]
        middle = (low + high) // 2
        is_low = Expr.lt(position, Expr.u32(middle))
        return Expr.select(is_low, among(low, middle), among(middle, high))

    # As unsigned, a negative index is past any length.
    common = DataType.U64 if types[0].bits == 64 else DataType.U32
    inside = Expr.lt(converted(index, types[0], common), Expr.literal(len(items), common))
    return Expr.select(inside, among(0, len(items)), Expr.literal(0, types[1]))


def step_check(step: Expr, dtype: DataType) -> Node:
    """Fails where Python would refuse the step of a range."""
    failure = Node("fail", "the step of a range cannot be 0")
    return Node.if_then(Expr.eq(step, Expr.literal(0, dtype)), [failure])


def range_length(start: Expr, stop: Expr, step: Expr | int, dtype: DataType) -> Expr:
    """The length of a range, in the unsigned type, where it cannot overflow. Step 0 gives 0."""
    unsigned = dtype.unsigned
    zero, one = Expr.literal(0, unsigned), Expr.literal(1, unsigned)

    def count(low: Expr, high: Expr, stride: Expr) -> Expr:
        span = converted(Expr.sub(high, low), dtype, unsigned)
        if constant(stride) != 1:
            span = Expr.add(Expr.div(Expr.sub(span, one), stride), one)
        return Expr.select(Expr.lt(low, high), span, zero)

    if isinstance(step, int):
        stride = Expr.literal(min(abs(step), unsigned.bounds[1]), unsigned)
        return count(start, stop, stride) if step > 0 else count(stop, start, stride)
    if dtype.is_signed:
        falls = Expr.lt(step, Expr.literal(0, dtype))
        start, stop = Expr.select(falls, stop, start), Expr.select(falls, start, stop)
        step = Expr.cast(Expr.abs(step), unsigned)
    return Expr.select(Expr.eq(step, zero), zero, count(start, stop, step))
