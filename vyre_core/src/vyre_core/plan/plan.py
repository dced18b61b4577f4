"""A plan: a call's steps, checked and bound to a driver's memory."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

from vyre_core.ir.program import Program
from vyre_core.ir.types import Triple
from vyre_core.runtime.driver import Binding, grid_for

# The bytes that one scalar takes in a call's scalars.
SLOT = 8


@dataclass(frozen=True, eq=False, slots=True)
class Dispatch:
    """One launch, with at least one lane.

    `scalar_offsets` say where each of the program's scalars lies in the call's scalars. `limit`
    is a u32 that lowers `lanes[0]` when the launch starts; the launch itself never writes it.
    `native` is set for a `NativeStep` of the driver's own, and is to be run instead of the program.
    """

    program: Program
    bindings: tuple[Binding, ...]
    lanes: Triple
    scalar_offsets: tuple[int, ...]
    limit: Binding | None
    label: str
    native: object = None

    @property
    def grid(self) -> Triple:
        """The workgroups that cover the lanes before any limit."""
        return grid_for(self.lanes, self.program.workgroup)


@dataclass(frozen=True, eq=False, slots=True)
class Loop:
    """Up to `times` rounds of `body`, and at least one.

    The u32 `flag` is cleared before each round, and the loop ends if a round leaves it 0. The
    u32 `rounds` then receives the number of rounds that ran.
    """

    body: tuple[PlanStep, ...]
    times: int
    flag: Binding | None
    rounds: Binding | None
    label: str = "repeat"


PlanStep: TypeAlias = Dispatch | Loop


@dataclass(frozen=True, eq=False, slots=True)
class Plan:
    """Steps to run, and then bytes to read.

    Scalar values are not part of a plan. Each run supplies `scalar_bytes` bytes, in which every
    scalar is little-endian and padded with zeros to 8 bytes. `reads` are disjoint and not
    empty, and a run returns their bytes back to back.

    With `optimize`, core has optimised the steps, `notes` say what it had to leave, and the
    driver may use its own faster forms. A plan that `is_prepared` is worth more compiling.
    """

    steps: tuple[PlanStep, ...]
    reads: tuple[Binding, ...]
    scalar_bytes: int
    optimize: bool = False
    is_prepared: bool = False
    notes: tuple[str, ...] = ()

    @property
    def read_bytes(self) -> int:
        """The size of what a run returns."""
        return sum(read.nbytes for read in self.reads)


def dispatches(steps: Iterable[PlanStep]) -> Iterator[Dispatch]:
    """Every dispatch once, those inside loops included."""
    for step in steps:
        if isinstance(step, Loop):
            yield from dispatches(step.body)
        else:
            yield step
