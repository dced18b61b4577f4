"""The rows that a round has to look at: those with a child that changed in the round before.

A clean row costs a round one test of a bit for each of its children, and nothing more.
"""

from __future__ import annotations

from typing import Any

import vyre_core as vy
from vyre_algorithms._memory import Memory
from vyre_algorithms._union_find import count_up
from vyre_algorithms.egraph.passes import NONE, Passes, kernel
from vyre_algorithms.primitives.bitset import contains, words_for


@kernel
def wake(
    children: vy.Read[vy.u32],
    owners: vy.Read[vy.u32],
    changed: vy.Read[vy.u32],
    woken_by: vy.ReadWrite[vy.u32],
    queue: vy.Write[vy.u32],
    size: vy.ReadWrite[vy.u32],
    count: vy.Read[vy.u32],
    first: vy.u32,
) -> None:
    """Queue, once each, the rows that have a changed child."""
    edge = first + vy.index()
    if edge < count[0] and contains(changed, children[edge]):
        row = owners[edge]
        if vy.atomic_min(woken_by, row, children[edge]) == NONE:
            queue[vy.atomic_add(size, 0, 1)] = row


class Worklist:
    """A `queue` of rows, in no fixed order, and the bitset of `changed` classes that refills it.

    `woken_by` has each queued row's least changed child. A round sets that back to NONE.
    """

    def __init__(self, passes: Passes, class_count: int, memory: Memory) -> None:
        self._passes = passes
        self.queue = memory.zeros(len(passes.image.classes), vy.u32)
        self.woken_by = memory.zeros(len(passes.image.classes), vy.u32)
        self.changed = memory.zeros(words_for(class_count), vy.u32)
        self.size = memory.zeros(1, vy.u32)

    def each(self, body: vy.Kernel, *arguments: Any) -> list[vy.Step]:
        """A lane for each queued row. The kernel takes the queue ahead of the arguments."""
        return self._passes.rows(body, self.queue, *arguments, count=self.size)

    def first_round(self, work: list[vy.Step]) -> list[vy.Step]:
        """Do the work on every row."""
        return [
            count_up.step(self.queue),
            vy.copy(self._passes.image.row_count, self.size),
            vy.fill(self.woken_by, NONE),
            vy.fill(self.changed, 0),
            *work,
        ]

    def later_rounds(self, work: list[vy.Step], most: int | None = None) -> vy.Step:
        """Do the work on the rows that wake, until none does or `most` rounds have run."""
        image = self._passes.image
        refill = self._passes.edges(
            wake, image.children, image.owners, self.changed, self.woken_by, self.queue, self.size
        )
        body = [*refill, vy.fill(self.changed, 0), *work]
        return vy.repeat(body, most, while_set=self.size, may_run_out=most is not None)
