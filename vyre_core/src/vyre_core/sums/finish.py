"""The launches that follow one with sums: they add accumulators to elements, and clear them."""

from __future__ import annotations

from functools import cache
from typing import Any

from vyre_core.ir.program import Program
from vyre_core.lang import intrinsics as vy
from vyre_core.lang.buffers import ReadWrite
from vyre_core.lang.helpers import func
from vyre_core.lang.scalars import i32, i64, u32, u64
from vyre_core.sums.digits import KEPT, PLACE_AT, TAG_AT, Layout, compiled, tag_of
from vyre_core.sums.rounding import SMALL_COUNT, estimating, rounding, settle

# So many copies of a word are loaded together, so that their waits overlap.
_LOADS_AT_ONCE = 8
_FEW_ROWS = 4


@cache
def fold(of: Layout) -> Program:
    """Adds up the `copies` of a scatter's accumulators in the first. A lane takes a word."""
    is_tagged, has_flags = of.is_tagged, of.dtype.is_float

    def fold_sums(words: ReadWrite[u64], start: u32, cells: u32, copies: u32) -> None:
        at, apart = start + vy.gid_x(), vy.lanes_x()
        is_header, total, any_bits = has_flags and at - start < cells, words[at], u64(0)
        # With no store between them, the loads do not wait for each other.
        for copy in range(1, copies):
            word = words[at + copy * apart]
            any_bits |= word
            if is_header:
                total |= word
            elif not is_tagged:
                total += word
            elif tag_of(word) == tag_of(total):
                total += word - (u64(tag_of(word)) << TAG_AT)
            elif tag_of(word) > tag_of(total):
                total = word
        if any_bits != 0:
            words[at] = total
            for copy in range(1, copies):
                words[at + copy * apart] = 0

    return compiled(fold_sums)


@cache
def finish_scatter(of: Layout) -> Program:
    """It has a lane for each of the `cells`, whose words lie that far apart from `start` on."""
    return _rounding_cells(of) if of.dtype.is_float else _wrapping_cells(of)


def _element(of: Layout) -> Any:
    """A helper that takes the index of a cell's element. For none, it is 2^32 - 1."""
    is_hashed, key = of.is_hashed, of.words - 1

    @func
    def element(words: ReadWrite[u64], start: u32, cells: u32) -> u32:
        if not is_hashed:
            return vy.gid_x()
        found = u32(words[start + key * cells + vy.gid_x()])
        words[start + key * cells + vy.gid_x()] = 0
        return found - 1

    return element


def _wrapping_cells(of: Layout) -> Program:
    narrow: Any = of.dtype
    element = _element(of)

    def finish_sums(out: ReadWrite[narrow], words: ReadWrite[u64], start: u32, cells: u32) -> None:
        at, cell = start + vy.gid_x(), element(words, start, cells)
        out[cell] = out[cell] + narrow(words[at])
        words[at] = 0

    return compiled(finish_sums)


def _rounding_cells(of: Layout) -> Program:
    real: Any = of.dtype
    digits, is_tagged = of.digits, of.is_tagged

    @func
    def count_at(words: ReadWrite[u64], at: u32, cells: u32, p: i32) -> i64:
        if not is_tagged:
            return i64(words[at + (1 + u32(p)) * cells] if p < digits else 0)
        word = words[at + (1 + u32(p) % KEPT) * cells]
        return i64(word - (u64(p + 1) << TAG_AT) if tag_of(word) == p + 1 else 0)

    rounded, element = rounding(of, count_at), _element(of)

    def finish_sums(out: ReadWrite[real], words: ReadWrite[u64], start: u32, cells: u32) -> None:
        cell = element(words, start, cells)
        if cell >= len(out):
            return
        at, used, low, high = start + vy.gid_x(), u32(0), i32(1 << 30), i32(0)
        flags, old = u32(words[at]), out[cell]
        for k in range(digits):
            word = words[at + (1 + u32(k)) * cells]
            if word != 0:
                above = tag_of(word) if is_tagged else i32(k + 1)
                used, low, high = used | u32(1) << k, min(low, above - 1), max(high, above)
        total = rounded(words, at, cells, low, high, old) if used != 0 else old
        settle(out, cell, old, flags, used != 0, total)
        if flags != 0:
            words[at] = 0
        for k in range(digits):
            if used >> k & 1 != 0:
                words[at + (1 + u32(k)) * cells] = 0

    return compiled(finish_sums)


@cache
def finish_total(of: Layout, subgroup: int, copies: int, estimates: bool) -> Program:
    """Its subgroups share out the `cells`, whose copies follow each other from `start` on.

    Each lane adds up the copies of a word or of a few. Then all the lanes round alike. No access to
    `words` falls outside them. One that `estimates` needs f64.
    """
    real: Any = of.dtype
    size, pitch, rows = of.words, of.pitch, -(-of.words // subgroup)
    at_once, is_shared = min(copies, _LOADS_AT_ONCE), subgroup > 1
    # A few rows are kept in registers, which no variable can index.
    picked = tuple(range(rows if rows <= _FEW_ROWS else 0))

    @func
    def from_lane(value: Any, lane: u32) -> Any:
        return vy.subgroup_shuffle(value, lane) if is_shared else value

    @func
    def count_at(held: Any, at: u32, stride: u32, p: i32) -> i64:
        k = u32(p + 1)
        word = u64(0) if len(picked) else held[k // subgroup]
        for row in picked:
            word = held[row] if k // subgroup == row else word
        return i64(from_lane(word, k % subgroup))

    @func
    def word_of(row: i32, lane: u32) -> u32:
        """Lanes past the end take the padding, which is 0."""
        return min(u32(row) * subgroup + lane, size)

    rounded, estimate = rounding(of, count_at), estimating(of, count_at)

    @func
    def finish(out: ReadWrite[real], words: ReadWrite[u64], first: u32, is_alone: bool) -> None:
        lane, held, low, high = vy.gid_x() % subgroup, vy.local(u64, rows), i32(size), i32(0)
        is_used, header, is_large = vy.local(u32, rows), u64(0), False
        # The only element can be loaded before the header has named it.
        old = out[0] if is_alone and lane == 0 else real(0)
        for batch in range(copies // at_once):
            for row in range(rows):
                any_bits = u64(0)
                for copy in range(at_once):
                    word = words[first + word_of(row, lane) + u32(batch * at_once + copy) * pitch]
                    held[row], any_bits = held[row] + word, any_bits | word
                is_used[row] |= u32(any_bits != 0)
                header |= any_bits if row == 0 else 0
        for row in range(rows):
            k = word_of(row, lane)
            if is_used[row] != 0:
                for copy in range(copies):
                    words[first + k + u32(copy) * pitch] = 0
            if k > 0 and held[row] != 0:
                low, high = min(low, i32(k) - 1), i32(k)
                is_large |= held[row] + (1 << SMALL_COUNT) >> SMALL_COUNT + 1 != 0
        if is_shared:
            low, high = vy.subgroup_min(low), vy.subgroup_max(high)
            is_large = vy.subgroup_ballot(is_large) != 0
        header = from_lane(header, 0)
        flags, place = u32(header), u32(header >> PLACE_AT)
        if flags != 0 or high != 0:
            old = from_lane(out[place] if lane == 0 and not is_alone else old, 0)
            new = estimate(held, high, old) if estimates else real(0)
            if new == 0 or is_large:
                new = rounded(held, 0, 0, low, high, old) if high != 0 else old
            if lane == 0:
                settle(out, place, old, flags, high != 0, new)

    def finish_sums(out: ReadWrite[real], words: ReadWrite[u64], start: u32, cells: u32) -> None:
        cell = vy.gid_x() // subgroup
        while cell < cells:
            finish(out, words, start + cell * copies * pitch, cells == 1 and len(out) == 1)
            cell += vy.lanes_x() // subgroup

    return compiled(finish_sums, subgroup)
