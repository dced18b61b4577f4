"""What one workgroup does with its tile of an array.

Each team takes a run of the tile as rows of 32, and each lane keeps one column in a local array.
A row is one coalesced access, and a lane's loads do not depend on each other.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import vyre_core as vy
from vyre_algorithms.primitives._operators import OPERATORS, Op, identity_of
from vyre_algorithms.primitives._teams import (
    TEAM,
    TEAMS,
    WORKGROUP,
    exchanges,
    team_id,
    team_lane,
    team_shuffle,
)

DEPTH = 16  # This fixes the order of float sums, so changing it changes their bits.
ROWS = tuple(range(DEPTH))

tile_kernel = vy.kernel(workgroup=WORKGROUP, index=vy.u32)


def tiles_in(array: vy.Array, depth: int = DEPTH) -> int:
    """How many tiles cover the array. An empty one has one, so that its totals are written."""
    return max(1, -(-len(array) // (depth * WORKGROUP)))


@vy.func
def place(row: vy.u32, depth: vy.u32) -> vy.u32:
    """The index in the array of this lane's element of a row."""
    return (vy.workgroup_id_x() * TEAMS + team_id()) * depth * TEAM + team_lane() + row * TEAM


@vy.func
def load_column(column: Any, array: Any, padding: Any) -> None:
    """Fill `column` with this lane's elements, and with `padding` past the end of the array."""
    for row in ROWS:
        i = place(row, DEPTH)
        column[row] = vy.cast(array[i], column.dtype) if i < len(array) else padding


@cache
def team_scan(dtype: Any, op: Op, native: bool) -> Any:
    """A function that gives the inclusive scan of `value` over the team, and the team's total."""
    combine, shuffle = OPERATORS[op], team_shuffle(dtype, native)
    doublings = exchanges(5, native)

    @vy.func
    def scan_team(value: dtype) -> tuple[dtype, dtype]:
        for doubling in doublings:
            distance: vy.u32 = 1 << doubling
            earlier = shuffle(value, team_lane() - distance)
            value = vy.select(team_lane() >= distance, combine(earlier, value), value)
        return value, shuffle(value, TEAM - 1)

    return scan_team


@cache
def teams_before(dtype: Any, op: Op) -> Any:
    """A function that combines `start` with the `total` of each team ahead of this lane's."""
    combine = OPERATORS[op]

    @vy.func
    def before_team(start: dtype, total: dtype) -> dtype:
        totals = vy.shared(dtype, TEAMS)
        if team_lane() == 0:
            totals[team_id()] = total
        vy.barrier()
        for team in tuple(range(TEAMS - 1)):
            start = vy.select(team < team_id(), combine(start, totals[team]), start)
        return start

    return before_team


@cache
def tile_scan(dtype: Any, op: Op, exclusive: bool, native: bool) -> Any:
    """A function that scans the tile in the lanes' columns, in place, going on from `start`."""
    combine, identity = OPERATORS[op], identity_of(op, dtype)
    shuffle, scan_team = team_shuffle(dtype, native), team_scan(dtype, op, native)
    before_team, rows = teams_before(dtype, op), exchanges(DEPTH, native)

    @vy.func
    def scan_tile(column: vy.ReadWrite[dtype], start: dtype) -> None:
        above = identity
        for row in rows:
            within, row_total = scan_team(column[row])
            if exclusive:
                within = vy.select(team_lane() == 0, identity, shuffle(within, team_lane() - 1))
            column[row] = combine(above, within)
            above = combine(above, row_total)
        before = before_team(start, above)
        for row in ROWS:
            column[row] = combine(before, column[row])

    return scan_tile
