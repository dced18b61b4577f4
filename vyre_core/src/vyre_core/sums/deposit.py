"""Adds one term to an accumulator, with atomics. Lowering puts this code in place of a sum."""

from __future__ import annotations

from functools import cache
from typing import Any

from vyre_core.ir.program import Program
from vyre_core.ir.types import DataType
from vyre_core.lang import intrinsics as vy
from vyre_core.lang.buffers import ReadWrite
from vyre_core.lang.helpers import func
from vyre_core.lang.scalars import i32, u32, u64
from vyre_core.sums.digits import (
    DIGITS_A_BIT,
    KEPT,
    LEAST_EXPONENT,
    PLACE_AT,
    TAG_AT,
    USED_AT,
    Layout,
    compiled,
    digit,
    flags_of,
    parts,
    tag_of,
)


@func
def add_tagged(words: ReadWrite[u64], at: u32, tag: i32, count: u64) -> None:
    """Add to a digit, in place of any lower one in its word, unless a higher one is there."""
    seen, empty = vy.atomic_load(words, at), u64(tag) << TAG_AT
    while tag_of(seen) < tag:
        found = vy.atomic_compare_exchange(words, at, seen, empty)
        seen = empty if found == seen else found
    expected = tag
    # If a higher digit has come meanwhile, the addition has gone to that, and is taken back.
    while tag_of(seen) == tag:
        hit = tag_of(vy.atomic_add(words, at, count))
        if hit == expected:
            break
        expected, count = hit, -count


@cache
def deposit(of: Layout, term_type: DataType) -> Program:
    """Adds `term` to the accumulator whose words lie `stride` apart from `at` on.

    A total notes the `place` of its element.
    """
    term: Any = term_type
    width, span, least = of.width, of.span(term_type), LEAST_EXPONENT[of.dtype]
    is_total, is_tagged = of.is_total, of.is_tagged

    def add(words: ReadWrite[u64], at: u32, stride: u32, place: u32, x: term) -> None:
        flags = flags_of(x)
        if flags == 0:
            whole, shift = parts(x, least)
            first = i32(u32(shift) // width)
            for k in range(span):
                p = first + k
                count = u64(digit(x, whole, shift - p * width, width))
                if count != 0 and is_tagged:
                    add_tagged(words, at + (1 + u32(p) % KEPT) * stride, p + 1, count)
                elif count != 0:
                    vy.atomic_add(words, at + (1 + u32(p)) * stride, count)
                    if is_total:
                        flags |= u64(1) << USED_AT + u32(p) // DIGITS_A_BIT
        if is_total:
            flags |= u64(place) << PLACE_AT
        if flags != 0 and flags & ~vy.atomic_load(words, at) != 0:
            vy.atomic_or(words, at, flags)

    return compiled(add)
