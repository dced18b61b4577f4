"""A round's steps in a form that any block can run its share of.

A field is an array of the whole shape, of which a block has its own part. A table is any other
array, of which every block has a copy.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

import vyre_core as vy

# A number of elements along each axis of the array.
Distances: TypeAlias = NDArray[np.object_]


@dataclass(frozen=True)
class Block:
    """The elements that a task holds, and the `own` ones, whose results it gives.

    `too_far` receives, for each axis, the halo that a checked access has turned out to need.
    """

    shape: tuple[int, ...]
    held: Sequence[range]
    own: Sequence[range]
    fields: Sequence[vy.Array]
    tables: Sequence[vy.Array]
    too_far: vy.Array


class Rows(NamedTuple):
    """A run of a field's rows."""

    field: int
    dtype: vy.DataType
    rows: range

    def on(self, block: Block) -> vy.Array:
        """Those that the block holds."""
        start, stop = (max(0, end - block.held[0].start) for end in _ends(self.rows))
        return block.fields[self.field][start:stop].view(self.dtype)


class TableView(NamedTuple):
    """An array in a table's bytes."""

    table: int
    dtype: vy.DataType
    part: slice
    shape: tuple[int, ...]

    def on(self, block: Block) -> vy.Array:
        """The block's copy."""
        return block.tables[self.table][self.part].view(self.dtype).reshape(self.shape)


class Origin(NamedTuple):
    """The first index or lane that a block has, of those whose 0 lies at `shift` along `axis`."""

    axis: int
    shift: int
    multiple: int = 1

    def on(self, block: Block) -> int:
        """Its value, rounded down to the multiple."""
        start = block.held[self.axis].start
        return max(0, start - self.shift) // self.multiple * self.multiple if start else 0


class Cut(NamedTuple):
    """How a launch is cut along one axis of the array, which `lane_axis` follows.

    A lane's effects land within `spread` of its place. They depend on data within `reach`.
    """

    lane_axis: int
    origin: Origin
    spread: int
    reach: int


@dataclass(frozen=True)
class Launch:
    """A launch of a shifted program, which takes its `origins` after the `scalars`.

    Then come two scalars for the round, if it `has_round`, and if it `is_checked`, the first lane
    to check and the end of those for each cut. A checked program's last buffer is `too_far`.
    """

    program: vy.Program
    resources: Sequence[Any]
    scalars: Sequence[Any]
    lanes: tuple[int, int, int]
    cuts: Sequence[Cut]
    origins: Sequence[Origin]
    reach: Distances
    has_round: bool
    is_checked: bool
    checks_stores: bool

    def on(self, block: Block, margin: Distances, round_index: int | None) -> list[vy.Step]:
        """The block's lanes. Later steps need the results within `margin` of its own elements."""
        lanes, scalars = list(self.lanes), [*self.scalars, *(o.on(block) for o in self.origins)]
        if self.has_round:
            scalars += [1, 0] if round_index is None else [0, round_index]
        for lane_axis, origin, spread, _ in self.cuts:
            axis, shift, multiple = origin
            stop, size = self.lanes[lane_axis], block.shape[axis]
            if block.held[axis].stop < size:
                stop = min(stop, -((shift - block.held[axis].stop) // multiple) * multiple)
            lanes[lane_axis] = max(0, stop - origin.on(block))
            if self.is_checked:
                # The other lanes work on stale data, and their results are dropped.
                own, extra = block.own[axis], margin[axis] + spread
                first, end = own.start - extra, own.stop + extra
                scalars += [first - shift if first > 0 else 0, end - shift if end < size else stop]
        resources = [r.on(block) if isinstance(r, Rows | TableView) else r for r in self.resources]
        resources += [block.too_far] if self.is_checked else []
        return [vy.ResidentDispatchStep(self.program, resources, scalars=scalars, lanes=lanes)]


@dataclass(frozen=True)
class Fill:
    """`vy.fill`."""

    rows: Rows
    value: Any
    reach: Distances
    is_checked = False

    def on(self, block: Block, margin: Distances, round_index: int | None) -> list[vy.Step]:
        """The fill of the rows that the block holds."""
        return [vy.fill(self.rows.on(block), self.value)]


@dataclass(frozen=True)
class Copy:
    """`vy.copy`."""

    src: Rows
    dst: Rows
    reach: Distances
    is_checked = False

    def on(self, block: Block, margin: Distances, round_index: int | None) -> list[vy.Step]:
        """The copy of the rows of which the block holds both ends."""
        held, sides = block.held[0], (self.src, self.dst)
        start = max(0, *(held.start - side.rows.start for side in sides))
        stop = max(0, min(held.stop - side.rows.start for side in sides))
        return [vy.copy(*(side._replace(rows=side.rows[start:stop]).on(block) for side in sides))]


@dataclass(frozen=True)
class Repeat:
    """`vy.repeat` with a fixed count."""

    body: Sequence[Step]
    times: int
    reach: Distances
    is_checked: bool

    def on(self, block: Block, margin: Distances, round_index: int | None) -> list[vy.Step]:
        """The repeat, unrolled if the lanes to check change from round to round."""
        if not (self.is_checked and self.reach.any()):
            return [vy.repeat(steps_on(self.body, block, margin, None), self.times)]
        margins = (margin + self.reach // self.times * left for left in reversed(range(self.times)))
        return [step for k, m in enumerate(margins) for step in steps_on(self.body, block, m, k)]


Step: TypeAlias = Launch | Fill | Copy | Repeat


def steps_on(
    steps: Sequence[Step], block: Block, margin: Distances, round_index: int | None
) -> list[vy.Step]:
    """A block's share of some steps. A `round_index` of None leaves it to the enclosing repeat."""
    shares = []
    for step in reversed(steps):
        shares.append(step.on(block, margin, round_index))
        margin = margin + step.reach
    return [step for share in reversed(shares) for step in share]


def _ends(rows: range) -> tuple[int, int]:
    return rows.start, max(rows.start, rows.stop)
