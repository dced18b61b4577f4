"""A plan: a call's steps, checked and bound to numbered slots of memory.

It names no allocation and holds no scalar's value, so it serves every call of its structure.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from vyre_core.ir.program import Program
from vyre_core.ir.types import DataType, Triple

# The bytes that one scalar takes in a call's scalars.
SCALAR_BYTES = 8
MOST_ROUNDS = (1 << 32) - 1
# The u32 in a loop's `spare`.
SPARE_WORDS = 32


class View(NamedTuple):
    """An array of `dtype`, starting `byte_offset` bytes into the memory that a call has in `slot`.

    `address` is not the device's. It places the first byte in one space that all of a plan's
    slots share, with the overlaps and the alignment that their memory has.
    """

    slot: int
    byte_offset: int
    shape: tuple[int, ...]
    dtype: DataType
    address: int

    @property
    def length(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The size in bytes."""
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def extent(self) -> tuple[int, tuple[int, ...], DataType]:
        """Equal for views that are the same array."""
        return self.address, self.shape, self.dtype

    def overlaps(self, other: View) -> bool:
        """Whether the two share a byte."""
        first, second = (self, other) if self.address <= other.address else (other, self)
        return second.address < first.address + first.nbytes and 0 not in second.shape

    def contains(self, other: View) -> bool:
        """Whether all of the other's bytes are among its own."""
        return 0 <= other.address - self.address <= self.nbytes - other.nbytes

    def part(self, first: int, length: int) -> View:
        """A run of its elements."""
        skip = first * self.dtype.itemsize
        return View(self.slot, self.byte_offset + skip, (length,), self.dtype, self.address + skip)


class CallScalar(NamedTuple):
    """A scalar that each run supplies, at this offset in its scalars."""

    offset: int


class Serial(int):
    """A scalar that only names its step in the log, so that no pass depends on its value."""


# A scalar that the plan itself fixes is given by its bits. A `View` is one element on the device,
# which the launch never writes. Core turns that into a buffer before a driver sees the plan.
Scalar: TypeAlias = int | CallScalar | View


@dataclass(frozen=True, eq=False, slots=True)
class Dispatch:
    """One launch, with at least one lane.

    `views` follow the program's bound buffers, and `scalars` its scalars. `limit` is a u32 that
    lowers `lanes[0]` when the launch starts; the launch itself never writes it. `native` is set
    for a `NativeStep` of the driver's own, and is to be run instead of the program. `notes` say
    what the optimiser and the passes have done, and `origin` is the launch before it was lowered.
    `log` is where its failures go, if it can have any, and `scratch` where its sums are made. Those
    have no more than `most_terms`.
    """

    program: Program
    views: tuple[View, ...]
    lanes: Triple
    scalars: tuple[Scalar, ...]
    limit: View | None
    label: str
    native: object = None
    notes: tuple[str, ...] = ()
    origin: Dispatch | None = None
    log: View | None = None
    scratch: View | None = None
    most_terms: int = 1 << 64

    @property
    def structure(self) -> tuple[object, ...]:
        """Equal for launches that differ only in their labels and in the scalars of a call."""
        fixed = [None if isinstance(s, CallScalar | Serial) else s for s in self.scalars]
        return id(self.program), self.views, self.lanes, self.limit, self.native, *fixed

    @property
    def device_scalars(self) -> dict[int, View]:
        """The scalars that lie on the device, by their places."""
        return {place: s for place, s in enumerate(self.scalars) if isinstance(s, View)}


@dataclass(frozen=True, eq=False, slots=True)
class Loop:
    """Up to `times` rounds of `body`, and at least one unless it has a `limit`.

    The u32 `flag` is cleared before each round, and the loop ends if a round leaves it 0. The
    u32 `rounds` then receives the number of rounds that ran. Once the u32 `stop` is not 0, a lane
    has failed, and the loop should end soon, after any round.

    `limit` is a u32 that lowers `times`, perhaps to 0, and that the loop never writes. A loop that
    `is_when` has a limit, a `times` of 1 and no other word, and its steps see the round of the
    loop around it. Core's passes keep counts in `spare`, and `explain` shows `times` only if
    the repeat `has_count`. A driver ignores both.
    """

    body: tuple[PlanStep, ...]
    times: int
    flag: View | None
    rounds: View | None
    label: str = "repeat"
    stop: View | None = None
    must_settle: bool = False
    limit: View | None = None
    is_when: bool = False
    spare: View | None = None
    has_count: bool = False


PlanStep: TypeAlias = Dispatch | Loop


@dataclass(frozen=True, eq=False, slots=True)
class Plan:
    """Steps to run, and then bytes to read.

    Each run supplies `scalar_bytes` bytes, in which every scalar is little-endian and padded with
    zeros to 8 bytes. `reads` are disjoint and not empty, and a run returns their bytes in order.

    With `optimize`, core has optimised the steps, `notes` say what it had to leave, and the
    driver may use its own faster forms. A plan that `is_prepared` is worth more compiling.
    """

    steps: tuple[PlanStep, ...]
    reads: tuple[View, ...]
    scalar_bytes: int
    optimize: bool = False
    is_prepared: bool = False
    notes: tuple[str, ...] = ()

    @property
    def read_bytes(self) -> int:
        """The size of what a run returns."""
        return sum(read.nbytes for read in self.reads)


def in_rounds(count: int) -> str:
    """Such as "1 round" and "1,000 rounds"."""
    return "1 round" if count == 1 else f"{count:,} rounds"


def dispatches(steps: Iterable[PlanStep]) -> Iterator[Dispatch]:
    """Every dispatch once, those inside loops included."""
    for step in steps:
        if isinstance(step, Loop):
            yield from dispatches(step.body)
        else:
            yield step


def with_dispatches(
    steps: Iterable[PlanStep], change: Callable[[Dispatch], Dispatch]
) -> tuple[PlanStep, ...]:
    """The steps with every dispatch changed, those inside loops included."""
    return tuple(
        [
            replace(step, body=with_dispatches(step.body, change))
            if isinstance(step, Loop)
            else change(step)
            for step in steps
        ]
    )


def uses(steps: Iterable[PlanStep]) -> Iterator[tuple[View, bool]]:
    """Each view that the steps use, and whether they may write it."""
    for step in steps:
        if step.limit:
            yield step.limit, False
        if isinstance(step, Loop):
            yield from ((word, True) for word in (step.flag, step.rounds) if word)
            yield from uses(step.body)
            continue
        yield from ((view, False) for view in step.device_scalars.values())
        for buffer, view in zip(step.program.bound_buffers, step.views, strict=True):
            yield view, buffer.name in step.program.written
