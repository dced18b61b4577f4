"""The sequences that apply matches and commit the result, for one capacity of the e-graph."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

import vyre_core as vy
from vyre_algorithms._memory import Memory
from vyre_algorithms._union_find import flatten
from vyre_algorithms.egraph import congruence, drafts
from vyre_algorithms.egraph.columns import check_fits
from vyre_algorithms.egraph.hash_cons import CHILDREN, KEPT, TAKEN, Drafts, HashCons, enter_rows
from vyre_algorithms.egraph.instantiation import BLOCK, Wave, apply_kernel
from vyre_algorithms.egraph.matcher import Matcher
from vyre_algorithms.egraph.matching import Cells
from vyre_algorithms.egraph.passes import NONE
from vyre_algorithms.egraph.rule_tables import RuleTables
from vyre_algorithms.egraph.rules import MAX_OPERATORS, MAX_SYMBOLS
from vyre_algorithms.egraph.scalars import Scalars
from vyre_algorithms.egraph.store import Store, uninterrupted
from vyre_algorithms.egraph.waves import EGraphView
from vyre_algorithms.primitives import scan_steps
from vyre_algorithms.primitives._runs import is_a_cpu

_FEW_ATOMS, _FEW_REGISTERS = 4, 16  # enough for most rules, whose lanes then need little memory
_TOGETHER = 8  # the matches of a run whose registers then fit a lane's local arrays


class Tallies(NamedTuple):
    """The drafts `taken` and `kept` since `begin`. If more are taken than fit, all is void."""

    taken: int = 0
    kept: int = 0
    has_merged: int = 0


class Applier:
    """Call `begin`, then `apply` for each wave, and then `commit`, or else `begin` again."""

    def __init__(self, store: Store, rules: RuleTables) -> None:
        self._store, self._rules = store, rules
        backend, rows, config = store.backend, store.capacity.row_count, store.config
        # Consecutive matches share most of their search, so a core takes many at once.
        self._run = BLOCK if is_a_cpu(backend) else 1
        most_lanes = config.threads_per_block * config.max_blocks_per_launch
        self.wave_size = min(most_lanes, max(1, min(4 * rows, 1 << 30) // rules.most_nodes))
        self._cells: Cells | None = None
        record_words = CHILDREN * rows + store.capacity.child_count
        check_fits(record_words, "words for its nodes")
        self._memory = memory = Memory(backend)
        with memory.freed_on_error():
            self._places = Scalars(memory, vy.u32, vy.u32, vy.u32, vy.u32)
            room, self._class_count, first_record, slots = self._places.arrays
            width = CHILDREN + rules.most_children
            self._drafts = Drafts(room, self._class_count, first_record, width)
            self._wave = Scalars(memory, vy.u64, vy.u64, vy.u64, vy.u32, vy.u32)
            self._symbols = rules.upload(memory).symbols
            self._records = memory.zeros(record_words, vy.u32)
            self._tallies = memory.zeros(4, vy.u32)
            self._table = store.rebuilder.table.view(vy.u32)[: 2 * rows]
            arrays = self._table, self._records, self._tallies
            self._known = HashCons(
                *arrays, slots, 2 ** record_words.bit_length() - 1, congruence.HASH_MASK
            )
            self._parents = memory.zeros(len(store.parents), vy.u32)
            self._needs, self._order = store.rebuilder.spare.origins, store.rebuilder.spare.classes
            self._begin = backend.prepare(self._begin_steps())
            self._ranking = self._ranking_steps()
            self._commit = backend.prepare(self._commit_steps())

    def free(self) -> None:
        """Free the memory now."""
        self._memory.free()

    def begin(self, view: EGraphView, matcher: Matcher, most_kept: int) -> None:
        """Enter a rebuilt e-graph's rows in the table. Drafts get the `room` that is left.

        Look-ups wait for memory, so the table is no larger than `most_kept` drafts need.
        """
        store = self._store
        if matcher.cells is not self._cells:
            steps = [*self._matching_steps(matcher), *self._ranking]
            self._apply = store.backend.prepare(steps, read=[self._tallies])
            self._cells = matcher.cells
        self.room = store.room(view, self._rules.most_children)
        slots = 1 + (view.row_count + min(self.room, most_kept)) * 3 // 2
        first_record = CHILDREN * view.row_count + view.child_count
        self._places.set(self.room, store.class_count, first_record, slots)
        self._begin()

    def apply(self, first: int, count: int, piles: int, height: int) -> Tallies:
        """Apply one `Wave` of matches."""
        self._wave.set(first, piles, height, count, -(-count // self._run))
        (tallies,) = self._apply()
        return Tallies(*tallies[:3].tolist())

    def commit(self, view: EGraphView, tallies: Tallies) -> EGraphView:
        """Append the drafts to the image, adopt the merges, and rebuild."""
        with uninterrupted():
            self._commit()
            return self._store.admit(view.row_count, tallies.taken)

    def _begin_steps(self) -> list[vy.Step]:
        store, image, known = self._store, self._store.image, self._known
        rows = image.classes, image.ops, image.child_offsets, image.child_counts, image.children
        return [
            vy.fill(self._table, NONE),
            vy.fill(self._records, NONE),
            vy.fill(self._needs, NONE),
            vy.fill(self._tallies, 0),
            flatten.step(store.parents, over=store.parents, limit=self._class_count),
            vy.copy(store.parents, self._parents),
            *store.passes.rows(enter_rows, *rows, self._symbols, known),
        ]

    def _matching_steps(self, matcher: Matcher) -> list[vy.Step]:
        rules, store = self._rules, self._store
        is_small = rules.most_atoms <= _FEW_ATOMS and rules.most_registers <= _FEW_REGISTERS
        small = _FEW_ATOMS, _FEW_REGISTERS, min(self._run, _TOGETHER)
        sizes = small if is_small else (MAX_OPERATORS, MAX_SYMBOLS, 1)
        matches = matcher.tables, matcher.relations, matcher.cells, matcher.rule_starts
        results = self._known, self._drafts, store.parents, self._needs, self._parents
        first, piles, height, count, lanes = self._wave.arrays
        wave = Wave(first, count, self._run, piles, height)
        return [
            apply_kernel(*sizes).step(
                *matches,
                *results,
                wave,
                rules.most_nodes,
                shape=-(-self.wave_size // self._run),
                workgroup=store.config.threads_per_block,
                limit=lanes,
            ),
        ]

    def _ranking_steps(self) -> list[vy.Step]:
        tallies, needs, taken = self._tallies, self._needs, self._tallies[TAKEN : TAKEN + 1]
        words = -(-self.wave_size * self._rules.most_nodes // 32) + 1
        needed, ranks = self._memory.zeros(words, vy.u32), self._memory.zeros(words, vy.u32)
        wave = needs, tallies, needed
        return [
            vy.fill(needed, 0),
            drafts.mark_needs.step(*wave, over=needs, limit=taken),
            drafts.count_needs.step(needed, ranks),
            *scan_steps(ranks, ranks, exclusive=True),
            drafts.rank_drafts.step(*wave, ranks, self._order, over=needs, limit=taken),
            drafts.end_wave.step(ranks, tallies, shape=1),
        ]

    def _commit_steps(self) -> list[vy.Step]:
        store, image, passes = self._store, self._store.image, self._store.passes
        places = self._memory.zeros(len(image.classes) + 1, vy.u32)
        costs = self._memory.array(np.array([symbol.cost for symbol in self._rules.symbols]))
        made = self._order, self._records, self._drafts, self._symbols
        kept = self._tallies[KEPT : KEPT + 1]
        rows = image.counts, image.rows, image.children, image.owners
        return [
            vy.copy(self._parents, store.parents),
            *passes.rows(drafts.measure_drafts, *made, places, count=kept),
            *scan_steps(places, places, exclusive=True),
            *passes.rows(drafts.write_rows, *made, costs, places, *rows, count=kept),
            drafts.count_rows.step(places, kept, image.counts, shape=1),
        ]
