"""All that a worker holds for one link. Its methods are the calls that a link can make."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyre_core import Backend, CheckFailed
from vyre_core.plugin import DeviceInfo, Stats
from vyre_dask.messages import Task, Work, pickled
from vyre_dask.outline import Outline
from vyre_dask.worker.inner import open_inner
from vyre_dask.worker.memory import Memory
from vyre_dask.worker.sequence import RemoteSequence, Source


class Session:
    """A backend, and what the client keeps on it, under numbers that the client chooses."""

    _backend: Backend

    def __init__(self) -> None:
        self._memory: dict[int, Memory] = {}
        self._sources: dict[int, Source] = {}
        self._sequences: dict[int, RemoteSequence] = {}
        self._task: tuple[Callable[[Any, Any], object], object] | None = None
        # What the latest setup has returned, by that setup's digest.
        self._states: dict[bytes, object] = {}

    def open(self, inner: str | None) -> DeviceInfo:
        """Open the backend. This is a link's first call."""
        self._backend = open_inner(inner)
        return self._backend.device

    def close(self) -> None:
        """Free everything. Closing twice, or without having opened, is harmless."""
        self._task = None
        for table in (self._states, self._sequences, self._sources, self._memory):
            table.clear()
        if hasattr(self, "_backend"):
            self._backend.close()

    # For the driver

    def allocate(self, memory: int, nbytes: int, is_zeroed: bool) -> None:
        """Take memory, if there is room."""
        self._memory[memory] = Memory(self._backend, nbytes, is_zeroed)
        self._memory[memory].reserve()

    def clear(self, memory: int) -> None:
        """Fill memory with zeros."""
        self._memory[memory].clear()

    def require(self, memory: int) -> None:
        """Raise unless the memory is on the device."""
        self._memory[memory].array()

    def write(self, memory: int, byte_offset: int, data: NDArray[np.uint8]) -> None:
        """Copy bytes in."""
        self._memory[memory].write(byte_offset, data)

    def free(self, memory: int) -> None:
        """Release memory. After Ctrl-C a client may free what it never got to allocate."""
        if freed := self._memory.pop(memory, None):
            freed.free()

    def wait(self) -> None:
        """Wait for the device."""
        self._backend.synchronize()

    def define_program(self, number: int, pickled_program: bytes) -> None:
        """Keep a program for the plans to come."""
        self._sources[number] = Source(pickled_program)

    def forget_program(self, number: int) -> None:
        """Leave a program to the plans that have it."""
        del self._sources[number]

    def define_plan(self, number: int, outline: Outline) -> None:
        """Keep a plan."""
        sequence = RemoteSequence(self._backend, outline, self._sources, self._memory)
        self._sequences[number] = sequence

    def forget_plan(self, number: int) -> None:
        """Drop a plan, if it came to be defined."""
        self._sequences.pop(number, None)

    def prepare(self, number: int) -> Work:
        """Compile and allocate all that a plan needs."""
        before = self._backend.stats()
        self._sequences[number].prepare()
        return self._work_since(before)

    def run(self, number: int, scalars: bytes) -> tuple[NDArray[np.uint8] | None, Work]:
        """Run a plan, and return its reads back to back."""
        before = self._backend.stats()
        reads = self._sequences[number].run(scalars)
        return np.concatenate(reads) if reads else None, self._work_since(before)

    def explain(self, number: int) -> str:
        """What the backend makes of a plan."""
        return self._sequences[number].explain()

    def _work_since(self, before: Stats) -> Work:
        now = self._backend.stats()
        return Work(
            now.compiles - before.compiles, now.launches - before.launches, now.waits - before.waits
        )

    # For the pool

    def begin(self, task: Task) -> None:
        """Take a map's function, and run its setup unless that was the latest to run."""
        self._task = None
        # An item that raised, or was interrupted, may have left a kernel's failure behind.
        with suppress(CheckFailed):
            self._backend.synchronize()
        function, digest = pickle.loads(task.function), task.setup_digest
        if digest is not None and digest not in self._states:
            assert task.setup is not None
            # The old state goes first, so that the two need not fit the device together.
            self._states.clear()
            state = pickle.loads(task.setup)(self._backend)
            self._backend.synchronize()
            self._states[digest] = state
        self._task = function, self._backend if digest is None else self._states[digest]

    def apply(self, item: bytes) -> bytes:
        """The pickled result of the map's function for a pickled item."""
        assert self._task
        function, state = self._task
        result = function(state, pickle.loads(item))
        # A kernel's failure would otherwise be raised by whichever item waits next.
        self._backend.synchronize()
        return pickled(result, "An item's result")
