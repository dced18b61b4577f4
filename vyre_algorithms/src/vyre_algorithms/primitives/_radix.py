"""The kernels of one pass of a radix sort, which orders keys by one byte.

Keys and values arrive as unsigned words, so that their bits are moved unchanged.
"""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import vyre_core as vy
from vyre_algorithms.primitives._teams import (
    TEAMS,
    WORKGROUP,
    exchanges,
    team_id,
    team_lane,
    team_match,
    team_shuffle,
)
from vyre_algorithms.primitives._tiles import DEPTH, place, team_scan, teams_before, tile_kernel

DIGITS = WORKGROUP  # A byte has 256 values, so lane d can keep the books of digit d.

# A count for each team and digit, a shift for each digit, and what emulated teams need.
_BOOKKEEPING_BYTES = 4 * (TEAMS * DIGITS + DIGITS + 4 * WORKGROUP + TEAMS)


def depth_within(workgroup_bytes: int, element_bytes: int) -> int:
    """The most rows, as a power of two, with which a tile fits in workgroup memory."""
    depth = DEPTH
    while depth > 1 and _BOOKKEEPING_BYTES + depth * WORKGROUP * element_bytes > workgroup_bytes:
        depth //= 2
    return depth


@cache
def digit_function(dtype: vy.DataType) -> Any:
    """A function that gives a byte of a key, recoded so that unsigned order is NumPy's order."""
    word: Any = dtype.unsigned
    is_float, is_signed = dtype.is_float, dtype.is_signed
    sign, last = 1 << (dtype.bits - 1), word.bounds[1]
    infinity = dtype.to_bits(math.inf) if is_float else 0

    @vy.func
    def digit_of(key: word, shift: vy.u32) -> vy.u32:
        if is_float:
            magnitude = key & (sign - 1)
            key = vy.select(key >= sign, sign - magnitude, sign + magnitude)  # -0.0 meets 0.0.
            key = vy.select(magnitude > infinity, last, key)  # Every NaN goes last.
        elif is_signed:
            key ^= sign
        return vy.u32(key >> shift) % DIGITS

    return digit_of


@cache
def _key_loader(dtype: vy.DataType, depth: int) -> Any:
    """A function that fills a lane's column. Padding sorts last, so it stays past the end."""
    word: Any = dtype.unsigned
    greatest = word.bounds[1] if dtype is word else word.bounds[1] >> 1

    @vy.func
    def load_keys(column: vy.Write[word], keys: vy.Read[word]) -> None:
        for row in tuple(range(depth)):
            i = place(row, depth)
            column[row] = keys[i] if i < len(keys) else greatest

    return load_keys


@cache
def count_kernel(dtype: vy.DataType, depth: int) -> vy.Kernel:
    """Counts each digit in each tile, into a table with a row for each digit."""
    word: Any = dtype.unsigned
    digit_of, load_keys = digit_function(dtype), _key_loader(dtype, depth)

    @tile_kernel
    def count_digits(keys: vy.Read[word], table: vy.Write[vy.u32], shift: vy.u32) -> None:
        column, counts = vy.local(word, depth), vy.shared(vy.u32, DIGITS)
        load_keys(column, keys)
        for row in tuple(range(depth)):
            vy.atomic_add(counts, digit_of(column[row], shift), 1)
        vy.barrier()
        digit = vy.local_id_x()
        table[digit * vy.num_workgroups_x() + vy.workgroup_id_x()] = counts[digit]

    return count_digits


@cache
def _ranker(native: bool) -> tuple[Any, Any]:
    """The two functions that find where each key goes within its tile."""
    match, shuffle = team_match(native), team_shuffle(vy.u32, native)
    scan_team, before_team = team_scan(vy.u32, "add", native), teams_before(vy.u32, "add")

    @vy.func
    def rank_in_team(counts: vy.ReadWrite[vy.u32], digit: vy.u32) -> vy.u32:
        """Count a row's keys, and give the number of the team's earlier keys with this digit."""
        peers = match(digit)
        leader = vy.ctz(peers)
        above: vy.u32 = 0
        if team_lane() == leader:
            above = vy.atomic_add(counts, team_id() * DIGITS + digit, vy.popcount(peers))
        vy.barrier()  # Stability needs the rows to be counted in order.
        rank: vy.u32 = shuffle(above, leader) + vy.popcount(peers & ((1 << team_lane()) - 1))
        return rank

    @vy.func
    def counts_to_slots(counts: vy.ReadWrite[vy.u32], digit: vy.u32) -> vy.u32:
        """Replace each team's count of a digit by its first slot, and give the digit's first."""
        total: vy.u32 = 0
        for team in tuple(range(TEAMS)):
            total += counts[team * DIGITS + digit]
        through, ours = scan_team(total)
        first: vy.u32 = before_team(through - total, ours)
        slot = first
        for team in tuple(range(TEAMS)):
            count = counts[team * DIGITS + digit]
            counts[team * DIGITS + digit] = slot
            slot += count
        return first

    return rank_in_team, counts_to_slots


@cache
def scatter_kernel(dtype: vy.DataType, value: Any, depth: int, native: bool) -> vy.Kernel:
    """Moves keys, and values unless `value` is None, to where the scanned table says.

    A tile is first sorted in workgroup memory, so that neighbouring lanes write neighbours.
    """
    word: Any = dtype.unsigned
    has_values = value is not None
    cargo: Any = value if has_values else word
    rows, tile_size = exchanges(depth, native), depth * WORKGROUP
    digit_of, load_keys = digit_function(dtype), _key_loader(dtype, depth)
    rank_in_team, counts_to_slots = _ranker(native)

    @tile_kernel
    def scatter_digits(
        keys: vy.Read[word],
        values: vy.Read[cargo],
        out: vy.Write[word],
        out_values: vy.Write[cargo],
        table: vy.Read[vy.u32],
        shift: vy.u32,
    ) -> None:
        tile, me = vy.workgroup_id_x(), vy.local_id_x()
        column, slots = vy.local(word, depth), vy.local(vy.u32, depth)
        load_keys(column, keys)
        destination = table[me * vy.num_workgroups_x() + tile]

        counts, offsets = vy.shared(vy.u32, TEAMS * DIGITS), vy.shared(vy.u32, DIGITS)
        for row in rows:
            slots[row] = rank_in_team(counts, digit_of(column[row], shift))
        offsets[me] = destination - counts_to_slots(counts, me)
        vy.barrier()

        # Every slot is below the tile's size. The remainders show that, so no check is kept.
        sorted_keys = vy.shared(word, tile_size)
        for row in rows:
            slots[row] += counts[team_id() * DIGITS + digit_of(column[row], shift)]
            sorted_keys[slots[row] % tile_size] = column[row]
        if has_values:
            sorted_values = vy.shared(cargo, tile_size)
            for row in rows:
                i = place(row, depth)
                sorted_values[slots[row] % tile_size] = values[i] if i < len(values) else 0
        vy.barrier()

        for row in rows:
            slot = row * WORKGROUP + me
            key = sorted_keys[slot]
            i = offsets[digit_of(key, shift)] + slot
            if i < len(out):
                out[i] = key
                if has_values:
                    out_values[i] = sorted_values[slot]

    return scatter_digits
