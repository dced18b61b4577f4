"""Puts drafts in order, and makes rows of them.

Lanes take drafts in any order. But each draft learns the first turn and node that need it, and the
drafts become rows in that order, which is the one that a sequential program would give them.
"""

from __future__ import annotations

import vyre_core as vy
from vyre_algorithms.egraph.hash_cons import (
    CHILDREN,
    CLASS,
    KEPT,
    TAKEN,
    TAKEN_BEFORE,
    Drafts,
)
from vyre_algorithms.egraph.image import Rows
from vyre_algorithms.egraph.passes import NONE, kernel
from vyre_algorithms.egraph.rule_tables import (
    ARITY,
    IS_UNEXTRACTABLE,
    OP,
)
from vyre_algorithms.primitives.bitset import insert


@kernel
def mark_needs(
    needs: vy.Read[vy.u32], tallies: vy.Read[vy.u32], needed: vy.ReadWrite[vy.u32]
) -> None:
    """Put the first needs of the wave's drafts in a bitset. A draft that lost a race has none."""
    draft = vy.index()
    if draft >= tallies[TAKEN_BEFORE] and needs[draft] != NONE:
        insert(needed, needs[draft])


@kernel
def count_needs(needed: vy.Read[vy.u32], counts: vy.Write[vy.u32]) -> None:
    """Count the needs in each word, for a scan to make ranks of."""
    word = vy.index()
    counts[word] = vy.popcount(needed[word])


@kernel
def rank_drafts(
    needs: vy.Read[vy.u32],
    tallies: vy.Read[vy.u32],
    needed: vy.Read[vy.u32],
    ranks: vy.Read[vy.u32],
    order: vy.Write[vy.u32],
) -> None:
    """List the wave's drafts after those of earlier waves, by their first needs."""
    draft = vy.index()
    if draft >= tallies[TAKEN_BEFORE] and needs[draft] != NONE:
        word, bit = needs[draft] // 32, needs[draft] % 32
        earlier = vy.popcount(needed[word] & ((vy.u32(1) << bit) - 1))
        order[tallies[KEPT] + ranks[word] + earlier] = draft


@kernel
def end_wave(ranks: vy.Read[vy.u32], tallies: vy.ReadWrite[vy.u32]) -> None:
    """Count the wave's drafts in. The bitset's last word is empty, so its rank is the total."""
    tallies[KEPT] += ranks[len(ranks) - 1]
    tallies[TAKEN_BEFORE] = tallies[TAKEN]


@kernel
def measure_drafts(
    order: vy.Read[vy.u32],
    records: vy.Read[vy.u32],
    drafts: Drafts,
    symbols: vy.Read2[vy.u32],
    places: vy.Write[vy.u32],
    count: vy.Read[vy.u32],
    first: vy.u32,
) -> None:
    """Write each draft's arity, for a scan to make its children's places of."""
    k = first + vy.index()
    if k < count[0]:
        places[k] = symbols[records[drafts.record(order[k])], ARITY]


@kernel
def write_rows(
    order: vy.Read[vy.u32],
    records: vy.Read[vy.u32],
    drafts: Drafts,
    symbols: vy.Read2[vy.u32],
    symbol_costs: vy.Read[vy.f64],
    places: vy.Read[vy.u32],
    counts: vy.Read[vy.u32],
    rows: Rows,
    children: vy.Write[vy.u32],
    owners: vy.Write[vy.u32],
    count: vy.Read[vy.u32],
    first: vy.u32,
) -> None:
    """Append the drafts to the image, in their order."""
    k = first + vy.index()
    if k >= count[0]:
        return
    record, row, start = drafts.record(order[k]), counts[0] + k, counts[1] + places[k]
    symbol = records[record]
    rows.classes[row], rows.ops[row] = records[record + CLASS], symbols[symbol, OP]
    rows.child_offsets[row], rows.child_counts[row] = start, symbols[symbol, ARITY]
    rows.costs[row], rows.subsumed[row] = symbol_costs[symbol], symbols[symbol, IS_UNEXTRACTABLE]
    rows.origins[row], rows.is_new[row] = NONE, 1
    for j in range(symbols[symbol, ARITY]):
        children[start + j], owners[start + j] = records[record + CHILDREN + j], row


@kernel
def count_rows(places: vy.Read[vy.u32], kept: vy.u32, counts: vy.ReadWrite[vy.u32]) -> None:
    """Count the appended rows and their children in."""
    counts[0] += kept
    counts[1] += places[kept]
