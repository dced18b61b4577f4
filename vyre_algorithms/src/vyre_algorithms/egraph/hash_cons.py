"""A hash table of nodes, in which any number of lanes look a node up, or else draft it.

Each node has a record of consecutive words: its symbol, its class and its children. So a look-up
reads two cache lines. The drafts' records come after the rows', and their words start as NONE.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import vyre_core as vy
from vyre_algorithms.egraph.congruence import mix
from vyre_algorithms.egraph.passes import NONE, kernel
from vyre_algorithms.egraph.relations import symbol_of
from vyre_algorithms.egraph.rule_tables import (
    ARITY,
    FIRST_CHILD,
    SYMBOL,
    Tables,
)

CLASS, CHILDREN = 1, 2  # a record's words, after its symbol

# The tallies since the last commit: the drafts taken, those that are to be rows, whether any
# classes have merged, and the drafts taken before the present wave.
TAKEN, KEPT, HAS_MERGED, TAKEN_BEFORE = range(4)


class Drafts(NamedTuple):
    """There is `room` for so many. Draft d is in the class `first_class + d`."""

    room: vy.u32
    first_class: vy.u32
    first_record: vy.u32
    width: vy.u32

    @vy.func
    def record(self, draft: vy.u32) -> vy.u32:
        """Where a draft's record starts."""
        return self.first_record + draft * self.width


class HashCons(NamedTuple):
    """The `table`, of so many `slots`, over the `records` of rows and drafts."""

    table: vy.ReadWrite[vy.u32]
    records: vy.ReadWrite[vy.u32]
    tallies: vy.ReadWrite[vy.u32]
    slots: vy.u32
    record_mask: vy.u32
    hash_mask: vy.u32

    @vy.func
    def tag(self, code: vy.u32) -> vy.u32:
        """The low bits of a hash, as the high bits of an entry. The rest are a record's place."""
        return code * (self.record_mask + 1)

    @vy.func
    def word(self, place: vy.u32) -> vy.u32:
        """A word of a record that is in the table. It was stored first, but may show later."""
        while True:
            word = vy.atomic_load(self.records, place)
            if word != NONE:
                return word


@vy.func
def code_of(state: vy.u64, hash_mask: vy.u32) -> vy.u32:
    """A node's hash, from the state that starts as its symbol and has its children mixed in."""
    return vy.u32(mix(state, 0) >> 32) & hash_mask


@kernel
def enter_rows(
    classes: vy.Read[vy.u32],
    ops: vy.Read[vy.u32],
    child_offsets: vy.Read[vy.u32],
    child_counts: vy.Read[vy.u32],
    children: vy.Read[vy.u32],
    symbols: vy.Read2[vy.u32],
    known: HashCons,
    count: vy.Read[vy.u32],
    first: vy.u32,
) -> None:
    """Give each row that a rule can name a record, and enter it in the table. No two are equal."""
    row = first + vy.index()
    if row >= count[0]:
        return
    symbol = symbol_of(symbols, ops[row], child_counts[row])
    if symbol == NONE:
        return
    record, state = CHILDREN * row + child_offsets[row], vy.u64(symbol) << 32
    known.records[record], known.records[record + CLASS] = symbol, classes[row]
    for j in range(child_counts[row]):
        child = children[child_offsets[row] + j]
        known.records[record + CHILDREN + j] = child
        state = mix(state, child)
    code = code_of(state, known.hash_mask)
    slot = vy.mulhi(code, known.slots)
    while vy.atomic_compare_exchange(known.table, slot, NONE, known.tag(code) | record) != NONE:
        slot = slot + 1 if slot + 1 < known.slots else 0


class Operands(NamedTuple):
    """A match's classes, in the `registers` from `base`. A commit may have merged them since."""

    registers: Any
    base: vy.u32
    leaders: Any

    @vy.func
    def at(self, register: vy.u32) -> vy.u32:
        """The class that a register now stands for."""
        return vy.u32(self.leaders[self.registers[self.base + register]])


@vy.func
def hash_node(known: HashCons, tables: Tables, operands: Operands, node: vy.u32) -> vy.u32:
    """The hash of a right side's node."""
    symbol, first = tables.nodes[node, SYMBOL], tables.nodes[node, FIRST_CHILD]
    state = vy.u64(symbol) << 32
    for j in range(tables.symbols[symbol, ARITY]):
        state = mix(state, operands.at(tables.operands[first + j]))
    return code_of(state, known.hash_mask)


@vy.func
def prefetch(known: HashCons, codes: Any, entries: Any, count: vy.u32) -> None:
    """Load what some look-ups will meet first, in loops so short that the cache misses overlap."""
    for m in range(count):
        entries[m] = vy.atomic_load(known.table, vy.mulhi(codes[m], known.slots))
    for m in range(count):
        if entries[m] != NONE:
            known.word(entries[m] & known.record_mask)


@vy.func
def intern(
    known: HashCons, drafts: Drafts, tables: Tables, operands: Operands, node: vy.u32, code: vy.u32
) -> vy.u32:
    """The class of the node with this hash, or NONE if it is new and there is no room."""
    symbol, first = tables.nodes[node, SYMBOL], tables.nodes[node, FIRST_CHILD]
    arity = tables.symbols[symbol, ARITY]
    slot, draft = vy.mulhi(code, known.slots), vy.u32(NONE)
    while True:
        held = vy.atomic_load(known.table, slot)
        if held == NONE:
            if draft == NONE:
                draft = vy.atomic_add(known.tallies, TAKEN, 1)
                if draft >= drafts.room:
                    return NONE
                record = drafts.record(draft)
                vy.atomic_store(known.records, record, symbol)
                vy.atomic_store(known.records, record + CLASS, drafts.first_class + draft)
                for j in range(arity):
                    child = operands.at(tables.operands[first + j])
                    vy.atomic_store(known.records, record + CHILDREN + j, child)
            entry = known.tag(code) | drafts.record(draft)
            held = vy.atomic_compare_exchange(known.table, slot, NONE, entry)
            if held == NONE:
                return drafts.first_class + draft
        other = held & known.record_mask
        if held - other == known.tag(code) and known.word(other) == symbol:
            same = vy.u32(0)
            while same < arity:
                child = operands.at(tables.operands[first + same])
                if known.word(other + CHILDREN + same) != child:
                    break
                same += 1
            if same == arity:
                return known.word(other + CLASS)
        slot = slot + 1 if slot + 1 < known.slots else 0
