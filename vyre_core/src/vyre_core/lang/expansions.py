"""What the language has and the IR lacks, written with the IR's operators once types are known."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

from vyre_core.ir.expr import Expr
from vyre_core.ir.types import DataType

_NOWHERE = Expr.u32(0xFFFFFFFF)  # Every buffer is shorter than 2^32.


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


def floor_div(args: Sequence[Expr], types: Sequence[DataType]) -> Expr:
    """`a // b`."""
    (a, b), dtype = args, types[0]
    divisor = constant(b) or 0
    if divisor > 0 and divisor.bit_count() == 1:
        return Expr.shr(a, Expr.u32(divisor.bit_length() - 1))
    if not dtype.is_signed:
        return Expr.div(a, b)
    if divisor > 0:
        # For a negative a, a // b is ~(~a // b), and ~a is not negative.
        sign = Expr.shr(a, Expr.u32(dtype.bits - 1))
        magnitude = Expr.cast(Expr.bitxor(a, sign), dtype.unsigned)
        quotient = Expr.div(magnitude, Expr.literal(divisor, dtype.unsigned))
        return Expr.bitxor(Expr.cast(quotient, dtype), sign)
    return Expr.sub(Expr.div(a, b), Expr.cast(_rounded_up(Expr.rem(a, b), b, dtype), dtype))


def floor_mod(args: Sequence[Expr], types: Sequence[DataType]) -> Expr:
    """`a % b`."""
    (a, b), dtype = args, types[0]
    divisor = constant(b) or 0
    if divisor > 0 and divisor.bit_count() == 1:
        return Expr.bitand(a, Expr.literal(divisor - 1, dtype))
    if not dtype.is_signed:
        return Expr.rem(a, b)
    if divisor > 0:
        return Expr.sub(a, Expr.mul(floor_div(args, types), b))
    remainder = Expr.rem(a, b)
    return Expr.select(_rounded_up(remainder, b, dtype), Expr.add(remainder, b), remainder)


def _rounded_up(remainder: Expr, divisor: Expr, dtype: DataType) -> Expr:
    zero = Expr.literal(0, dtype)
    return Expr.and_(Expr.ne(remainder, zero), Expr.lt(Expr.bitxor(remainder, divisor), zero))


def flat_index(args: Sequence[Expr], types: Sequence[DataType]) -> Expr:
    """The element at some indices of a shape, or one outside the buffer if any is off its axis."""
    axes = len(args) // 2
    narrow = [converted(arg, dtype, DataType.U32) for arg, dtype in zip(args, types, strict=True)]
    flat, inside = narrow[0], []
    for axis in range(axes):
        index, size = args[axis], args[axes + axis]
        if axis:
            flat = Expr.add(Expr.mul(flat, narrow[axes + axis]), narrow[axis])
        position, length = constant(index), constant(size)
        if position is None or length is None or not 0 <= position < length:
            inside.append(_is_below(index, types[axis], size, types[axes + axis]))
    return Expr.select(reduce(Expr.and_, inside), flat, _NOWHERE) if inside else flat


def _is_below(index: Expr, dtype: DataType, size: Expr, size_type: DataType) -> Expr:
    """`0 <= index < size` in one comparison: as unsigned, a negative index is past any size."""
    is_short = size_type is DataType.I32 or (constant(size) or 1 << 31) < 1 << 31
    fits = dtype.bits <= 32 and (is_short or not dtype.is_signed)
    common = DataType.U32 if fits else DataType.U64
    return Expr.lt(converted(index, dtype, common), converted(size, size_type, common))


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

    inside = _is_below(index, types[0], Expr.i32(len(items)), DataType.I32)
    return Expr.select(inside, among(0, len(items)), Expr.literal(0, types[1]))


def turns(start: Expr, stop: Expr, step: Expr | int, dtype: DataType) -> Expr:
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


EXPANSIONS: dict[str, Callable[[Sequence[Expr], Sequence[DataType]], Expr]] = {
    "floor_div": floor_div,
    "floor_mod": floor_mod,
    "flat_index": flat_index,
    "pick": pick,
}
