"""The host's part in saturation: it reads a few counts, grows the memory, and says when to stop."""

from __future__ import annotations

import math
import sys
import time
from numbers import Real
from typing import Any, NamedTuple

import vyre_core as vy
from vyre_algorithms._integers import checked_integer
from vyre_algorithms.egraph.applier import Applier, Tallies
from vyre_algorithms.egraph.instantiation import BLOCK
from vyre_algorithms.egraph.matcher import Matcher
from vyre_algorithms.egraph.reports import IterationReport, Reporter, SaturationReport, StopReason
from vyre_algorithms.egraph.rule_tables import RuleTables
from vyre_algorithms.egraph.store import Store
from vyre_algorithms.egraph.waves import EGraphView
from vyre_core.plugin import shown

LEAST_BUDGET = 1 << 17  # Fewer drafts are not worth a rebuild in the middle of an iteration.

# The first capacity, and the one up to which passes over spare rows cost less than planning anew.
_ROWS, _GPU_ROWS = (1 << 10, 1 << 18), (1 << 18, 1 << 21)


class Limits(NamedTuple):
    """Where saturation stops."""

    iterations: int
    nodes: int
    seconds: float


def checked_limits(iterations: object, node_limit: object, time_limit: Any) -> Limits:
    """The limits, if they are counts and a time."""
    seconds = math.inf if time_limit is None else time_limit
    if not isinstance(seconds, Real) or not float(seconds) >= 0:
        raise vy.InvalidInput(f"time_limit is {shown(time_limit)}.", "give seconds, or None.")
    return Limits(
        checked_integer("iterations", iterations, 0, sys.maxsize),
        checked_integer("node_limit", node_limit, 0, sys.maxsize),
        float(seconds),
    )


class Saturation:
    """One run of some rules on an e-graph.

    An iteration's matches are applied in batches. Once these have drafted many rows, those are
    committed and the e-graph is rebuilt, so that later matches find their nodes and draft fewer.
    A batch's size depends only on the e-graph, so every backend commits after the same match.
    """

    def __init__(self, store: Store, rules: RuleTables, limits: Limits) -> None:
        self._store, self._rules, self._limits = store, rules, limits
        self._start = time.perf_counter()
        self._view: EGraphView = store.view
        self._matcher: Matcher | None = None
        self._applier: Applier | None = None

    def reserve(self) -> None:
        """Make room to start with, ahead of a first rebuild, which is then planned only once."""
        if not self._store.has_room or not self._store.capacity.row_count:
            self._grow()

    def run(self, progress: Reporter) -> SaturationReport:
        """Iterate until nothing changes or a limit is reached. The e-graph has been rebuilt."""
        self._view = self._store.view
        done: list[IterationReport] = []
        reason: StopReason | None = None if self._rules.symbols else "saturated"
        try:
            self._store.backend.run([vy.fill(self._store.image.is_new, 1)])
            while reason is None and len(done) < self._limits.iterations:
                matches = self._match()
                reason = self._apply(matches)
                if reason in (None, "saturated"):
                    done.append(IterationReport(*self._sizes, matches, self._seconds))
                    progress(done[-1])
        finally:
            for work in (self._applier, self._matcher):
                if work:
                    work.free()
        return SaturationReport(reason or "iterations", *self._sizes, self._seconds, tuple(done))

    @property
    def _sizes(self) -> tuple[int, int]:
        return self._view.row_count, self._view.eclass_group_count

    @property
    def _seconds(self) -> float:
        return time.perf_counter() - self._start

    @property
    def _budget(self) -> int:
        """The drafts at which a commit is due."""
        return max(self._view.row_count // 2, LEAST_BUDGET)

    @property
    def _batch(self) -> int:
        """The most turns that cannot draft more than the budget."""
        return max(1, self._budget // self._rules.most_nodes)

    def _match(self) -> int:
        """Number the new matches, and count them."""
        if self._matcher is None or self._matcher.image is not self._store.image:
            if self._matcher:
                self._matcher.free()
            self._matcher = Matcher(self._store, self._rules)
        return self._matcher.count()

    def _apply(self, matches: int) -> StopReason | None:
        """Apply all the matches. A limit leaves the e-graph as it was at the last commit."""
        assert self._matcher
        blocks, committed, has_changed = -(-matches // BLOCK), 0, False
        piles = max(1, -(-matches // self._batch))
        height = -(-blocks // piles)
        while committed < piles * height * BLOCK:
            self._applier = self._applier or Applier(self._store, self._rules)
            self._applier.begin(self._view, self._matcher, 2 * self._budget)
            stop, tallies = self._draft(self._applier, committed, piles, height)
            if isinstance(stop, str):
                return stop
            if tallies.taken > self._applier.room:
                self._grow()
                continue
            if tallies.kept or tallies.has_merged:
                self._view, has_changed = self._applier.commit(self._view, tallies), True
            committed = stop
        return None if has_changed else "saturated"

    def _draft(
        self, applier: Applier, start: int, piles: int, height: int
    ) -> tuple[int | StopReason, Tallies]:
        """Apply batches until a commit is due or the room is used up, and say where they ended."""
        rows, tallies = self._view.row_count, Tallies()
        budget, allowed = self._budget, max(0, self._limits.nodes - rows)
        turns = piles * height * BLOCK
        while True:
            stop = min(start + self._batch, turns)
            for first in range(start, stop, applier.wave_size):
                if self._seconds >= self._limits.seconds:
                    return "time_limit", tallies
                tallies = applier.apply(first, min(applier.wave_size, stop - first), piles, height)
                if tallies.kept > allowed:
                    return "node_limit", tallies
                if tallies.taken > applier.room:
                    return stop, tallies
            if stop == turns or tallies.kept >= max(1, min(budget, allowed - budget)):
                return stop, tallies
            start = stop

    def _grow(self) -> None:
        """At least double the room. Capacities are powers of two, so that plans are used again."""
        store, rows, arity = self._store, self._view.row_count, self._rules.most_children
        device, old = store.backend.device, rows + store.room(self._view, arity)
        least, cheap = _GPU_ROWS if device.vector_bytes and not device.cpu_cores else _ROWS
        stride = min(8 * old, cheap) if store.has_room else rows + rows // 2
        capacity = 1 << (max(least, old + old // 2 + 1, stride) - 1).bit_length()
        if self._applier:
            self._applier.free()
        self._applier = None
        store.reserve(self._view, capacity - rows, (capacity - rows) * arity)
