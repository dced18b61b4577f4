"""The kernel code that turns an accumulator's digits and flags into an element's new value."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from vyre_core.ir.types import DataType
from vyre_core.lang import intrinsics as vy
from vyre_core.lang.helpers import func
from vyre_core.lang.scalars import f32, f64, i32, i64, u32, u64
from vyre_core.sums.digits import (
    KEPT,
    LEAST_EXPONENT,
    MINUS_INF,
    PLUS_INF,
    PLUS_ZERO,
    Layout,
    digit,
    parts,
    widened,
)

# The digits above the highest into which 2^32 terms can carry.
_CARRIES = 2
# A sum is gathered in so many bits, of which the last is set if any lower one is.
_GATHERED = 62
# An estimate is made of so many digits, which must have no more bits than an f64 can hold.
_ESTIMATED, SMALL_COUNT = 4, 53
# Within these exponents, it neither overflows nor underflows.
_PLAIN = 800


@func
def power_of_two(exponent: i32, real: Any) -> Any:
    """For an exponent whose power is a normal number."""
    if real == f32:
        return vy.bitcast(u32(exponent + 127) << 23, f32)
    return vy.bitcast(u64(exponent + 1023) << 52, f64)


def rounding(of: Layout, count_at: Callable[..., Any]) -> Callable[..., Any]:
    """A helper that adds the digits from `low` to `high` to `old`, and rounds once.

    `count_at(words, at, stride, p)` gives digit p. The sum means nothing if `old` is not finite.
    """
    real: Any = of.dtype
    width, least, mask = of.width, LEAST_EXPONENT[of.dtype], (1 << of.width) - 1
    is_tagged = of.is_tagged

    @func
    def rounded(words: Any, at: u32, stride: u32, low: i32, high: i32, old: Any) -> Any:
        whole, shift = parts(old if vy.is_finite(old) else real(0), least)
        low, high = widened(low, high, whole, shift, width)
        low = max(low, high - KEPT) if is_tagged else low
        # The last carry of a pass shows whether it had the right sign. If not, there is a second.
        sign, carry, top, below, place = i64(-1), i64(-1), u64(0), u64(0), i32(0)
        while carry != 0:
            # `top` is the highest digit so far, and `below` has the bits that came before it.
            sign, carry, top, below, recent = -sign, i64(0), u64(0), u64(0), u64(0)
            for p in range(low, high + _CARRIES):
                count = count_at(words, at, stride, p)
                part = count & mask
                if whole != 0:
                    part += digit(old, whole, shift - p * width, width)
                carry += sign * part
                bits = u64(carry & mask)
                carry = (carry >> width) + sign * (count >> width)
                if bits != 0:
                    top, below, place = bits, recent, p
                recent = bits << 64 - width | recent >> width | u64(recent & mask != 0)
            if sign < 0:
                break
        up = _GATHERED - 64 + i32(vy.clz(top))
        gathered = top << up | below >> 64 - up | u64(below << up != 0)
        exponent = place * width - up
        # Only the conversion rounds: a subnormal sum is exact.
        half = (exponent + least) >> 1
        scaled = real(gathered) * power_of_two(half, real)
        return real(sign) * scaled * power_of_two(exponent + least - half, real)

    return rounded


def estimating(of: Layout, count_at: Callable[..., Any]) -> Callable[..., Any]:
    """A quicker helper than `rounding`, which gives 0 if it cannot be sure of the same result.

    It adds the digits just below `high` in twice the precision of an f64, and bounds the error.
    """
    real: Any = of.dtype
    width, least = of.width, LEAST_EXPONENT[of.dtype]
    # The bound on an f32 is wider than the rounding to f64 that comes before its own.
    error = 2.0**-49 if of.dtype is DataType.F32 else 2.0**-97

    @func
    def estimate(words: Any, high: i32, old: Any) -> Any:
        exponent = high * width + least
        unit, total, lost, size = power_of_two(exponent, f64), f64(old), f64(0), abs(f64(old))
        for k in tuple(range(1, _ESTIMATED + 1)):
            unit *= 2.0**-width
            term = f64(vy.select(high >= k, count_at(words, 0, 0, max(high - k, 0)), 0)) * unit
            new = total + term
            lost += (total - (new - (new - total))) + (term - (new - total))
            total, size = new, size + abs(term)
        # The lower digits come to less than 2^(SMALL_COUNT + 1) of the next one's units.
        bound = size * error + unit * 2.0 ** (SMALL_COUNT + 2 - width)
        below, above = real(total + (lost - bound)), real(total + (lost + bound))
        return below if below == above and -_PLAIN < exponent < _PLAIN else real(0)

    return estimate


@func
def settle(out: Any, place: u32, old: Any, flags: u32, has_digits: bool, total: Any) -> None:
    """Store an element's new value. If it `has_digits`, `total` is their sum with `old`."""
    real = old.dtype
    if flags & (PLUS_INF | MINUS_INF) != 0:
        above = real(math.inf) if flags & PLUS_INF != 0 else real(0)
        out[place] = old + above - (real(math.inf) if flags & MINUS_INF != 0 else real(0))
    elif has_digits and vy.is_finite(old) and (old != 0 or total != 0):
        out[place] = total
    elif flags != 0 or (has_digits and total != 0):
        out[place] = old + (real(0) if flags & PLUS_ZERO != 0 else real(-0.0))
