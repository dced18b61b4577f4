"""What lies behind a backend's doors: its driver, memory and caches, and the lock on them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from vyre_core.errors import (
    BackendError,
    BackendUnavailable,
    DeviceLost,
    DispatchFailed,
    InvalidLaunch,
    OutOfMemory,
    driver_failures,
)
from vyre_core.runtime import forks, shutdown
from vyre_core.runtime.cache import CallCache, PlanCache, structure_of
from vyre_core.runtime.call import Call
from vyre_core.runtime.driver import Driver, PlanDriver, Stats
from vyre_core.runtime.lock import FairLock
from vyre_core.runtime.log import Log
from vyre_core.runtime.memory.array import StridedArray
from vyre_core.runtime.memory.heap import Heap
from vyre_core.runtime.planned import PREPARED_RUNS, Target
from vyre_core.runtime.steps import Key, Readable, Step, call_signature
from vyre_core.runtime.stepwise import Stepwise
from vyre_core.runtime.transfers import gathered

_PREPARED: Key = ("prepared", ())


class Engine:
    """Every call is made inside `with engine.lock:`, and begins with `engine.enter()`."""

    def __init__(self, driver: Driver | PlanDriver, name: str, optimize: bool, tile: bool) -> None:
        self.driver = driver
        self.stats = Stats()
        self._name = name
        self._calls = CallCache()
        self._plans = PlanCache()
        self.heap = Heap(driver, self.stats, self._forget)
        self.planner = driver if isinstance(driver, PlanDriver) else Stepwise(driver)
        self.log = Log(driver, self.planner.prepare, self.heap, self.stats)
        self.target = Target(
            driver, self.planner.prepare, self.heap, self.stats, self.log, optimize, tile=tile
        )
        self.lock = FairLock()
        self._closed = self._is_forked = False
        self._after_fork = getattr(driver, "after_fork", "works")
        forks.watch(name, self._after_fork, self._note_fork)
        shutdown.watch(self._wait_at_exit)

    def _note_fork(self) -> None:
        """In a child, end the backend without touching the driver, whose device is the parent's."""
        # A call that another thread was making will never end here.
        was_in_a_call = self.lock.reset()
        if not self._closed and (was_in_a_call or self._after_fork != "works"):
            self._closed = self._is_forked = True

    def enter(self) -> None:
        """Begin a call, with the lock held."""
        if self._closed:
            if self._is_forked:
                survives = self._after_fork == "works"
                raise (forks.interruption if survives else forks.refusal)(self._name)
            raise BackendUnavailable(
                f"The backend {self._name!r} has been closed.",
                "use it inside its with block, or open another.",
            )
        if self.heap.dropped:
            self.heap.collect()

    def counters(self) -> Stats:
        """A snapshot of the counters, which outlast the backend."""
        with self.lock:
            if not self._closed:
                self.heap.collect()
            return replace(self.stats)

    def wait(self) -> None:
        """Wait for all queued work, and raise any failure in it. The caller holds the lock."""
        if self.log.is_due:
            self.log.wait()
        else:
            self.stats.waits += 1
        with driver_failures(DispatchFailed, "waiting for the device"):
            self.driver.wait()

    def raise_again(self, error: BackendError) -> None:
        """Have the next call that waits raise a failure that may have gone unseen."""
        with self.lock:
            self.log.hold(error)

    def _wait_at_exit(self) -> None:
        # A daemon thread's call may never end, and this thread may be exiting from one of its own.
        with suppress(DeviceLost, BackendUnavailable):
            if not self._closed and self.lock.acquire(False):
                try:
                    self.wait()
                finally:
                    self.lock.release()

    def close(self, hears: bool) -> None:
        """Free all memory and let go of the device. If it `hears`, raise any lane's failure."""
        with self.lock:
            try:
                if hears and self.log.is_due and not self._closed:
                    with suppress(DeviceLost):
                        self.log.wait()
            finally:
                self._close()

    def _close(self) -> None:
        with driver_failures(DispatchFailed, "closing"):
            if not self._closed:
                self._closed = True
                self._forget()
                try:
                    self.heap.release_all()
                finally:
                    if close := getattr(self.driver, "close", None):
                        close()

    def _forget(self) -> None:
        self._calls.clear()
        self._plans.clear()
        self.log.shed()

    def run(
        self,
        steps: tuple[Step, ...],
        reads: tuple[Readable, ...],
        outputs: Sequence[Any] | None = None,
        known_as: tuple[Key, ...] | None = None,
    ) -> list[NDArray[Any]]:
        """Run a call. `known_as` are keys that the caller can find more quickly next time."""
        keys, scalars = call_signature(steps, reads)
        if keys is None:
            if StridedArray in map(type, reads):
                return self.run(*gathered(steps, reads), outputs)
        elif known_as is not None:
            keys = known_as
        with self.lock:
            self.enter()
            call = self._calls.get(keys)
            if call is not None:
                planned = call.planned
                planned.runs_left -= 1
                if planned.runs_left > 0:
                    return _finish(call, scalars, outputs)
                call.release()
            return self.run_first(
                self._call(self.target, keys, steps, reads), keys, scalars, outputs
            )

    def prepare(self, steps: tuple[Step, ...], reads: tuple[Readable, ...]) -> tuple[Call, bytes]:
        """A call that is to run many times, and its scalars. The caller holds the lock."""
        keys, scalars = call_signature(steps, reads)
        target = replace(self.target, is_prepared=True, runs=PREPARED_RUNS)
        return self._call(target, keys and (_PREPARED, *keys), steps, reads), scalars

    def _call(
        self,
        target: Target,
        keys: tuple[Key, ...] | None,
        steps: tuple[Step, ...],
        reads: tuple[Readable, ...],
    ) -> Call:
        """A new call, with the plan of an earlier one if there is one that is still the best."""
        structure, known = (None, []) if keys is None else structure_of(keys, self.heap.live)
        if (planned := self._plans.get(structure)) is not None:
            planned.runs_left -= 1
            if planned.runs_left > 0:
                # If its scratch does not fit, a new plan may do with less.
                with suppress(OutOfMemory):
                    return Call.reusing(target, planned, list(known))
            else:
                target = replace(target, runs=math.ceil(planned.next_runs))
        call = Call.planning(target, steps, reads, known)
        # Reads alone are quick to plan, and those of ever new slices would crowd out the rest.
        if structure is not None and steps:
            self._plans.offer(structure, call.planned)
        return call

    def run_first(
        self,
        call: Call,
        keys: tuple[Key, ...] | None,
        scalars: bytes,
        outputs: Sequence[Any] | None,
    ) -> list[NDArray[Any]]:
        """Run a new call, and end it unless the cache keeps it under `keys`."""
        is_kept = False
        try:
            is_kept = keys is not None and self._calls.offer(keys, call)
            if call.planned.params:
                raise InvalidLaunch(
                    f"The parameter {call.planned.params[0].param.name!r} has no value.",
                    "use backend.prepare for steps with vy.param, or give the number itself.",
                )
            return _finish(call, scalars, outputs)
        finally:
            if not is_kept:
                call.end()

    def run_again(self, known_as: tuple[Key, ...], scalars: bytes) -> bool:
        """Run the call of those keys with new scalars, if it or its plan is still cached."""
        with self.lock:
            if self._closed or self.heap.dropped:
                self.enter()
            call = self._calls.get(known_as)
            if call is not None:
                call.run(scalars)
                return True
            structure, known = structure_of(known_as, self.heap.live)
            if (planned := self._plans.get(structure)) is None:
                return False
            # An array that is made for one result may never come again, so its call is not kept.
            is_new = False
            for allocation in known:
                is_new, allocation.is_new = is_new or allocation.is_new, False
            if is_new and not planned.scratch_sizes:
                Call.run_once(self.target, planned, known, scalars)
            else:
                self.run_first(Call.reusing(self.target, planned, known), known_as, scalars, None)
            return True


def _finish(call: Call, scalars: bytes, outputs: Sequence[Any] | None) -> list[NDArray[Any]]:
    readout = call.planned.readout
    if outputs is None:
        return readout.arrays(call.run(scalars))
    targets = readout.targets(outputs)
    readout.deliver(call.run(scalars), targets)
    return []
