"""A plan bound to memory, which can be run again and again."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from vyre_core.checks.wording import Postponed
from vyre_core.errors import (
    CheckFailed,
    CompileFailed,
    DispatchFailed,
    InvalidResource,
    NotSettled,
    raise_from_driver,
)
from vyre_core.runtime.driver import Executable
from vyre_core.runtime.memory.heap import Allocation
from vyre_core.runtime.memory.host_memory import HostMemory
from vyre_core.runtime.planned import Planned, Target
from vyre_core.runtime.resolve import Loan, Resolver
from vyre_core.runtime.steps import Readable, Step

_NOTHING = np.empty(0, np.uint8)


class Call:
    """The one path from steps to results. The backend's lock guards it.

    A call owns its scratch memory. It ends when `release` is called, or when any memory that it
    uses is freed, so that a driver's graph never runs on pointers that are gone.
    """

    planned: Planned

    def __init__(self, target: Target) -> None:
        self._target = target
        self._executable: Executable | None = None
        self._with_header: Executable | None = None
        self._allocations: list[Allocation] = []
        self._loans: list[Loan] = []
        self._has_run = self._is_summing = False
        self.on_release: Callable[[], object] | None = None

    @staticmethod
    def planning(
        target: Target,
        steps: tuple[Step, ...],
        reads: Sequence[Readable],
        known: Sequence[Allocation] = (),
    ) -> Call:
        """A call with a new plan, whose first slots are for the `known` allocations."""
        call, resolver = Call(target), Resolver(target.heap, known)
        try:
            try:
                call.planned = Planned(target, resolver, steps, reads)
            finally:
                call._allocations = list(resolver.allocations)
            call._loans = list(resolver.loans.values())
            if call._loans and isinstance(target.driver, HostMemory):
                resolver.read_in_place()
            call._bind()
        except BaseException:
            call.end()
            raise
        return call

    @staticmethod
    def reusing(target: Target, planned: Planned, known: list[Allocation]) -> Call:
        """A call of a plan that was made for other arrays."""
        call = Call(target)
        call.planned, call._allocations = planned, known
        try:
            for nbytes in planned.scratch_sizes:
                known.append(target.heap.allocate(nbytes, is_scratch=True))
            call._bind()
        except BaseException:
            call.end()
            raise
        return call

    @staticmethod
    def run_once(target: Target, planned: Planned, known: list[Allocation], scalars: bytes) -> None:
        """Run a plan that has no scratch and no reads, and keep nothing."""
        call = Call(target)
        call.planned, call._allocations = planned, known
        call._executable = target.heap.with_room(call._bound)
        call.run(scalars)

    def _bind(self) -> None:
        self._executable = self._target.heap.with_room(self._bound)
        for allocation in self._allocations:
            allocation.on_release.add(self.release)

    def _bound(self, with_header: bool = False) -> Executable:
        try:
            planned = self.planned
            return (planned.bind_with_header if with_header else planned.bind)(self._allocations)
        except Exception as error:
            raise_from_driver(error, CompileFailed, "preparing a sequence")

    def run(self, scalars: bytes) -> NDArray[np.uint8]:
        """Run the steps, and return the bytes that the plan's `readout` unpacks."""
        if self._executable is None:
            raise InvalidResource(
                "Memory that this prepared sequence uses has been freed.",
                "prepare it again with live arrays, and free them after its last run.",
            )
        target, planned, executable = self._target, self.planned, self._executable
        log = target.log
        if planned.named:
            log.expect(planned.named)
        elif log.is_due and planned.read_bytes:
            if self._with_header is None:
                self._with_header = target.heap.with_room(partial(self._bound, True))
            executable = self._with_header
        overwritten = () if self._has_run else self._clear_stale()
        try:
            if planned.sums_slot is not None:
                self._start_sums(self._allocations[planned.sums_slot])
            for loan in self._loans:
                loan.source.check_unmasked()
                if loan.is_in_place:
                    continue
                if loan.is_written:
                    loan.source.check_writable()
                target.driver.write(loan.region.allocation.memory, 0, loan.source.contents())
                target.stats.bytes_uploaded += loan.region.nbytes
            packed, must_wait = executable(scalars), planned.only_waits or planned.prints
            if must_wait and not log.is_due:
                target.stats.waits += 1
                target.driver.wait()
        except Exception as error:
            if not (log.is_due and isinstance(error, Postponed | CheckFailed)):
                raise_from_driver(error, DispatchFailed, "running a sequence")
            # It is raised by the wait, after any earlier failure and what has been printed.
            log.hold(error.error if isinstance(error, Postponed) else error)
            if isinstance(error, Postponed):
                log.silence()
            packed = None
            must_wait = isinstance(error, CheckFailed) or planned.waits or planned.prints
        else:
            for allocation in overwritten:
                allocation.is_stale = False
            self._has_run, self._is_summing = True, False
        if packed is None:
            if must_wait and log.is_due:
                log.wait()
            return _NOTHING
        target.stats.bytes_downloaded += planned.read_bytes
        if log.is_due:
            try:
                log.hear(packed[planned.read_bytes :].tobytes())
            except NotSettled:
                self._write_back(packed)
                raise
            packed = packed[: planned.read_bytes]
        if planned.returned:
            self._write_back(packed)
        return packed

    def _start_sums(self, scratch: Allocation) -> None:
        """A run that was cut short may have left terms in the accumulators."""
        if self._is_summing and scratch.nbytes:
            self._target.driver.write(scratch.memory, 0, memoryview(bytes(scratch.nbytes)))
        self._is_summing = True

    def _write_back(self, packed: NDArray[np.uint8]) -> None:
        written = (loan for loan in self._loans if loan.is_written)
        for loan, extent in zip(written, self.planned.returned, strict=True):
            loan.source.write_back(packed[extent.start : extent.stop])

    def _clear_stale(self) -> list[Allocation]:
        """Clear the stale memory that the steps could show, and return the rest."""
        overwritten = []
        for slot, allocation in enumerate(self._allocations):
            if allocation.is_stale:
                if self.planned.overwrites(slot, allocation.nbytes, allocation.is_promised):
                    overwritten.append(allocation)
                else:
                    self._target.heap.clear(allocation)
        return overwritten

    def release(self) -> None:
        """Let go of the driver's executable and of all memory."""
        # In this order, Ctrl-C can neither lose the scratch nor leave an ended call in the cache.
        self._target.heap.dropped.extend([each for each in self._allocations if each.is_scratch])
        if self.on_release:
            self.on_release()
            self.on_release = None
        self._executable = self._with_header = None
        self._loans = []
        for allocation in self._allocations:
            allocation.on_release.discard(self.release)
        self._allocations = []

    def end(self) -> None:
        """Release the call, and free its scratch now."""
        self.release()
        self._target.heap.collect()
