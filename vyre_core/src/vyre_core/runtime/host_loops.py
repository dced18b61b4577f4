"""Walks a plan on the host, reading each flag and each limit back from the device."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vyre_core.ir.types import Triple
from vyre_core.plan.plan import Dispatch, Loop, Plan, PlanStep, View
from vyre_core.runtime.driver import MemoryDriver, Slot
from vyre_core.schedule.costs import seconds

# A loop waits to see whether a lane has failed only after so much work has been queued, or done.
_LOOK_SECONDS = 0.3


@dataclass(frozen=True)
class HostLoops:
    """An `Executable`. `launch` gets a step, its lanes after any limit, scalars and a round."""

    driver: MemoryDriver
    plan: Plan
    slots: Sequence[Slot]
    launch: Callable[[Dispatch, Triple, bytes, int], None]
    read: Callable[[Sequence[View]], NDArray[np.uint8]]

    def __call__(self, scalars: bytes) -> NDArray[np.uint8] | None:
        self._run(self.plan.steps, scalars, 0)
        return self.read(self.plan.reads) if self.plan.reads else None

    def _run(self, steps: Sequence[PlanStep], scalars: bytes, round_index: int) -> None:
        for step in steps:
            if isinstance(step, Loop):
                times = min(step.times, self._read_word(step.limit)) if step.limit else step.times
                if not step.is_when:
                    self._loop(step, times, scalars)
                elif times:
                    self._run(step.body, scalars, round_index)
            elif not step.limit:
                self.launch(step, step.lanes, scalars, round_index)
            elif lanes := min(step.lanes[0], self._read_word(step.limit)):
                self.launch(step, (lanes, *step.lanes[1:]), scalars, round_index)

    def _loop(self, loop: Loop, times: int, scalars: bytes) -> None:
        # Steps without lanes leave a body empty, and counting to 2^32 here would take minutes.
        done = 0 if loop.body or loop.flag else times
        has_failed = self._looker(loop, times)
        while done < times:
            if loop.flag:
                self._write_word(loop.flag, 0)
            self._run(loop.body, scalars, done)
            done += 1
            if (loop.flag and not self._read_word(loop.flag)) or has_failed(done):
                break
        if loop.rounds:
            self._write_word(loop.rounds, done)

    def _looker(self, loop: Loop, times: int) -> Callable[[int], bool]:
        """Says, after so many rounds, whether the loop is to stop."""
        if not (stop := loop.stop):
            return lambda done: False
        each, due = seconds(loop.body, self.driver.device), time.monotonic() + _LOOK_SECONDS
        stride = int(_LOOK_SECONDS / each) + 1

        def has_failed(done: int) -> bool:
            nonlocal due
            if done == times or (done % stride and time.monotonic() < due):
                return False
            word, due = self._read_word(stop), time.monotonic() + _LOOK_SECONDS
            return bool(word)

        return has_failed

    def _write_word(self, word: View, value: int) -> None:
        data = memoryview(value.to_bytes(4, "little"))
        self.driver.write(self.slots[word.slot].memory, word.byte_offset, data)

    def _read_word(self, word: View) -> int:
        return int.from_bytes(self.read([word]).data, "little")
