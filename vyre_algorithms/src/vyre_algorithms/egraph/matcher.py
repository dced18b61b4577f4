"""The sequences that number an iteration's new matches, for one capacity of the e-graph."""

from __future__ import annotations

import numpy as np

import vyre_core as vy
from vyre_algorithms._memory import Memory
from vyre_algorithms.egraph.columns import check_fits
from vyre_algorithms.egraph.matching import Cells, count_matches, total_matches
from vyre_algorithms.egraph.passes import NONE
from vyre_algorithms.egraph.relations import Relations, classify, copy_rows, find_starts
from vyre_algorithms.egraph.rule_tables import RuleTables
from vyre_algorithms.egraph.store import Store
from vyre_algorithms.primitives import scan_steps
from vyre_algorithms.primitives._sort import sort_small_steps

MOST_MATCHES = 2.0**62


class Matcher:
    """After `count`, rule r has the matches from `rule_starts[r]`, in `relations` and `cells`.

    Those outlast the `image` that they were made from.
    """

    def __init__(self, store: Store, rules: RuleTables) -> None:
        self.image = image = store.image
        self._passes, self._rules, self._backend = store.passes, rules, store.backend
        self._memory = memory = Memory(store.backend)
        self._cell_memory, self._cell_capacity = Memory(store.backend), 0
        rows, symbols = len(image.classes), len(rules.symbols) + 1
        with memory.freed_on_error():
            self.tables = rules.upload(memory)
            self.rule_starts = memory.zeros(len(rules.rule_shapes) + 1, vy.u64)
            starts = memory.zeros(symbols, vy.u32)
            self._layout = memory.zeros(symbols + len(rules.shape_symbols) + 1, vy.u32)
            columns = memory.zeros(rows, vy.u32), memory.zeros(len(image.children), vy.u32)
            self.relations = Relations(starts, self._layout[:symbols], *columns)
            self._cell_starts, self._ages = self._layout[symbols:], memory.zeros(rows, vy.u8)
            spare = store.rebuilder.spare
            self._sorted = by_symbol, keys = spare.group_rows, spare.ops
            by_class = image.group_rows, image.ops, image.child_counts
            sorting = [
                vy.fill(keys, NONE),
                *store.passes.rows(classify, *by_class, self.tables.symbols, keys),
                *sort_small_steps(keys, keys, image.group_rows, by_symbol, symbols),
                find_starts.step(keys, starts, over=starts),
            ]
            self._sort = store.backend.prepare(sorting, read=[starts])

    def free(self) -> None:
        """Free the memory now."""
        self._cell_memory.free()
        self._memory.free()

    def count(self) -> int:
        """Number the matches that have a new row, and count them."""
        rules, (starts,) = self._rules, self._sort()
        sizes = np.diff(starts.astype(np.int64))
        child_starts = np.cumsum([0, *sizes * rules.arities])
        cell_starts = np.cumsum([0, *sizes[rules.shape_symbols]])
        cells = int(cell_starts[-1])
        if cells >= self._cell_capacity:
            rows = len(self.image.classes)
            self._prepare_count(rows * (1 + cells // rows) + 1)
        self._layout.upload(np.append(child_starts, cell_starts).astype(np.uint32))

        by_shape, (overflows,) = self._count()
        if overflows:
            raise vy.InvalidInput(
                "A rule has more matches than 64 bits can number.",
                "give its pattern fewer operators. The earlier iterations are kept.",
            )
        rule_starts = np.append(np.uint64(0), np.cumsum(by_shape[rules.rule_shapes]))
        self.rule_starts.upload(rule_starts)
        return int(rule_starts[-1])

    def _prepare_count(self, capacity: int) -> None:
        check_fits(2 * capacity, "counts of matches")
        memory, image, tables = self._cell_memory, self.image, self.tables
        memory.free()
        counts, totals = memory.zeros(2 * capacity, vy.u64), memory.zeros(2 * capacity, vy.u64)
        self.cells = cells = Cells(self._cell_starts, totals)
        by_shape = memory.zeros(len(self._rules.shape_symbols), vy.u64)
        overflows, lanes = memory.zeros(1, vy.u32), self._cell_starts[-1:]
        rows = image.classes, image.child_offsets, image.children, image.subsumed, image.is_new
        copies = *self.relations, self._ages
        steps = self._passes.rows(copy_rows, *self._sorted, *rows, tables.symbols, *copies)
        most = MOST_MATCHES / len(self._rules.rule_shapes)
        arguments = tables, self.relations, cells, self._ages, counts, overflows, most
        running_totals = scan_steps(counts, totals, exclusive=True)
        for height in range(self._rules.height):
            steps.append(count_matches.step(*arguments, height, shape=capacity, limit=lanes))
            steps += running_totals
        steps.append(total_matches.step(cells, by_shape, over=by_shape))
        self._count = self._backend.prepare(steps, read=[by_shape, overflows])
        self._cell_capacity = capacity
