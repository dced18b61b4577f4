"""An e-graph's device memory, which is replaced by a larger one when rows need room."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

import vyre_core as vy
from vyre_algorithms._integers import Words
from vyre_algorithms._memory import Memory
from vyre_algorithms._union_find import count_up
from vyre_algorithms.egraph.columns import Columns
from vyre_algorithms.egraph.image import copy_steps, image_over, image_words
from vyre_algorithms.egraph.numbering import Numbering
from vyre_algorithms.egraph.passes import NONE, Passes
from vyre_algorithms.egraph.rebuild import Rebuilder
from vyre_algorithms.egraph.relax import Extractor
from vyre_algorithms.egraph.waves import EGraphLaunchConfig, EGraphView, plan_egraph_kernel_work


class Store:
    """The `image` and the union-find's `parents`, with the sequences that are prepared for them.

    They have room for `capacity`. The class numbers in use are those below `class_count`.
    """

    def __init__(
        self, backend: vy.Backend, config: EGraphLaunchConfig, view: EGraphView, class_count: int
    ) -> None:
        self.backend, self.config = backend, config
        self.class_count = class_count
        self.has_room = False
        self._rebuilder: Rebuilder | None = None
        self._extractors: dict[tuple[bool, bool], Extractor] = {}
        self._allocate(view, class_count)

    def _allocate(self, capacity: EGraphView, class_capacity: int) -> None:
        plan, memory = plan_egraph_kernel_work(capacity, self.config), Memory(self.backend)
        with memory.freed_on_error():
            words = memory.zeros(image_words(capacity), vy.u32)
            self.parents = memory.zeros(class_capacity, vy.u32)
        self.capacity, self.plan, self._memory = capacity, plan, memory
        self.image = image_over(words, capacity)
        self.passes = Passes(plan, self.image)

    @property
    def view(self) -> EGraphView:
        """What is in use, read from the device."""
        return EGraphView(*self.image.counts.numpy().tolist())

    @property
    def rebuilder(self) -> Rebuilder:
        """The rebuild for the present capacity."""
        if self._rebuilder is None:
            self._rebuilder = Rebuilder(self.passes, self.parents, self.capacity, self.has_room)
        return self._rebuilder

    @property
    def numbering(self) -> Numbering:
        """The numbering of added classes, once `reserve` has been called."""
        assert self.rebuilder.numbering
        return self.rebuilder.numbering

    def extractor(self, has_negative_costs: bool, is_repriced: bool) -> Extractor:
        """The extraction for the present capacity."""
        kind = has_negative_costs, is_repriced
        if kind not in self._extractors:
            self._extractors[kind] = Extractor(self.passes, self.parents, *kind)
        return self._extractors[kind]

    def room(self, view: EGraphView, arity: int) -> int:
        """How many more rows fit, each with so many children and a class of its own."""
        rows = min(self.capacity.row_count - view.row_count, len(self.parents) - self.class_count)
        return min(rows, (self.capacity.child_count - view.child_count) // arity) if arity else rows

    def reserve(self, view: EGraphView, rows: int, children: int) -> None:
        """Move to where so many more rows and children fit. A failure changes nothing."""
        capacity = EGraphView(
            max(view.row_count + rows, self.capacity.row_count),
            max(view.child_count + children, self.capacity.child_count),
            max(self.class_count + rows, len(self.parents)),
        )
        image, parents, memory = self.image, self.parents, self._memory
        self._free_scratch()
        with uninterrupted():
            self._allocate(capacity, capacity.eclass_group_count)
            self.has_room = True
            self.backend.run(
                [
                    *copy_steps(image, self.image),
                    count_up.step(self.parents),
                    vy.copy(parents, self.parents[: len(parents)]),
                ]
            )
            memory.free()

    def rebuild(self) -> None:
        """Close the e-graph under congruence."""
        if self.has_room:
            self.admit(NONE, 0)
        else:
            self.rebuilder.run()

    def admit(self, first_row: int, draft_count: int) -> EGraphView:
        """Rebuild, now that the rows from `first_row` on have been added in draft classes."""
        self.numbering.marks.upload(np.array([first_row, self.class_count, draft_count], np.uint32))
        counts, (class_count,) = self.rebuilder.run()
        self.class_count = int(class_count)
        return EGraphView(*counts.tolist())

    def add(self, rows: Columns) -> Words:
        """Add rows, and give their classes. Row r comes in the class `class_count + r`."""
        view, count, children = self.view, len(rows.classes), len(rows.children)
        is_short = view.child_count + children > self.capacity.child_count
        if not self.has_room or is_short or self.room(view, 0) < count:
            self.reserve(view, count + view.row_count // 2, children + view.child_count // 2)
        image, numbering, child_counts = self.image, self.numbering, np.diff(rows.child_offsets)
        owners = np.repeat(np.arange(count, dtype=np.uint32), child_counts)
        for column, values in (
            (image.classes, rows.classes),
            (image.ops, rows.ops),
            (image.child_offsets, rows.child_offsets[:-1] + view.child_count),
            (image.child_counts, child_counts),
            (image.costs, rows.costs),
            (image.subsumed, rows.subsumed.astype(np.uint32)),
            (image.origins, np.full(count, NONE, np.uint32)),
        ):
            column[view.row_count : view.row_count + count].upload(values)
        for column, values in (
            (image.children, rows.children),
            (image.owners, owners + view.row_count),
        ):
            column[view.child_count : view.child_count + children].upload(values)
        with uninterrupted():
            self._use(view.row_count + count, view.child_count + children)
            self.admit(view.row_count, count)
        return numbering.numbers[:count].numpy()

    @contextmanager
    def additions_undone(self) -> Iterator[None]:
        """Take out again what the block adds to a rebuilt e-graph. That merges no older classes."""
        view, class_count = self.view, self.class_count
        try:
            yield
        finally:
            with uninterrupted():
                if self.view != view:
                    self._use(view.row_count, view.child_count)
                    self.class_count = class_count
                    self.rebuild()

    def free(self) -> None:
        """Free all of the memory now."""
        self._free_scratch()
        self._memory.free()

    def _use(self, rows: int, children: int) -> None:
        self.image.counts[:2].upload(np.array([rows, children], np.uint32))

    def _free_scratch(self) -> None:
        for work in (self._rebuilder, *self._extractors.values()):
            if work:
                work.memory.free()
        self._rebuilder, self._extractors = None, {}


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C to the end of a block in which the e-graph is not valid."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    signals: list[int] = []
    signal.signal(signal.SIGINT, lambda number, _: signals.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if signals:
            handler(signal.SIGINT, None)
