"""The least cost of every class, by Bellman and Ford's method on the rows that wake.

A round sees only the costs of the round before, so the order of the lanes cannot matter. A class
takes another row only if that is strictly cheaper. So of its cheapest terms it ends with the
shallowest, and no tie leads into a cycle.

A class also counts as changed whenever its chosen row wakes, even if rounding swallows the
difference. So the rounds end only if the chosen rows have no cycle.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

import vyre_core as vy
from vyre_algorithms._memory import Memory
from vyre_algorithms._union_find import find
from vyre_algorithms.egraph.costs import NO_RANK, add, cost_of, lower, rank_of
from vyre_algorithms.egraph.cycles import ROUNDS_BETWEEN_SEARCHES, until_a_cycle
from vyre_algorithms.egraph.passes import NONE, Passes, kernel
from vyre_algorithms.egraph.worklist import Worklist
from vyre_algorithms.primitives.bitset import insert


@kernel
def open_classes(
    group_classes: vy.Read[vy.u32],
    best: vy.Write[vy.u64],
    elected: vy.Write[vy.u32],
    causes: vy.Write[vy.u32],
    count: vy.Read[vy.u32],
    first: vy.u32,
) -> None:
    """Start each class with no offer."""
    group = first + vy.index()
    if group < count[0]:
        eclass = group_classes[group]
        best[eclass] = NO_RANK
        elected[eclass] = NONE
        causes[eclass] = NONE


@kernel
def offer(
    queue: vy.Read[vy.u32],
    classes: vy.Read[vy.u32],
    costs: vy.Read[vy.f64],
    subsumed: vy.Read[vy.u32],
    child_offsets: vy.Read[vy.u32],
    child_counts: vy.Read[vy.u32],
    children: vy.Read[vy.u32],
    settled: vy.Read[vy.u64],
    offers: vy.Write[vy.u64],
    best: vy.ReadWrite[vy.u64],
    rounds_up: vy.bool_,
    count: vy.Read[vy.u32],
    first: vy.u32,
) -> None:
    """Offer each queued row to its class, at its own cost plus its children's, in their order."""
    k = first + vy.index()
    if k >= count[0]:
        return
    row = queue[k]
    offers[k] = NO_RANK
    if subsumed[row]:
        return
    total = costs[row]
    for edge in range(child_offsets[row], child_offsets[row] + child_counts[row]):
        child = settled[children[edge]]
        if child == NO_RANK:
            return
        total = add(total, cost_of(child), rounds_up)
    offers[k] = rank_of(total)
    lower(best, classes[row], rank_of(total))


@kernel
def elect(
    queue: vy.Read[vy.u32],
    classes: vy.Read[vy.u32],
    offers: vy.Read[vy.u64],
    best: vy.Read[vy.u64],
    settled: vy.Read[vy.u64],
    chosen: vy.Read[vy.u32],
    elected: vy.ReadWrite[vy.u32],
    count: vy.Read[vy.u32],
    first: vy.u32,
) -> None:
    """Elect the first row with a class's best offer, if that is a gain or is the chosen row."""
    k = first + vy.index()
    if k >= count[0] or offers[k] == NO_RANK:
        return
    row = queue[k]
    eclass = classes[row]
    if offers[k] == best[eclass] and (offers[k] < settled[eclass] or row == chosen[eclass]):
        lower(elected, eclass, row)


@kernel
def settle(
    queue: vy.Read[vy.u32],
    classes: vy.Read[vy.u32],
    offers: vy.Read[vy.u64],
    elected: vy.ReadWrite[vy.u32],
    settled: vy.Write[vy.u64],
    chosen: vy.Write[vy.u32],
    causes: vy.Write[vy.u32],
    woken_by: vy.ReadWrite[vy.u32],
    changed: vy.ReadWrite[vy.u32],
    count: vy.Read[vy.u32],
    first: vy.u32,
) -> None:
    """Make each elected row its class's choice."""
    k = first + vy.index()
    if k >= count[0]:
        return
    row = queue[k]
    eclass = classes[row]
    if offers[k] != NO_RANK and vy.atomic_load(elected, eclass) == row:
        vy.atomic_store(elected, eclass, NONE)
        settled[eclass] = offers[k]
        chosen[eclass] = row
        causes[eclass] = woken_by[row]
        insert(changed, eclass)
    woken_by[row] = NONE


@kernel
def publish(
    parents: vy.ReadWrite[vy.u32],
    settled: vy.Read[vy.u64],
    chosen: vy.Read[vy.u32],
    origins: vy.Read[vy.u32],
    costs: vy.Write[vy.f64],
    nodes: vy.Write[vy.i32],
    by_origin: vy.bool_,
) -> None:
    """Give every class, merged or not, its root's cost and row, or that row's origin."""
    eclass = vy.index()
    root = find(parents, eclass)
    costs[eclass] = cost_of(settled[root])
    if settled[root] == NO_RANK:
        nodes[eclass] = -1
    else:
        nodes[eclass] = vy.i32(origins[chosen[root]] if by_origin else chosen[root])


@kernel
def reprice(
    given: vy.Read[vy.f64],
    origins: vy.Read[vy.u32],
    costs: vy.Write[vy.f64],
    by_origin: vy.bool_,
    count: vy.Read[vy.u32],
    first: vy.u32,
) -> None:
    """Give each row the cost that is given for it, or for its origin."""
    row = first + vy.index()
    if row < count[0]:
        costs[row] = given[origins[row] if by_origin else row]


class Extractor:
    """The scratch `memory` and the prepared sequence that all of an e-graph's extractions share."""

    def __init__(
        self, passes: Passes, parents: vy.Array, has_negative_costs: bool, is_repriced: bool
    ) -> None:
        self._passes = passes
        self._parents = parents
        self._has_negative_costs = has_negative_costs
        self.memory = Memory(parents.backend)
        with self.memory.freed_on_error():
            costs = passes.image.costs
            self._costs = self.memory.zeros(len(costs), vy.f64) if is_repriced else costs
            self._settled = self.memory.zeros(len(parents), vy.u64)
            self._chosen = self.memory.zeros(len(parents), vy.u32)
            self._culprit = self.memory.zeros(1, vy.u32)
            reads = [self._culprit] if has_negative_costs else []
            self._relax = parents.backend.prepare(self._steps(), read=reads)

    def _steps(self) -> list[vy.Step]:
        passes, image, memory = self._passes, self._passes.image, self.memory
        settled, chosen, classes = self._settled, self._chosen, image.classes
        worklist = Worklist(passes, len(settled), memory)
        offers, best = memory.zeros(len(classes), vy.u64), memory.zeros(len(settled), vy.u64)
        elected, causes = memory.zeros(len(settled), vy.u32), memory.zeros(len(settled), vy.u32)
        rows = classes, self._costs, image.subsumed, image.child_offsets, image.child_counts
        rounds_up = vy.param("rounds_up") if self._has_negative_costs else False
        changes = causes, worklist.woken_by, worklist.changed
        work = [
            *worklist.each(offer, *rows, image.children, settled, offers, best, rounds_up),
            *worklist.each(elect, classes, offers, best, settled, chosen, elected),
            *worklist.each(settle, classes, offers, elected, settled, chosen, *changes),
        ]
        start = [
            vy.fill(settled, NO_RANK),
            *passes.groups(open_classes, image.group_classes, best, elected, causes),
            *worklist.first_round(work),
        ]
        if not self._has_negative_costs:
            return [*start, worklist.later_rounds(work)]
        rounds = worklist.later_rounds(work, ROUNDS_BETWEEN_SEARCHES)
        return start + until_a_cycle(passes, rounds, worklist.size, causes, self._culprit, memory)

    def reprice(self, costs: NDArray[np.float64], by_origin: bool) -> None:
        """Take other costs than the image's, if the extractor was made for that."""
        backend, origins = self._parents.backend, self._passes.image.origins
        backend.run(
            self._passes.rows(reprice, backend.array(costs), origins, self._costs, by_origin)
        )

    def relax(self) -> int | None:
        """Settle every cost, or else return a class on a negative cycle."""
        if not self._has_negative_costs:
            self._relax()
            return None
        # Rounding can make a cycle look negative that is not, but rounding up never does.
        for rounds_up in (False, True):
            (culprit,) = self._relax(rounds_up=rounds_up)
            if culprit[0] == NONE:
                return None
        return int(culprit[0])

    def publish(self, costs: vy.Array, nodes: vy.Array, by_origin: bool) -> None:
        """Write the settled cost and the chosen node of every class."""
        choices = self._settled, self._chosen, self._passes.image.origins
        publish(self._parents, *choices, costs, nodes, by_origin, shape=costs.shape)
