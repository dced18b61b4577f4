"""Runs a plan launch by launch, for drivers that do not take whole plans."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from vyre_core.driver import Binding, Driver, Executable, Kernel, Launch, Stats, grid_for
from vyre_core.errors import CompileFailed, driver_failures
from vyre_core.ir.program import Program
from vyre_core.plan.plan import Dispatch, Loop, Plan, PlanStep, dispatches

_KERNELS_KEPT = 1024


class Stepwise:
    """Gives any `Driver` the `prepare` of a `PlanDriver`. Loops and limits go through the host."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._kernel = lru_cache(_KERNELS_KEPT)(self._compile)

    def prepare(self, plan: Plan, stats: Stats) -> Executable:
        """Compile the plan's programs, and return what runs it."""
        kernels = {}
        for step in dispatches(plan.steps):
            before = self._kernel.cache_info().misses
            kernels[step] = self._kernel(step.program)
            stats.compiles += self._kernel.cache_info().misses - before
        return _Runner(self._driver, plan, kernels, stats)

    def _compile(self, program: Program) -> Kernel:
        with driver_failures(CompileFailed, f"compiling {program.name!r}"):
            return self._driver.compile(program)


class _Runner:
    def __init__(
        self, driver: Driver, plan: Plan, kernels: dict[Dispatch, Kernel], stats: Stats
    ) -> None:
        self._driver = driver
        self._plan = plan
        self._kernels = kernels
        self._stats = stats

    def __call__(self, scalars: bytes) -> NDArray[np.uint8] | None:
        self._run(self._plan.steps, scalars, 0)
        return self._read(self._plan.reads) if self._plan.reads else None

    def _run(self, steps: Sequence[PlanStep], scalars: bytes, round_index: int) -> None:
        for step in steps:
            if isinstance(step, Loop):
                self._loop(step, scalars)
            else:
                self._launch(step, scalars, round_index)

    def _loop(self, loop: Loop, scalars: bytes) -> None:
        # Steps without lanes leave a body empty, and counting to 2^32 here would take minutes.
        done = 0 if loop.body or loop.flag else loop.times
        while done < loop.times:
            if loop.flag:
                self._write_word(loop.flag, 0)
            self._run(loop.body, scalars, done)
            done += 1
            if loop.flag and not self._read_word(loop.flag):
                break
        if loop.rounds:
            self._write_word(loop.rounds, done)

    def _launch(self, step: Dispatch, scalars: bytes, round_index: int) -> None:
        program, lanes = step.program, step.lanes
        if step.limit:
            lanes = (min(lanes[0], self._read_word(step.limit)), *lanes[1:])
            if not lanes[0]:
                return
        values = tuple(
            np.frombuffer(scalars, scalar.dtype.numpy, 1, offset)[0]
            for scalar, offset in zip(program.scalars, step.scalar_offsets, strict=True)
        )
        grid = grid_for(lanes, program.workgroup)
        launch = Launch(program, grid, lanes, step.bindings, values, round_index, step.label)
        self._stats.launches += 1
        self._driver.launch(self._kernels[step], launch)

    def _write_word(self, word: Binding, value: int) -> None:
        self._driver.write(word.memory, word.byte_offset, memoryview(value.to_bytes(4, "little")))

    def _read_word(self, word: Binding) -> int:
        return int.from_bytes(self._read([word]).data, "little")

    def _read(self, reads: Sequence[Binding]) -> NDArray[np.uint8]:
        packed = np.empty(sum(read.nbytes for read in reads), np.uint8)
        self._stats.waits += 1
        self._driver.wait()
        rest = packed.data
        for read in reads:
            self._driver.read(read.memory, read.byte_offset, rest[: read.nbytes])
            rest = rest[read.nbytes :]
        return packed
