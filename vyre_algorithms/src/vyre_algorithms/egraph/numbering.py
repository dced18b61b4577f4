"""Gives lasting numbers to the classes of rows that have just been added.

Each such row comes in a draft class, numbered after the lasting ones in any order. Most drafts
merge into older classes. Those that do not are numbered in the order of their first rows.
"""

from __future__ import annotations

import vyre_core as vy
from vyre_algorithms._memory import Memory
from vyre_algorithms._union_find import find
from vyre_algorithms.egraph.costs import lower
from vyre_algorithms.egraph.passes import NONE, Passes, kernel
from vyre_algorithms.primitives import scan_steps


@kernel
def find_first_rows(
    classes: vy.Read[vy.u32],
    first_rows: vy.ReadWrite[vy.u32],
    class_count: vy.u32,
    count: vy.Read[vy.u32],
    first: vy.u32,
) -> None:
    """Find the first row of each draft that is still a class."""
    row = first + vy.index()
    if row < count[0] and classes[row] >= class_count:
        lower(first_rows, classes[row] - class_count, row)


@kernel
def mark_first_rows(
    classes: vy.Read[vy.u32],
    first_rows: vy.Read[vy.u32],
    ranks: vy.Write[vy.u32],
    class_count: vy.u32,
    count: vy.Read[vy.u32],
    first: vy.u32,
) -> None:
    """Write 1 for those rows and 0 for the rest, for a scan to make ranks of."""
    row = first + vy.index()
    if row < count[0]:
        eclass = classes[row]
        ranks[row] = vy.u32(eclass >= class_count and first_rows[eclass - class_count] == row)


@kernel
def number_drafts(
    parents: vy.ReadWrite[vy.u32],
    first_rows: vy.Read[vy.u32],
    ranks: vy.Read[vy.u32],
    numbers: vy.Write[vy.u32],
    class_count: vy.u32,
    count: vy.Read[vy.u32],
    first: vy.u32,
) -> None:
    """Find each draft's lasting number. One that no row was given gets none."""
    draft = first + vy.index()
    if draft < count[0]:
        root = find(parents, class_count + draft)
        if root < class_count:
            numbers[draft] = root
        elif first_rows[root - class_count] != NONE:
            numbers[draft] = class_count + ranks[first_rows[root - class_count]]


@kernel
def renumber(
    classes: vy.ReadWrite[vy.u32],
    numbers: vy.Read[vy.u32],
    class_count: vy.u32,
    count: vy.Read[vy.u32],
    first: vy.u32,
) -> None:
    """Replace each draft with its lasting number."""
    k = first + vy.index()
    if k < count[0] and classes[k] >= class_count:
        classes[k] = numbers[classes[k] - class_count]


@kernel
def release_drafts(
    parents: vy.Write[vy.u32], class_count: vy.u32, count: vy.Read[vy.u32], first: vy.u32
) -> None:
    """Make each number that a draft had a set of its own again."""
    draft = first + vy.index()
    if draft < count[0]:
        parents[class_count + draft] = class_count + draft


@kernel
def count_classes(
    ranks: vy.Read[vy.u32], row_count: vy.Read[vy.u32], marks: vy.ReadWrite[vy.u32]
) -> None:
    """Count the new classes among the lasting ones. No row is new, and no draft is left."""
    marks[0] = NONE
    marks[1] += ranks[row_count[0]]
    marks[2] = 0


class Numbering:
    """The `marks` that say what has been added: `first_row`, `class_count` and `draft_count`.

    The steps bring those up to date, and leave the lasting number of each draft in `numbers`.
    """

    def __init__(self, passes: Passes, parents: vy.Array, memory: Memory) -> None:
        rows = len(passes.image.classes)
        self._passes, self._parents = passes, parents
        self.marks = marks = memory.zeros(3, vy.u32)
        self.first_row, self.class_count, self.draft_count = marks[0:1], marks[1:2], marks[2:3]
        self.numbers = memory.zeros(rows, vy.u32)
        self._first_rows, self._ranks = memory.zeros(rows, vy.u32), memory.zeros(rows + 1, vy.u32)

    def steps(self) -> list[vy.Step]:
        """Steps for an image whose classes and children are all roots."""
        passes, image, parents = self._passes, self._passes.image, self._parents
        first_rows, ranks, numbers = self._first_rows, self._ranks, self.numbers
        lasting, drafts = self.class_count, self.draft_count
        return [
            vy.fill(first_rows, NONE),
            *passes.rows(find_first_rows, image.classes, first_rows, lasting),
            *passes.rows(mark_first_rows, image.classes, first_rows, ranks, lasting),
            *scan_steps(ranks, ranks, exclusive=True),
            *passes.rows(number_drafts, parents, first_rows, ranks, numbers, lasting, count=drafts),
            *passes.rows(renumber, image.classes, numbers, lasting),
            *passes.edges(renumber, image.children, numbers, lasting),
            *passes.rows(release_drafts, parents, lasting, count=drafts),
            count_classes.step(ranks, image.row_count, self.marks, shape=1),
        ]
