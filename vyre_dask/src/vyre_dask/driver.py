"""The driver: memory and plans are numbers here, and the things themselves are on a worker."""

from __future__ import annotations

import itertools
import pickle
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyre_core import Program
from vyre_core.plugin import DeviceInfo, Executable, Plan, Slot, Stats, dispatches
from vyre_dask.link import Link
from vyre_dask.messages import Work
from vyre_dask.outline import identity, outline

# Allocations, uploads and frees go with the next message until they add up to this many bytes.
# A sequence is then one round trip even if it borrows host memory.
DEFERRED_BYTES = 8 << 20
_NOTE_BYTES = 256

PROGRAMS_KEPT = 4096


class DaskDriver:
    """One backend on one worker. Plans cross as they were given, and are optimised there."""

    takes_programs_as_written = True
    after_fork = "reopen"

    def __init__(self, link: Link, device: DeviceInfo, owned: ExitStack) -> None:
        self.device = replace(device, name=f"{device.name} at {link.address}")
        self._link = link
        self._owned = owned
        self._numbers = itertools.count()
        self._programs: dict[Hashable, int] = {}
        self._sizes: dict[int, int] = {}
        self._deferred = 0
        weakref.finalize(self, link.abort)

    def allocate(self, nbytes: int) -> int:
        """Zero-filled memory. If a small piece does not fit, the call that uses it says so."""
        return self._allocate(nbytes, is_zeroed=True)

    def allocate_empty(self, nbytes: int) -> int:
        """Memory that the worker need not clear."""
        return self._allocate(nbytes, is_zeroed=False)

    def clear(self, memory: int, nbytes: int) -> None:
        """Have the worker fill memory with zeros."""
        self._link.note("clear", memory)

    def _allocate(self, nbytes: int, is_zeroed: bool) -> int:
        memory = next(self._numbers)
        try:
            self._link.note("allocate", memory, nbytes, is_zeroed)
            if self._is_due(nbytes):
                self._link.call("require", memory)
        except BaseException:
            self._link.note("free", memory)
            raise
        self._sizes[memory] = nbytes
        return memory

    def free(self, memory: int) -> None:
        """Release memory. This never waits, so that a lost backend can still be closed."""
        self._link.note("free", memory)
        if self._is_due(self._sizes.pop(memory)):
            self._link.flush()

    def write(self, memory: int, byte_offset: int, data: memoryview) -> None:
        """Upload a copy of the bytes."""
        self._link.note("write", memory, byte_offset, np.frombuffer(data, np.uint8).copy())
        if self._is_due(data.nbytes):
            self._link.call("require", memory)

    def wait(self) -> None:
        """Wait for the worker's device."""
        self._deferred = 0
        self._link.call("wait")

    def prepare(self, plan: Plan, stats: Stats) -> Callable[[Sequence[Slot]], Executable]:
        """The plan goes with its first run, unless the user has asked to prepare it now."""
        return partial(self._bind, plan, stats)

    def _bind(self, plan: Plan, stats: Stats, slots: Sequence[Slot]) -> Executable:
        number = next(self._numbers)

        def run(scalars: bytes) -> NDArray[np.uint8] | None:
            self._deferred = 0
            packed, work = self._link.call("run", number, scalars)
            _count(work, stats)
            # What arrives may lie anywhere in a message, and core views it as wider types.
            return packed.copy() if plan.reads else None

        weakref.finalize(run, self._link.note, "forget_plan", number)
        self._define(number, plan, slots, {})
        if plan.is_prepared:
            _count(self._link.call("prepare", number), stats)
        return run

    def explain(self, plan: Plan, slots: Sequence[Slot], options: Mapping[str, Any]) -> str:
        """What the worker's backend makes of the plan."""
        number = next(self._numbers)
        try:
            self._define(number, plan, slots, options)
            return f"On the worker, {self.device.name}:\n{self._link.call('explain', number)}"
        finally:
            self._link.note("forget_plan", number)

    def close(self) -> None:
        """Close the worker's backend, and the cluster if it was started for this one."""
        self._owned.close()

    def _is_due(self, nbytes: int) -> bool:
        """Count a note, and say whether it is time to send them. On a lost link it always is."""
        self._deferred += nbytes + _NOTE_BYTES
        if self._deferred < DEFERRED_BYTES and not self._link.loss:
            return False
        self._deferred = 0
        return True

    def _define(
        self, number: int, plan: Plan, slots: Sequence[Slot], options: Mapping[str, Any]
    ) -> None:
        for step in dispatches(plan.steps):
            self._send_once(step.program)
        self._link.note("define_plan", number, outline(plan, slots, self._programs, options))
        while len(self._programs) > PROGRAMS_KEPT:
            self._link.note("forget_program", self._programs.pop(next(iter(self._programs))))

    def _send_once(self, program: Program) -> None:
        key = identity(program)
        number = self._programs.pop(key, None)
        if number is None:
            number = next(self._numbers)
            # Unlike JSON, this keeps the paths by which the worker's errors quote source lines.
            self._link.note("define_program", number, pickle.dumps(program))
        # The latest used is last, and so the last to be forgotten.
        self._programs[key] = number


def _count(work: Work, stats: Stats) -> None:
    stats.compiles += work.compiles
    stats.launches += work.launches
    stats.waits += work.waits
