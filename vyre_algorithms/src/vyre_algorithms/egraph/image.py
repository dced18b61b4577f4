"""The device image: all of an e-graph's columns in one allocation, filled by one upload."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

import vyre_core as vy
from vyre_algorithms._integers import Words
from vyre_algorithms.egraph.columns import Columns
from vyre_algorithms.egraph.waves import EGraphView

_ALIGNMENT = 32  # in words: each column starts a cache line


class Rows(NamedTuple):
    """An image's columns with an entry for each row, as one parameter of a kernel."""

    classes: vy.ReadWrite[vy.u32]
    ops: vy.ReadWrite[vy.u32]
    child_offsets: vy.ReadWrite[vy.u32]
    child_counts: vy.ReadWrite[vy.u32]
    costs: vy.ReadWrite[vy.f64]
    subsumed: vy.ReadWrite[vy.u32]
    origins: vy.ReadWrite[vy.u32]
    is_new: vy.ReadWrite[vy.u32]


@dataclass(frozen=True)
class Image:
    """Slices of `words`, which keep their size when rows are dropped. `counts` says what is used.

    All are u32 but `costs`, which is f64. docs/egraphs.md says what each holds.
    """

    words: vy.Array
    counts: vy.Array
    costs: vy.Array
    classes: vy.Array
    ops: vy.Array
    child_offsets: vy.Array
    child_counts: vy.Array
    subsumed: vy.Array
    origins: vy.Array
    is_new: vy.Array
    children: vy.Array
    owners: vy.Array
    group_classes: vy.Array
    group_offsets: vy.Array
    group_rows: vy.Array

    @property
    def rows(self) -> Rows:
        """The columns with an entry for each row."""
        return Rows(*(getattr(self, name) for name in Rows._fields))

    @property
    def row_count(self) -> vy.Array:
        """The rows in use, as a one-element array."""
        return self.counts[0:1]

    @property
    def child_count(self) -> vy.Array:
        """The children in use, as a one-element array."""
        return self.counts[1:2]

    @property
    def group_count(self) -> vy.Array:
        """The groups in use, as a one-element array."""
        return self.counts[2:3]


def image_over(words: vy.Array, view: EGraphView) -> Image:
    """The columns within an array of `image_words(view)` words."""
    columns = {name: words[place] for name, place in _layout(view).items()}
    columns["costs"] = columns["costs"].view(vy.f64)
    return Image(words, **columns)


def image_words(view: EGraphView) -> int:
    """The size of an image."""
    return int(_layout(view)["group_rows"].stop)


def pack(columns: Columns, view: EGraphView) -> Words:
    """The words of an e-graph's image."""
    rows = np.arange(view.row_count, dtype=np.uint32)
    child_counts = np.diff(columns.child_offsets)
    # Sorting the pairs as single words is several times quicker than a stable argsort.
    by_class = np.sort(columns.classes.astype(np.uint64) << 32 | rows)
    sorted_classes = (by_class >> 32).astype(np.int64)
    group_starts = np.flatnonzero(np.diff(sorted_classes, prepend=-1))
    contents: dict[str, ArrayLike] = {
        "counts": (view.row_count, view.child_count, view.eclass_group_count),
        "costs": columns.costs.view(np.uint32),
        "classes": columns.classes,
        "ops": columns.ops,
        "child_offsets": columns.child_offsets[:-1],
        "child_counts": child_counts,
        "subsumed": columns.subsumed,
        "origins": rows,
        "is_new": 1,
        "children": columns.children,
        "owners": np.repeat(rows, child_counts),
        "group_classes": sorted_classes[group_starts],
        "group_offsets": np.append(group_starts, view.row_count),
        "group_rows": by_class.astype(np.uint32),
    }
    words = np.zeros(image_words(view), np.uint32)
    for name, place in _layout(view).items():
        words[place] = contents[name]
    return words


def copy_steps(old: Image, new: Image) -> list[vy.Step]:
    """Steps that copy an image to the start of each column of one that is no smaller."""
    columns = [(getattr(old, name), getattr(new, name)) for name in vars(old) if name != "words"]
    return [vy.copy(source, target[: len(source)]) for source, target in columns]


def unpack(image: Image, view: EGraphView) -> tuple[Columns, Words]:
    """The rows that are in use, read from the device, and the number that each was uploaded as."""
    by_row = (image.classes, image.ops, image.child_offsets, image.costs, image.subsumed)
    reads = [column[: view.row_count] for column in (*by_row, image.origins)]
    classes, ops, offsets, costs, subsumed, origins, children = image.words.backend.run(
        [], read=[*reads, image.children[: view.child_count]]
    )
    offsets = np.append(offsets, np.uint32(view.child_count))
    return Columns(classes, ops, offsets, children, costs, subsumed != 0), origins


def _layout(view: EGraphView) -> dict[str, slice]:
    rows, groups = view.row_count, view.eclass_group_count
    by_row = ("classes", "ops", "child_offsets", "child_counts", "subsumed", "origins", "is_new")
    lengths = {
        "counts": 3,
        "costs": 2 * rows,
        **dict.fromkeys(by_row, rows),
        **dict.fromkeys(("children", "owners"), view.child_count),
        "group_classes": groups,
        "group_offsets": groups + 1,
        "group_rows": rows,
    }
    places, start = {}, 0
    for name, length in lengths.items():
        places[name] = slice(start, start + length)
        start += length + -length % _ALIGNMENT
    return places
