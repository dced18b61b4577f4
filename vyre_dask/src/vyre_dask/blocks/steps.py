"""A round's steps in a form that any block can run its share of.

A field is an array of the whole shape, of which a block has its own part. A table is any other
array, of which every block has a copy.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

import vyre_core as vy
from vyre_core.plugin import ATOMICS, SUMS

# A number of elements along each axis of the array.
# The statements that both load and store an element.
UPDATES = frozenset({*ATOMICS, *SUMS})

Distances: TypeAlias = NDArray[np.object_]

_FAR = 1 << 62


@dataclass(frozen=True)
class Block:
    """The elements that a task holds, and the `own` ones, whose results it gives.

    Along an axis that wraps around, `held` may start below 0 or end past the array.
    `too_far` receives, for each axis, the halo that a checked access has turned out to need.
    """

    shape: tuple[int, ...]
    held: Sequence[range]
    own: Sequence[range]
    fields: Sequence[vy.Array]
    tables: Sequence[vy.Array]
    too_far: vy.Array


class Time(NamedTuple):
    """When a step runs. Later steps need its results within `margin` of a block's own elements.

    The margin falls by `shrink` in each round of the innermost repeat that the block runs.
    `round_index` is the sequence's own, or None if it is that repeat's.
    """

    margin: Distances
    shrink: Distances
    round_index: int | None

    def before(self, reach: Distances) -> Time:
        """The time before steps that reach so far."""
        return self._replace(margin=self.margin + reach)


class Rows(NamedTuple):
    """A run of a field's rows."""

    field: int
    dtype: vy.DataType
    rows: range

    def on(self, block: Block) -> vy.Array:
        """Those that the block holds."""
        if len(self.rows) == block.shape[0]:
            return block.fields[self.field].view(self.dtype)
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
    """The first index or lane that a block has, of those whose 0 lies at `shift` along `axis`.

    `period` is the axis's length if it wraps around, and otherwise 0.
    """

    axis: int
    shift: int
    multiple: int = 1
    period: int = 0

    def on(self, block: Block) -> int:
        """Its value, rounded down to the multiple."""
        start = block.held[self.axis].start
        if self.period:
            return (start - self.shift) % self.period
        return max(0, start - self.shift) // self.multiple * self.multiple if start else 0


class Cut(NamedTuple):
    """How a launch is cut along one axis of the array, which `lane_axis` follows.

    A lane's stores land within `spread` of its place. They depend on data within `reach`.
    """

    lane_axis: int
    origin: Origin
    spread: int
    reach: int

    def lanes_on(self, block: Block, count: int) -> int:
        """How many lanes a block launches, where the whole array has `count`."""
        axis, shift, multiple, period = self.origin
        held = block.held[axis]
        if period:
            return len(held)
        if held.stop < block.shape[axis]:
            count = min(count, -((shift - held.stop) // multiple) * multiple)
        return max(0, count - self.origin.on(block))

    def needed_on(self, block: Block, time: Time) -> tuple[int, int, int]:
        """The first and the end of the block's lanes that matter, and what each round takes off."""
        axis, shift, _, period = self.origin
        own, size = block.own[axis], block.shape[axis]
        start = block.held[axis].start if period else self.origin.on(block) + shift
        extra = time.margin[axis] + self.spread
        first, end = own.start - extra - start, own.stop + extra - start
        if not period or len(own) == size:
            # The lanes that overhang the array belong to the blocks at its edges.
            first, end = first if own.start else -_FAR, end if own.stop < size else _FAR
        return max(first, -_FAR), min(end, _FAR), time.shrink[axis] * (len(own) < size)


@dataclass(frozen=True)
class Launch:
    """A launch of a shifted program, which takes its `origins` after the `scalars`.

    Then come two scalars for the round, if it `has_round`, and if it `is_guarded`, the lanes that
    are needed along each cut. If it `checks_halo`, its last buffer is `too_far`.
    """

    program: vy.Program
    resources: Sequence[Any]
    scalars: Sequence[Any]
    lanes: tuple[int, int, int]
    cuts: Sequence[Cut]
    origins: Sequence[Origin]
    reach: Distances
    has_round: bool
    is_guarded: bool
    checks_halo: bool
    checks_stores: bool

    def on(self, block: Block, time: Time) -> list[vy.Step]:
        """The block's lanes."""
        lanes, scalars = list(self.lanes), [*self.scalars, *(o.on(block) for o in self.origins)]
        if self.has_round:
            scalars += [1, 0] if time.round_index is None else [0, time.round_index]
        for cut in self.cuts:
            lanes[cut.lane_axis] = cut.lanes_on(block, lanes[cut.lane_axis])
            scalars += cut.needed_on(block, time) if self.is_guarded else ()
        resources = [r.on(block) if isinstance(r, Rows | TableView) else r for r in self.resources]
        resources += [block.too_far] if self.checks_halo else []
        return [vy.ResidentDispatchStep(self.program, resources, scalars=scalars, lanes=lanes)]


@dataclass(frozen=True)
class Fill:
    """`vy.fill`."""

    rows: Rows
    value: Any
    reach: Distances
    is_guarded = False

    def on(self, block: Block, time: Time) -> list[vy.Step]:
        """The fill of the rows that the block holds."""
        return [vy.fill(self.rows.on(block), self.value)]


@dataclass(frozen=True)
class Copy:
    """`vy.copy`."""

    src: Rows
    dst: Rows
    reach: Distances
    is_guarded = False

    def on(self, block: Block, time: Time) -> list[vy.Step]:
        """The copy of the rows of which the block holds both ends."""
        held, sides = block.held[0], (self.src, self.dst)
        if len(self.src.rows) == block.shape[0]:
            return [vy.copy(*(side.on(block) for side in sides))]
        start = max(0, *(held.start - side.rows.start for side in sides))
        stop = max(0, min(held.stop - side.rows.start for side in sides))
        return [vy.copy(*(side._replace(rows=side.rows[start:stop]).on(block) for side in sides))]


@dataclass(frozen=True)
class Swap:
    """`vy.swap`, of the same rows of two fields."""

    a: Rows
    b: Rows
    reach: Distances
    is_guarded = False

    def on(self, block: Block, time: Time) -> list[vy.Step]:
        """The swap of the rows that the block holds."""
        return [vy.swap(self.a.on(block), self.b.on(block))]


@dataclass(frozen=True)
class Repeat:
    """`vy.repeat` with a fixed count."""

    body: Sequence[Step]
    times: int
    reach: Distances
    is_guarded: bool

    def on(self, block: Block, time: Time) -> list[vy.Step]:
        """The repeat. Its kernels see its rounds, even where those are written out."""

        def body(inner: Time, unrolled: int | None) -> list[vy.Step]:
            return steps_on(self.body, block, inner._replace(round_index=unrolled))

        each = self.reach // max(self.times, 1)
        return repeated(body, self.times, each, time, must_unroll(self.body))


Step: TypeAlias = Launch | Fill | Copy | Swap | Repeat


def must_unroll(body: Sequence[Step]) -> bool:
    """Whether a repeat of these steps has an inner one whose needed lanes depend on its round.

    A kernel can see only the round of the innermost repeat.
    """
    has_inner = any(isinstance(step, Repeat) and step.is_guarded for step in body)
    return has_inner and any(step.reach.any() for step in body)


def repeated(
    body: Callable[[Time, int | None], list[vy.Step]],
    times: int,
    each: Distances,
    time: Time,
    unrolls: bool,
) -> list[vy.Step]:
    """So many rounds, which reach `each`. `body` also gets the round, if that is written out."""
    if not unrolls:
        first = time.before(each * max(times - 1, 0))._replace(shrink=each)
        return [vy.repeat(body(first, None), times)]
    return [step for k in range(times) for step in body(time.before(each * (times - 1 - k)), k)]


def steps_on(steps: Sequence[Step], block: Block, time: Time) -> list[vy.Step]:
    """A block's share of some steps, the last of which runs at that time."""
    shares = []
    for step in reversed(steps):
        shares.append(step.on(block, time))
        time = time.before(step.reach)
    return [step for share in reversed(shares) for step in share]


def _ends(rows: range) -> tuple[int, int]:
    return rows.start, max(rows.start, rows.stop)
