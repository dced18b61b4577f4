"""What a plugin writes: a `Driver`, which `Backend` drives after checking everything once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from vyre_core.ir.program import Program
from vyre_core.ir.types import DataType, Triple
from vyre_core.plan.device import DeviceInfo
from vyre_core.plan.plan import Plan

# Both are the driver's own objects. Core only hands them back.
Memory: TypeAlias = Any
Kernel: TypeAlias = Any


@dataclass(slots=True)
class Stats:
    """What a backend has done since it opened. `live_bytes` is what its handles hold now."""

    live_bytes: int = 0
    compiles: int = 0
    launches: int = 0
    waits: int = 0
    bytes_uploaded: int = 0
    bytes_downloaded: int = 0


@dataclass(frozen=True, slots=True)
class Binding:
    """`length` elements of `dtype`, starting `byte_offset` bytes into a driver's memory.

    `address` places the first byte in one space that all of a backend's memory shares.
    `shape` has several axes only for a driver that takes programs as written.
    """

    memory: Memory
    byte_offset: int
    length: int
    dtype: DataType
    address: int
    shape: tuple[int, ...] = ()

    @property
    def nbytes(self) -> int:
        """The size in bytes."""
        return self.length * self.dtype.itemsize

    def overlaps(self, other: Binding) -> bool:
        """Whether the two share a byte."""
        end = min(self.address + self.nbytes, other.address + other.nbytes)
        return max(self.address, other.address) < end


@dataclass(frozen=True, slots=True)
class Launch:
    """One run of a kernel. No size in it is 0.

    `grid` is the fewest workgroups that cover `lanes`. Lanes past `lanes` must not run, unless
    `program.runs_whole_workgroups`. `bindings` follow `program.bound_buffers`, and `scalars`,
    which are NumPy scalars, follow `program.scalars`. `program` equals the one that was
    compiled but has this step's own source locations, and `label` names the step for messages.
    """

    program: Program
    grid: Triple
    lanes: Triple
    bindings: tuple[Binding, ...]
    scalars: tuple[Any, ...]
    round_index: int
    label: str


class MemoryDriver(Protocol):
    """What both kinds of driver have.

    Calls come one at a time, from any thread, and must take effect in order.
    A driver that holds more than memory may also define `close()`.

    One that does not work in a forked child sets `after_fork`: to "reopen" if the child can open
    another, and to "unusable" if not. Core then refuses the child's calls, and makes none itself.

    Programs come lowered, with one axis to a buffer and no calls, unless the driver has a true
    attribute `takes_programs_as_written`. Such a driver raises the failures of their checks itself.
    """

    device: DeviceInfo

    def allocate(self, nbytes: int) -> Memory:
        """Zero-filled memory. `nbytes` may be 0."""

    def free(self, memory: Memory) -> None:
        """Release memory once the work queued so far is done with it."""

    def write(self, memory: Memory, byte_offset: int, data: memoryview) -> None:
        """Copy bytes in. The caller may reuse `data` as soon as this returns."""

    def wait(self) -> None:
        """Return when all queued work is done, or raise what went wrong with it."""


@runtime_checkable
class ClearingDriver(Protocol):
    """What a driver adds so that core can skip clearing memory that a launch will overwrite."""

    def allocate_empty(self, nbytes: int) -> Memory:
        """Memory with any contents."""

    def clear(self, memory: Memory, nbytes: int) -> None:
        """Fill such memory, which has that size, with zeros."""


class Driver(MemoryDriver, Protocol):
    """A driver that runs one launch at a time. Core runs the loops.

    It may also define `source(program)`, which returns text for `backend.explain`.
    """

    def read(self, memory: Memory, byte_offset: int, into: memoryview) -> None:
        """Copy bytes out, and return when they are there. `wait` has been called first."""

    def compile(self, program: Program) -> Kernel:
        """Make a program ready to launch. Core caches the result."""

    def launch(self, kernel: Kernel, launch: Launch) -> None:
        """Run a kernel, or queue it."""


class Slot(Protocol):
    """The `memory` that a call has in one of a plan's slots, and its `address`."""

    memory: Memory
    address: int


class Executable(Protocol):
    """Any function that runs a plan on one call's memory."""

    def __call__(self, scalars: bytes, /) -> NDArray[np.uint8] | None:
        """Run the plan with these scalars, laid out as `Plan` says.

        If the plan has reads, wait and return a fresh array of `plan.read_bytes` bytes. If not,
        return None at once.
        """


@runtime_checkable
class PlanDriver(MemoryDriver, Protocol):
    """A driver that takes whole plans, to replay them as graphs or to send them elsewhere.

    It may also define `explain(plan, slots, options)`, which returns text for `backend.explain`
    given that call's keywords, and `time_launch(dispatch, slots, scalars, round_index)`, which
    runs one launch and returns its seconds.
    """

    def prepare(self, plan: Plan, stats: Stats) -> Callable[[Sequence[Slot]], Executable]:
        """A function that binds the plan to memory. Core calls it for each new set of arrays.

        Between them, the two compile and allocate all that the plan needs, and run none of it.
        They add their compiles to `stats`, and the executable its launches and waits. Core calls
        no executable once any of its memory has been freed.
        """


Preparer: TypeAlias = Callable[[Plan, Stats], Callable[[Sequence[Slot]], Executable]]
