"""Adds terms to an accumulator, with atomics. Lowering puts this code in place of a sum."""

from __future__ import annotations

from functools import cache
from typing import Any

from vyre_core.ir.program import Program
from vyre_core.ir.types import DataType
from vyre_core.lang import intrinsics as vy
from vyre_core.lang.buffers import ReadWrite
from vyre_core.lang.helpers import func
from vyre_core.lang.scalars import f64, i32, i64, u32, u64
from vyre_core.sums.digits import (
    KEPT,
    LEAST_EXPONENT,
    MINUS_ZERO,
    PLACE_AT,
    TAG_AT,
    Layout,
    compiled,
    digit,
    flags_of,
    parts,
    tag_of,
)
from vyre_core.sums.rounding import power_of_two

# 2^32 over the golden ratio, which spreads evenly spaced places evenly.
GOLDEN = 0x9E3779B1
# Large digits are taken from a float that is this many binades smaller, so that nothing overflows.
_SHRINK = 64
# So few digits below such a one are still far from underflow.
_DIGITS_AT_ONCE = 32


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


@func
def add_carrying(words: ReadWrite[u64], at: u32, stride: u32, count: i64, width: int) -> None:
    """Add to a digit. If its signed word wraps around, the next digit makes up for that."""
    while count != 0:
        old = i64(vy.atomic_add(words, at, u64(count)))
        wraps = (old ^ old + count) & (count ^ old + count) < 0
        count, at = (i64(1) if count > 0 else i64(-1)) << 64 - width if wraps else 0, at + stride


@func
def slot_of(words: ReadWrite[u64], keys: u32, slots: u32, place: u32) -> u32:
    """The accumulator of an element, among a power of two of which half at most are taken."""
    slot, key = vy.mulhi(place * GOLDEN, slots), u64(place) + 1
    found = vy.atomic_compare_exchange(words, keys + slot, 0, key)
    while found != 0 and found != key:
        slot = slot + 1 & slots - 1
        found = vy.atomic_compare_exchange(words, keys + slot, 0, key)
    return slot


@cache
def deposit(of: Layout, term_type: DataType) -> Program:
    """Adds `term` to the accumulator whose words lie `stride` apart from `at` on.

    The header of a total also gets the `place` of its element. If accumulators are hashed, `at` is
    that of the first, and there are `stride` of them.
    """
    term: Any = term_type
    is_total, is_tagged, is_hashed, key = of.is_total, of.is_tagged, of.is_hashed, of.words - 1

    @func
    def first_word(words: ReadWrite[u64], at: u32, stride: u32, place: u32) -> u32:
        return at + slot_of(words, at + key * stride, stride, place) if is_hashed else at

    def add_whole(words: ReadWrite[u64], at: u32, stride: u32, place: u32, x: term) -> None:
        vy.atomic_add(words, first_word(words, at, stride, place), u64(x))

    if not of.dtype.is_float:
        return compiled(add_whole)
    width, least, carries = of.width, LEAST_EXPONENT[of.dtype], of.carries
    # A loop over a tuple is unrolled. lower/totals.py says why this one must be.
    span = tuple(range(0 if carries else of.span(term_type)))

    def add(words: ReadWrite[u64], at: u32, stride: u32, place: u32, x: term) -> None:
        at = first_word(words, at, stride, place)
        flags = flags_of(x)
        if flags == 0:
            whole, shift = parts(x, least)
            first = i32(u32(shift) // width)
            if carries:
                moved = i64(whole << shift - first * width)
                add_carrying(
                    words, at + u32(1 + first) * stride, stride, -moved if x < 0 else moved, width
                )
            for k in span:
                p = first + k
                count = u64(digit(x, whole, shift - p * width, width))
                if count != 0 and is_tagged:
                    add_tagged(words, at + (1 + u32(p) % KEPT) * stride, p + 1, count)
                elif count != 0:
                    vy.atomic_add(words, at + (1 + u32(p)) * stride, count)
        if is_total:
            flags |= u64(place) << PLACE_AT
        if flags != 0 and flags & ~vy.atomic_load(words, at) != 0:
            vy.atomic_or(words, at, flags)

    return compiled(add)


@func
def size_of(x: f64) -> u32:
    """The upper half of a float's magnitude. It is 0 only for 0."""
    bits = vy.bitcast(x, u64)
    return u32(bits >> 32) & 0x7FFFFFFF | u32(u32(bits) != 0)


@func
def taken(x: f64, rounder: f64, down: f64, up: f64) -> tuple[i32, f64]:
    """The multiples of a digit's unit that are nearest to x, and what is left of x.

    The last bit of `rounder` is that unit times `down`, of which `up` is the inverse.
    """
    rounded = vy.fma(x, down, rounder)
    return i32(u32(vy.bitcast(rounded, u64))), vy.fma(rounder - rounded, up, x)


@cache
def send(of: Layout, subgroup: int) -> Program:
    """Adds to the total at `at` what the lanes of a subgroup have kept of it.

    The lanes add up their digits, from the highest down, and each sends another one, so that memory
    sees one access. Only the launch's first lane notes the `place`.
    """
    width, digits, least = of.width, of.digits, LEAST_EXPONENT[of.dtype]
    at_once = min(subgroup, _DIGITS_AT_ONCE)
    has_two, kinds = of.dtype is DataType.F64, MINUS_ZERO.bit_length()

    @func
    def greatest(upper: f64, lower: f64) -> u32:
        size = max(size_of(upper), size_of(lower)) if has_two else size_of(upper)
        return vy.subgroup_max(size) if subgroup > 1 else size

    @func
    def anywhere(holds: bool) -> bool:
        return vy.subgroup_ballot(holds) != 0 if subgroup > 1 else holds

    @func
    def added_up(a: i32, b: i32) -> i64:
        if subgroup == 1:
            return i64(a) + i64(b)
        highs = vy.subgroup_add((a >> 16) + (b >> 16))
        return (i64(highs) << 16) + i64(vy.subgroup_add((a & 0xFFFF) + (b & 0xFFFF)))

    def add(words: ReadWrite[u64], at: u32, place: u32, zeros: u32, upper: f64, lower: f64) -> None:
        lane, flags = i32(vy.subgroup_lane() if subgroup > 1 else 0), u64(0)
        if anywhere(zeros != 0 or not vy.is_finite(upper)):
            own_flags = zeros if vy.is_finite(upper) else zeros | u32(flags_of(upper))
            upper = upper if vy.is_finite(upper) else 0.0
            for kind in range(kinds):
                flags |= u64(anywhere(own_flags >> kind & 1 != 0)) << kind
        size, top = greatest(upper, lower), i32(digits + at_once)
        while size != 0:
            # No lane has more than half of what this digit can hold.
            top = min(i32(u32(i32(size >> 20) - 1022 - least) // width), top - at_once)
            shrink = i32(_SHRINK if has_two and top * width + least > 0 else 0)
            down, up = power_of_two(-shrink, f64), power_of_two(shrink, f64)
            rounder, own = 1.5 * power_of_two(top * width + least + 52 - shrink, f64), i64(0)
            for k in range(at_once):
                a, upper = taken(upper, rounder, down, up)
                b = i32(0)
                if has_two:
                    b, lower = taken(lower, rounder, down, up)
                count = added_up(a, b)
                own = count if k == lane else own
                if not anywhere(upper != 0 or (has_two and lower != 0)):
                    break
                rounder *= 2.0**-width
            if own != 0:
                vy.atomic_add(words, at + 1 + u32(top - lane), u64(own))
            size = greatest(upper, lower)
        if vy.gid_x() | vy.gid_y() | vy.gid_z() == 0:
            flags |= u64(place) << PLACE_AT
        if flags != 0 and lane == 0:
            vy.atomic_or(words, at, flags)

    return compiled(add, subgroup)
