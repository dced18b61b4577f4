"""Applies matches: finds or drafts each node of a right side, and merges its top with the match.

Until a commit, look-ups see none of the merges. Those go to a copy of the union-find, so the drafts
do not depend on the order of the lanes, and the work can be given up.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import vyre_core as vy
from vyre_algorithms._union_find import unite
from vyre_algorithms.egraph.costs import lower
from vyre_algorithms.egraph.hash_cons import (
    HAS_MERGED,
    Drafts,
    HashCons,
    Operands,
    hash_node,
    intern,
    prefetch,
)
from vyre_algorithms.egraph.matching import Cells, Search, divide, find_match, variables_agree
from vyre_algorithms.egraph.passes import NONE, kernel
from vyre_algorithms.egraph.relations import Relations, bisect
from vyre_algorithms.egraph.rule_tables import (
    FIRST_NODE,
    NODE_REGISTER,
    RESULT,
    Tables,
)

BLOCK = 128


class Wave(NamedTuple):
    """`size` turns from `first`, of which a lane takes a `run`. A turn applies one match.

    Blocks of matches are dealt into `piles`, each of `height` blocks, and turns go through one pile
    after another. So the first turns sample the whole e-graph, and find most of its merges.
    """

    first: vy.u64
    size: vy.u32
    run: vy.u32
    piles: vy.u64
    height: vy.u64

    @vy.func
    def match(self, k: vy.u32) -> vy.u64:
        """The match of the wave's kth turn. There may be no such match."""
        turn = self.first + vy.u64(k)
        pile, place = divide(turn // BLOCK, self.height)
        return (place * self.piles + pile) * BLOCK + turn % BLOCK


@vy.func
def node_of(tables: Tables, rule: vy.u32, n: vy.u32) -> vy.u32:
    """The nth node of a rule's right side, or NONE if there is no such rule or node."""
    if rule == NONE:
        return vy.u32(NONE)
    node = tables.rules[rule, FIRST_NODE] + n
    return node if node < tables.rules[rule + 1, FIRST_NODE] else vy.u32(NONE)


@cache
def apply_kernel(atom_count: int, register_count: int, together: int) -> vy.Kernel:
    """The kernel for rules of up to so many atoms and registers.

    A lane takes some matches `together`, each with registers of its own, to prefetch for them all.
    """

    @kernel
    def apply_matches(
        tables: Tables,
        relations: Relations,
        cells: Cells,
        rule_starts: vy.Read[vy.u64],
        known: HashCons,
        drafts: Drafts,
        leaders: vy.Read[vy.u32],
        needs: vy.ReadWrite[vy.u32],
        parents: vy.ReadWrite[vy.u32],
        wave: Wave,
        most_nodes: vy.u32,
    ) -> None:
        """Take a run of the wave's turns. `needs` gets each draft's first turn and node."""
        registers = vy.local(vy.u32, register_count * together)
        lows, highs = vy.local(vy.u32, atom_count), vy.local(vy.u32, atom_count)
        kinds, nths = vy.local(vy.u8, atom_count), vy.local(vy.u64, atom_count)
        lasts = vy.local(vy.u32, atom_count)
        search = Search(registers, lows, highs, kinds, nths, lasts)
        rules, turns = vy.local(vy.u32, together), vy.local(vy.u32, together)
        codes, entries = vy.local(vy.u32, together), vy.local(vy.u32, together)
        start, rule, match = vy.index() * wave.run, vy.u32(0), vy.u64(0)
        stop, has_merged = min(start + wave.run, wave.size), False
        for first in range(start, stop, together):
            for k in range(first, first + together):
                m = first + together - 1 - k  # The last stays in the search's own registers.
                rules[m], turns[m] = NONE, k
                if k >= stop:
                    continue
                match += 1
                is_next = k != start and match % BLOCK != 0 and match < rule_starts[rule + 1]
                if not is_next:
                    match = wave.match(k)
                    if match >= rule_starts[len(rule_starts) - 1]:
                        continue
                    rule = bisect(rule_starts, 0, len(rule_starts), match + 1) - 1
                nth = match - rule_starts[rule]
                find_match(tables, relations, cells, search, rule, nth, is_next)
                if variables_agree(tables, registers, rule):
                    rules[m] = rule
                    if m:
                        for register in range(register_count):
                            registers[m * register_count + register] = registers[register]

            for n in range(most_nodes):
                for m in range(together):
                    node = node_of(tables, rules[m], n)
                    if node != NONE:
                        operands = Operands(registers, m * register_count, leaders)
                        codes[m] = hash_node(known, tables, operands, node)
                if together > 1:
                    prefetch(known, codes, entries, together)
                for m in range(together):
                    node = node_of(tables, rules[m], n)
                    if node == NONE:
                        continue
                    operands = Operands(registers, m * register_count, leaders)
                    eclass = intern(known, drafts, tables, operands, node, codes[m])
                    if eclass == NONE:
                        return
                    if eclass >= drafts.first_class:
                        lower(needs, eclass - drafts.first_class, turns[m] * most_nodes + n)
                    register = tables.rules[rules[m], NODE_REGISTER] + n
                    registers[m * register_count + register] = eclass

            for m in range(together):
                if rules[m] != NONE:
                    operands = Operands(registers, m * register_count, leaders)
                    matched, result = operands.at(0), operands.at(tables.rules[rules[m], RESULT])
                    if result != matched:
                        unite(parents, result, matched)
                        has_merged = True
        if has_merged and not vy.atomic_load(known.tallies, HAS_MERGED):
            vy.atomic_store(known.tallies, HAS_MERGED, 1)

    return apply_matches
