"""The launches that follow one with sums: they add accumulators to elements, and clear them."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

from vyre_core.ir.program import Program
from vyre_core.ir.types import DataType
from vyre_core.lang import intrinsics as vy
from vyre_core.lang.buffers import ReadWrite
from vyre_core.lang.helpers import func
from vyre_core.lang.scalars import f32, f64, i32, i64, u32, u64
from vyre_core.sums.digits import (
    DIGITS_A_BIT,
    KEPT,
    LEAST_EXPONENT,
    MINUS_INF,
    PLACE_AT,
    PLUS_INF,
    PLUS_ZERO,
    TAG_AT,
    USED_AT,
    Layout,
    compiled,
    digit,
    parts,
    tag_of,
)

# The digits above the highest into which 2^32 terms can carry.
_CARRIES = 2
# A sum is gathered in so many bits, of which the last is set if any lower one is.
_GATHERED = 62


@cache
def fold(of: Layout) -> Program:
    """Adds up several `copies` of some accumulators in the first. It has a lane for each word."""
    is_tagged, has_flags = of.is_tagged, of.dtype.is_float

    def fold_sums(words: ReadWrite[u64], start: u32, cells: u32, copies: u32) -> None:
        at = start + u32(vy.gid_x())
        is_header, total = has_flags and at - start < cells, words[at]
        for copy in range(1, copies):
            word = words[at + copy * u32(vy.lanes_x())]
            if word != 0:
                words[at + copy * u32(vy.lanes_x())] = 0
            if is_header:
                total |= word
            elif not is_tagged:
                total += word
            elif tag_of(word) == tag_of(total):
                total += word - (u64(tag_of(word)) << TAG_AT)
            elif tag_of(word) > tag_of(total):
                total = word
        words[at] = total

    return compiled(fold_sums)


@cache
def finish(of: Layout) -> Program:
    """It has a lane for each of the `cells`, whose words lie that far apart from `start` on."""
    return _rounding(of) if of.dtype.is_float else _wrapping(of.dtype)


def _wrapping(dtype: DataType) -> Program:
    narrow: Any = dtype

    def finish_sums(out: ReadWrite[narrow], words: ReadWrite[u64], start: u32, cells: u32) -> None:
        cell = u32(vy.gid_x())
        out[cell] = out[cell] + narrow(words[start + cell])
        words[start + cell] = 0

    return compiled(finish_sums)


@func
def power_of_two(exponent: i32, real: Any) -> Any:
    """For an exponent whose power is a normal number."""
    if real == f32:
        return vy.bitcast(u32(exponent + 127) << 23, f32)
    return vy.bitcast(u64(exponent + 1023) << 52, f64)


def _rounding(of: Layout) -> Program:
    real: Any = of.dtype
    width, digits, span, least = of.width, of.digits, of.span(of.dtype), LEAST_EXPONENT[of.dtype]
    is_total, is_tagged, mask = of.is_total, of.is_tagged, (1 << of.width) - 1

    @func
    def in_use(words: ReadWrite[u64], at: u32, cells: u32, whole: u64, shift: i32) -> Any:
        """The lowest digit that counts, and the one above the highest, or 0 if there is no term.

        The element's own value is `whole << shift`.
        """
        own = i32(u32(shift + 63 - i32(vy.clz(whole))) // width) + 1 if whole != 0 else i32(0)
        if is_total:
            used = u32(words[at]) >> USED_AT
            low, high = i32(vy.ctz(used)) * DIGITS_A_BIT, (32 - i32(vy.clz(used))) * DIGITS_A_BIT
            low = min(low, max(own - span, 0)) if whole != 0 else low
            return low, max(high, own) if used != 0 else i32(0)
        high = i32(0)
        for k in range(digits):
            word = words[at + (1 + u32(k)) * cells]
            high = max(high, tag_of(word) if is_tagged else i32(digits if word != 0 else 0))
        high = max(high, own) if high != 0 else high
        return max(high - digits, 0), high

    @func
    def count_at(words: ReadWrite[u64], at: u32, cells: u32, p: i32) -> i64:
        if not is_tagged:
            return i64(words[at + (1 + u32(p)) * cells] if p < digits else 0)
        word = words[at + (1 + u32(p) % KEPT) * cells]
        return i64(word - (u64(p + 1) << TAG_AT) if tag_of(word) == p + 1 else 0)

    @func
    def rounded(words: ReadWrite[u64], at: u32, cells: u32, old: Any) -> Any:
        """The sum with `old`, and whether it has any term with digits."""
        whole, shift = parts(old, least)
        low, high = in_use(words, at, cells, whole, shift)
        # The first pass finds the sign, from the last carry. A negative sum needs a second.
        sign, gathered, exponent = i64(1), u64(0), i32(0)
        for _ in range(2):
            carry, gathered, exponent = i64(0), u64(0), low * width
            for k in range(digits + DIGITS_A_BIT + _CARRIES):
                p = low + k
                if p >= high + _CARRIES or high == 0:
                    break
                count = sign * count_at(words, at, cells, p)
                carry += (count & mask) + sign * digit(old, whole, shift - p * width, width)
                bits = u64(carry & mask)
                carry = (carry >> width) + (count >> width)
                if bits != 0:
                    down = max(p * width + 64 - i32(vy.clz(bits)) - _GATHERED - exponent, 0)
                    kept = gathered >> min(down, 63)
                    exponent += down
                    gathered = kept | u64(kept << min(down, 63) != gathered)
                    gathered |= bits << p * width - exponent
            if carry == 0:
                break
            sign = -1
        for k in range(digits):
            if (not is_total or low <= k < high) and words[at + (1 + u32(k)) * cells] != 0:
                words[at + (1 + u32(k)) * cells] = 0
        # Only the conversion rounds: a subnormal sum is exact.
        half = (exponent + least) >> 1
        scaled = real(gathered) * power_of_two(half, real)
        return real(sign) * scaled * power_of_two(exponent + least - half, real), high != 0

    def finish_sums(out: ReadWrite[real], words: ReadWrite[u64], start: u32, cells: u32) -> None:
        at = start + u32(vy.gid_x())
        header = words[at]
        place = u32(header >> PLACE_AT) if is_total else at - start
        old, flags = out[place], header & (1 << USED_AT) - 1
        total, has_digits = rounded(words, at, cells, old if vy.is_finite(old) else real(0))
        if header != 0:
            words[at] = 0
        if flags & (PLUS_INF | MINUS_INF) != 0:
            above = real(math.inf) if flags & PLUS_INF != 0 else real(0)
            out[place] = old + above - (real(math.inf) if flags & MINUS_INF != 0 else real(0))
        elif has_digits and vy.is_finite(old) and (old != 0 or total != 0):
            out[place] = total
        elif flags != 0 or total != 0:
            out[place] = old + (real(0) if flags & PLUS_ZERO != 0 else real(-0.0))

    return compiled(finish_sums)
