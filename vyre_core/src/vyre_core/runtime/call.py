"""A call that has been checked, compiled and allocated, and can be run again and again."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vyre_core.errors import (
    BackendError,
    CompileFailed,
    DispatchFailed,
    InvalidResource,
    as_backend_error,
    driver_failures,
)
from vyre_core.optimise.sequence import optimise
from vyre_core.plan.plan import Plan
from vyre_core.runtime.bind import Binder
from vyre_core.runtime.driver import Executable, MemoryDriver, Stats
from vyre_core.runtime.memory.borrowed import check_overlaps
from vyre_core.runtime.memory.heap import Allocation, Heap
from vyre_core.runtime.reads import Readout, pack, read_region
from vyre_core.runtime.resolve import Resolver
from vyre_core.runtime.steps import Readable, Step, check_steps

_NOTHING = np.empty(0, np.uint8)


@dataclass(frozen=True)
class Target:
    """All that a call runs on."""

    driver: MemoryDriver
    prepare: Callable[[Plan, Stats], Executable]
    heap: Heap
    stats: Stats
    optimize: bool
    is_prepared: bool = False


class Call:
    """The one path from steps to results. The backend's lock guards it.

    A call owns its scratch memory. It ends when `release` is called, or when any memory that it
    uses is freed, so that a driver's graph never outlives its pointers.
    """

    def __init__(self, target: Target, steps: tuple[Step, ...], reads: Sequence[Readable]) -> None:
        self._target = target
        self._executable: Executable | None = None
        self.on_release: Callable[[], object] | None = None
        self.size = 1 + len(reads) + sum(step._size for step in check_steps(steps))
        resolver = Resolver(target.heap)
        self._allocations = resolver.allocations
        try:
            self._build(resolver, steps, reads)
            for allocation in self._allocations:
                allocation.on_release.add(self.release)
        except BaseException:
            self.release()
            target.heap.collect()
            raise

    def _build(self, resolver: Resolver, steps: Sequence[Step], reads: Sequence[Readable]) -> None:
        binder = Binder(resolver, self._target.driver)
        bound = binder.bind(steps)
        regions = [read_region(resolver, read) for read in reads]
        self._loans = list(resolver.loans.values())
        check_overlaps((loan.source, loan.is_written) for loan in self._loans)
        written = [loan for loan in self._loans if loan.is_written]
        ranges, extents = pack(regions + [loan.region for loan in written])
        self._returns = list(zip(written, extents[len(reads) :], strict=True))
        self.params = binder.params
        target = self._target
        plan = Plan(bound, ranges, binder.scalar_bytes, target.optimize, target.is_prepared)
        self._constants = b""
        if target.optimize:
            plan, self._constants = optimise(plan, target.driver.device)
        self._read_bytes = plan.read_bytes
        self.readout = Readout(reads, extents[: len(reads)], plan.read_bytes)
        self._only_waits = bool(reads) and not ranges

        def prepare() -> Executable:
            with driver_failures(CompileFailed, "preparing a sequence"):
                return target.prepare(plan, target.stats)

        self._executable = target.heap.with_room(prepare)

    @property
    def scratch_bytes(self) -> int:
        """The device memory that the call itself holds."""
        return sum(allocation.nbytes for allocation in self._scratch())

    def _scratch(self) -> list[Allocation]:
        return [allocation for allocation in self._allocations if allocation.is_scratch]

    def run(self, scalars: bytes) -> NDArray[np.uint8]:
        """Run the steps, and return the bytes that `readout` unpacks."""
        if self._executable is None:
            raise InvalidResource(
                "Memory that this prepared sequence uses has been freed.",
                "prepare it again with live arrays, and free them after its last run.",
            )
        target = self._target
        try:
            for loan in self._loans:
                target.driver.write(loan.region.allocation.memory, 0, loan.source.contents())
                target.stats.bytes_uploaded += loan.region.nbytes
            packed = self._executable(scalars + self._constants)
            if self._only_waits:
                target.stats.waits += 1
                target.driver.wait()
        except BackendError:
            raise
        except Exception as error:
            raise as_backend_error(error, DispatchFailed, "running a sequence") from error
        if packed is None:
            return _NOTHING
        target.stats.bytes_downloaded += self._read_bytes
        for loan, extent in self._returns:
            loan.source.write_back(packed[extent.start : extent.stop])
        return packed

    def release(self) -> None:
        """Let go of the driver's executable and of all memory."""
        # In this order, Ctrl-C can neither lose the scratch nor leave an ended call in the cache.
        self._target.heap.dropped.extend(self._scratch())
        if self.on_release:
            self.on_release()
            self.on_release = None
        self._executable = None
        self._loans, self._returns = [], []
        for allocation in self._allocations:
            allocation.on_release.discard(self.release)
        self._allocations = set()
