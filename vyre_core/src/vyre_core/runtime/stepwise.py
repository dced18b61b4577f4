"""Runs a plan launch by launch, for drivers that do not take whole plans."""

from __future__ import annotations

import time
from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from vyre_core.errors import CompileFailed, driver_failures
from vyre_core.ir.program import Program
from vyre_core.ir.types import Triple
from vyre_core.optimise.specialise import Variant, specialise
from vyre_core.plan.plan import Dispatch, Plan, dispatches
from vyre_core.runtime.driver import Binding, Driver, Executable, Kernel, Launch, Stats, grid_for
from vyre_core.runtime.host_loops import HostLoops

_KERNELS_KEPT = 1024


class Stepwise:
    """Gives any `Driver` the methods of a `PlanDriver`. Loops and limits go through the host."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._compile_variant = getattr(driver, "compile_variant", None)
        self._kernel = lru_cache(_KERNELS_KEPT)(self._compile)

    def prepare(self, plan: Plan, stats: Stats) -> Executable:
        """Compile the plan's programs, and return what runs it."""
        before = self._kernel.cache_info().misses
        kernels = {step: self._compiled(step) for step in dispatches(plan.steps)}
        stats.compiles += self._kernel.cache_info().misses - before

        def launch(step: Dispatch, lanes: Triple, scalars: bytes, round_index: int) -> None:
            stats.launches += 1
            step, kernel = kernels[step]
            self._driver.launch(kernel, _launch_of(step, lanes, scalars, round_index))

        return HostLoops(self._driver, plan, launch, partial(self._read, stats))

    def explain(self, plan: Plan) -> str:
        """Each distinct source, if the driver can show it."""
        if not (source := getattr(self._driver, "source", None)):
            return ""
        special = (self._specialised(step) for step in dispatches(plan.steps))
        return "\n\n".join(source(*key) for key in {(s.program, v): None for s, v in special})

    def time_launch(self, step: Dispatch, scalars: bytes, round_index: int) -> float:
        """Run one launch by itself, and return its wall time in seconds."""
        step, kernel = self._compiled(step)
        launch = _launch_of(step, step.lanes, scalars, round_index)
        self._driver.wait()
        start = time.perf_counter()
        self._driver.launch(kernel, launch)
        self._driver.wait()
        return time.perf_counter() - start

    def _specialised(self, step: Dispatch) -> tuple[Dispatch, Variant]:
        return specialise(step) if self._compile_variant else (step, Variant())

    def _compiled(self, step: Dispatch) -> tuple[Dispatch, Kernel]:
        step, variant = self._specialised(step)
        return step, self._kernel(step.program, variant)

    def _compile(self, program: Program, variant: Variant) -> Kernel:
        with driver_failures(CompileFailed, f"compiling {program.name!r}"):
            if self._compile_variant:
                return self._compile_variant(program, variant)
            return self._driver.compile(program)

    def _read(self, stats: Stats, reads: Sequence[Binding]) -> NDArray[np.uint8]:
        packed = np.empty(sum(read.nbytes for read in reads), np.uint8)
        stats.waits += 1
        self._driver.wait()
        rest = packed.data
        for read in reads:
            self._driver.read(read.memory, read.byte_offset, rest[: read.nbytes])
            rest = rest[read.nbytes :]
        return packed


def _launch_of(step: Dispatch, lanes: Triple, scalars: bytes, round_index: int) -> Launch:
    values = tuple(
        np.frombuffer(scalars, scalar.dtype.numpy, 1, offset)[0]
        for scalar, offset in zip(step.program.scalars, step.scalar_offsets, strict=True)
    )
    grid = grid_for(lanes, step.program.workgroup)
    return Launch(step.program, grid, lanes, step.bindings, values, round_index, step.label)
