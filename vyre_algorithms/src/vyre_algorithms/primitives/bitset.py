"""Sets of small integers: v is a member if bit v % 32 of u32 word v // 32 is set."""

from __future__ import annotations

from functools import cache
from numbers import Integral
from typing import Any

import vyre_core as vy
from vyre_algorithms.primitives._checks import check_apart, check_array
from vyre_algorithms.primitives._operators import bits_set, one_if_set
from vyre_algorithms.primitives._reduce import reduce_terms
from vyre_algorithms.primitives._scan import tile_starts
from vyre_algorithms.primitives._teams import WORKGROUP, has_native_teams
from vyre_algorithms.primitives._tiles import (
    DEPTH,
    ROWS,
    load_column,
    place,
    tile_kernel,
    tile_scan,
)
from vyre_core.plugin import shown

__all__ = [
    "contains",
    "count",
    "count_steps",
    "insert",
    "members",
    "members_steps",
    "pack",
    "pack_steps",
    "unpack",
    "unpack_steps",
    "words_for",
]

_BITS = 32
_MAX_SIZE = 2**32 - _BITS  # Every member and every count is then a u32.


def words_for(size: int) -> int:
    """The length of a bitset that can hold 0 to `size` - 1."""
    if isinstance(size, bool) or not isinstance(size, Integral) or not 0 <= size <= _MAX_SIZE:
        raise vy.InvalidInput(
            f"A bitset cannot have {shown(size)} bits.",
            f"give an integer from 0 to {_MAX_SIZE:,}.",
        )
    return -(-int(size) // _BITS)


@vy.func
def contains(bits: vy.Read[vy.u32], v: vy.u32) -> vy.bool_:
    """In a kernel, whether v is a member. Nothing past the last word is."""
    return (vy.padded(bits)[v // _BITS] >> (v % _BITS)) & 1 != 0


@vy.func
def insert(bits: vy.ReadWrite[vy.u32], v: vy.u32) -> vy.bool_:
    """In a kernel, add v atomically. Of all the lanes that add a new member, one gets True."""
    bit = vy.u32(1) << (v % _BITS)
    return v // _BITS < vy.u32(len(bits)) and vy.atomic_or(bits, v // _BITS, bit) & bit == 0


def pack(flags: vy.Array) -> vy.Array:
    """The bitset of the places where `flags`, of any type, is not zero."""
    check_array("flags", flags)
    out: vy.Array = flags.backend.zeros(words_for(len(flags)), vy.u32)
    flags.backend.run(pack_steps(flags, out))
    return out


def pack_steps(flags: vy.Array, out: vy.Array) -> list[vy.Step]:
    """Steps that store `pack(flags)` in `out`."""
    check_array("flags", flags)
    check_array("out", out, beside=flags, dtype=vy.u32, length=words_for(len(flags)))
    check_apart("out", out, flags=flags)
    return [_pack_kernel(flags.dtype).step(flags, out, shape=out.shape)]


def unpack(bits: vy.Array, size: int) -> vy.Array:
    """An array of `size` bools, true at each member."""
    check_array("bits", bits, dtype=vy.u32, length=words_for(size))
    out: vy.Array = bits.backend.zeros(size, vy.bool_)
    bits.backend.run(unpack_steps(bits, out))
    return out


def unpack_steps(bits: vy.Array, out: vy.Array) -> list[vy.Step]:
    """Steps that store `unpack(bits, len(out))` in `out`."""
    _check_bits(bits)
    check_array("out", out, beside=bits, dtype=vy.bool_)
    check_array("bits", bits, length=words_for(len(out)))
    check_apart("out", out, bits=bits)
    return [_unpack_bits.step(bits, out, shape=out.shape)]


def count(bits: vy.Array) -> int:
    """The number of members."""
    _check_bits(bits)
    out = bits.backend.zeros(1, vy.u32)
    return int(bits.backend.run(count_steps(bits, out), read=[out])[0][0])


def count_steps(bits: vy.Array, out: vy.Array) -> list[vy.Step]:
    """Steps that store `count(bits)` in `out`, which is one u32."""
    _check_bits(bits)
    check_array("out", out, beside=bits, dtype=vy.u32, length=1)
    return reduce_terms(bits, out, "add", bits_set)


def members(bits: vy.Array) -> vy.Array:
    """The members in ascending order, as u32."""
    size = count(bits)
    out: vy.Array = bits.backend.zeros(size, vy.u32)
    bits.backend.run(members_steps(bits, out, bits.backend.zeros(1, vy.u32)))
    return out


def members_steps(bits: vy.Array, out: vy.Array, count: vy.Array) -> list[vy.Step]:
    """Steps that store `members(bits)` at the start of `out`, and their number in `count`.

    `count` is one u32. If it comes out above `len(out)`, then `out` holds the first that fit.
    """
    _check_bits(bits)
    check_array("out", out, beside=bits, dtype=vy.u32)
    check_array("count", count, beside=bits, dtype=vy.u32, length=1)
    check_apart("out", out, bits=bits)
    check_apart("count", count, bits=bits, out=out)
    starts, steps = tile_starts(bits, vy.u32, "add", bits_set)
    kernel = _members_kernel(has_native_teams(bits.backend))
    return [*steps, kernel.step(bits, starts, out, count, lanes=len(starts) * WORKGROUP)]


def _check_bits(bits: vy.Array) -> None:
    check_array("bits", bits, dtype=vy.u32)
    words_for(len(bits) * _BITS)


@cache
def _pack_kernel(flag: Any) -> vy.Kernel:
    @vy.kernel(index=vy.u32)
    def pack_bits(flags: vy.Read[flag], bits: vy.Write[vy.u32]) -> None:
        k = vy.index()
        word: vy.u32 = 0
        for bit in range(_BITS):
            word |= one_if_set(vy.padded(flags)[k * _BITS + bit]) << bit
        bits[k] = word

    return pack_bits


@vy.kernel(index=vy.u32)
def _unpack_bits(bits: vy.Read[vy.u32], flags: vy.Write[vy.bool_]) -> None:
    v = vy.index()
    flags[v] = contains(bits, v)


@cache
def _members_kernel(native: bool) -> vy.Kernel:
    scan_tile = tile_scan(vy.u32, "add", False, native)

    @tile_kernel
    def list_members(
        bits: vy.Read[vy.u32],
        starts: vy.Read[vy.u32],
        out: vy.Write[vy.u32],
        count: vy.Write[vy.u32],
    ) -> None:
        words, ends = vy.local(vy.u32, DEPTH), vy.local(vy.u32, DEPTH)
        load_column(words, bits, 0)
        for row in ROWS:
            ends[row] = bits_set(words[row])
        scan_tile(ends, starts[vy.workgroup_id_x()])
        for row in ROWS:
            word = words[row]
            for slot in range(ends[row] - bits_set(word), min(ends[row], len(out))):
                out[slot] = place(row, DEPTH) * _BITS + vy.ctz(word)
                word &= word - 1
        if vy.gid_x() == vy.lanes_x() - 1:
            count[0] = ends[DEPTH - 1]

    return list_members
