"""Keeps one row from each set of equal rows, and closes the gaps that the others leave.

The cheapest stays, and the first if they cost the same. A subsumed row stays only if all are
subsumed, so no class loses a term. A row that has just been added never displaces another.
"""

from __future__ import annotations

import vyre_core as vy
from vyre_algorithms._memory import Memory
from vyre_algorithms._union_find import find
from vyre_algorithms.egraph.costs import NO_RANK, lower, rank_of
from vyre_algorithms.egraph.image import Image, Rows
from vyre_algorithms.egraph.passes import NONE, Passes, kernel
from vyre_algorithms.primitives import scan_steps


@kernel
def bid(
    costs: vy.Read[vy.f64],
    subsumed: vy.Read[vy.u32],
    twins: vy.ReadWrite[vy.u32],
    bids: vy.ReadWrite[vy.u64],
    first_added: vy.u32,
    count: vy.Read[vy.u32],
    first: vy.u32,
) -> None:
    """Find each set's least cost among its usable rows, and after it that of the subsumed."""
    row = first + vy.index()
    if row >= count[0]:
        return
    leader = find(twins, row)
    if row < first_added or row == leader:
        lower(bids, 2 * leader + subsumed[row], rank_of(costs[row]))


@kernel
def award(
    costs: vy.Read[vy.f64],
    subsumed: vy.Read[vy.u32],
    twins: vy.ReadWrite[vy.u32],
    bids: vy.Read[vy.u64],
    keepers: vy.ReadWrite[vy.u32],
    count: vy.Read[vy.u32],
    first: vy.u32,
) -> None:
    """Find the row that each set keeps."""
    row = first + vy.index()
    if row >= count[0]:
        return
    leader = find(twins, row)
    may_stay = subsumed[row] == 0 or bids[2 * leader] == NO_RANK
    if may_stay and rank_of(costs[row]) == bids[2 * leader + subsumed[row]]:
        lower(keepers, leader, row)


@kernel
def measure(
    child_counts: vy.Read[vy.u32],
    twins: vy.ReadWrite[vy.u32],
    keepers: vy.Read[vy.u32],
    places: vy.Write[vy.u32],
    child_places: vy.Write[vy.u32],
    count: vy.Read[vy.u32],
    first: vy.u32,
) -> None:
    """Write the rows and the children that each row will take up, for scans to make places of."""
    row = first + vy.index()
    if row < count[0]:
        stays = vy.u32(keepers[find(twins, row)] == row)
        places[row] = stays
        child_places[row] = stays * child_counts[row]


@kernel
def move_rows(
    places: vy.Read[vy.u32],
    child_places: vy.Read[vy.u32],
    old: Rows,
    new: Rows,
    count: vy.Read[vy.u32],
    first: vy.u32,
) -> None:
    """Move each row that stays to its place."""
    row = first + vy.index()
    if row < count[0] and places[row] != places[row + 1]:
        place = places[row]
        new.classes[place], new.ops[place] = old.classes[row], old.ops[row]
        new.child_offsets[place], new.child_counts[place] = child_places[row], old.child_counts[row]
        new.costs[place], new.subsumed[place] = old.costs[row], old.subsumed[row]
        new.origins[place], new.is_new[place] = old.origins[row], old.is_new[row]


@kernel
def move_children(
    places: vy.Read[vy.u32],
    child_places: vy.Read[vy.u32],
    child_offsets: vy.Read[vy.u32],
    children: vy.Read[vy.u32],
    owners: vy.Read[vy.u32],
    new_children: vy.Write[vy.u32],
    new_owners: vy.Write[vy.u32],
    count: vy.Read[vy.u32],
    first: vy.u32,
) -> None:
    """Move each child of a row that stays to its place."""
    edge = first + vy.index()
    if edge >= count[0]:
        return
    row = owners[edge]
    if places[row] != places[row + 1]:
        place = child_places[row] + edge - child_offsets[row]
        new_children[place] = children[edge]
        new_owners[place] = places[row]


@kernel
def recount(
    places: vy.Read[vy.u32], child_places: vy.Read[vy.u32], counts: vy.ReadWrite[vy.u32]
) -> None:
    """Count the rows and the children that stay: their places end where the old rows do."""
    rows = counts[0]
    counts[0] = places[rows]
    counts[1] = child_places[rows]


def drop_steps(
    passes: Passes,
    twins: vy.Array,
    bids: vy.Array,
    spare: Image,
    first_added: vy.Array | int,
    memory: Memory,
) -> list[vy.Step]:
    """Steps that drop rows, and leave NONE as the class of those no longer in use.

    The rows move by way of `spare`. `bids` is scratch, of two u64 a row. The groups go stale.
    """
    image, rows = passes.image, len(twins)
    keepers = memory.zeros(rows, vy.u32)
    places, child_places = memory.zeros(rows + 1, vy.u32), memory.zeros(rows + 1, vy.u32)
    steps = [
        vy.fill(bids, NO_RANK),
        vy.fill(keepers, NONE),
        *passes.rows(bid, image.costs, image.subsumed, twins, bids, first_added),
        *passes.rows(award, image.costs, image.subsumed, twins, bids, keepers),
        *passes.rows(measure, image.child_counts, twins, keepers, places, child_places),
        *scan_steps(places, places, exclusive=True),
        *scan_steps(child_places, child_places, exclusive=True),
        vy.fill(spare.classes, NONE),
    ]
    edges = image.child_offsets, image.children, image.owners
    return [
        *steps,
        *passes.rows(move_rows, places, child_places, image.rows, spare.rows),
        *passes.edges(move_children, places, child_places, *edges, spare.children, spare.owners),
        vy.copy(image.counts, spare.counts),
        recount.step(places, child_places, spare.counts, shape=1),
        vy.copy(spare.words, image.words),
    ]
