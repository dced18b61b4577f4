"""Adds terms to an accumulator that only one thread uses, and so without atomics.

Every term goes to the same number of digits, even if some are 0. A CPU could not predict which.
"""

from __future__ import annotations

import math
from functools import cache
from typing import Any

from vyre_core.ir.program import Program
from vyre_core.lang import intrinsics as vy
from vyre_core.lang.buffers import ReadWrite
from vyre_core.lang.helpers import func
from vyre_core.lang.scalars import i32, i64, u32, u64
from vyre_core.sums.digits import (
    KEPT,
    PRECISION,
    TAG_AT,
    Layout,
    compiled,
    flags_of,
    tag_of,
)


@cache
def private_deposit(of: Layout) -> Program:
    """As `deposit`, for a scatter whose accumulators are not hashed."""
    term: Any = of.dtype

    def add_whole(words: ReadWrite[u64], at: u32, stride: u32, place: u32, x: term) -> None:
        words[at] = words[at] + u64(x)

    if not of.dtype.is_float:
        return compiled(add_whole)
    add_digits = _four_tagged_digits(of) if of.is_tagged else _two_digits(of)
    word, sign_at, stored = term.unsigned, term.bits - 1, PRECISION[of.dtype] - 1
    infinity = term.to_bits(math.inf)

    def add(words: ReadWrite[u64], at: u32, stride: u32, place: u32, x: term) -> None:
        bits = vy.bitcast(x, word)
        size = bits & (1 << sign_at) - 1
        if size - 1 < infinity - 1:  # It is finite, and is not 0.
            shift, sign = max(size >> stored, 1) - 1, -i64(bits >> sign_at) | 1
            add_digits(words, at + stride, stride, u64(size - (shift << stored)), u32(shift), sign)
        else:
            words[at] = words[at] | flags_of(x)

    return compiled(add)


def _two_digits(of: Layout) -> Any:
    width, mask, last = of.width, (1 << of.width) - 1, of.digits - 1

    @func
    def add(words: ReadWrite[u64], at: u32, stride: u32, whole: u64, shift: u32, sign: i64) -> None:
        p = min(shift // width, last - 1)
        count, low = sign * i64(whole << shift - p * width), at + p * stride
        words[low] = words[low] + u64(count & mask)
        words[low + stride] = words[low + stride] + u64(count >> width)

    return add


def _four_tagged_digits(of: Layout) -> Any:
    """The highest of the four is not 0, or is digit 3. So none displaces a digit that counts."""
    width, mask, highest_bit = of.width, (1 << of.width) - 1, PRECISION[of.dtype] - 1

    @func
    def add(words: ReadWrite[u64], at: u32, stride: u32, whole: u64, shift: u32, sign: i64) -> None:
        first = max((shift + highest_bit) // width, 3) - 3
        up = shift - first * width
        low, high = whole << up, whole >> 2 * width - up
        for k in tuple(range(4)):
            count = u64(sign * i64((low if k < 2 else high) >> k % 2 * width & mask))
            own, tag = at + (first + k) % KEPT * stride, i32(first) + k + 1
            word, found = words[own], tag_of(words[own])
            kept = vy.select(found < tag, u64(tag) << TAG_AT, word)
            words[own] = kept + vy.select(found > tag, 0, count)

    return add
