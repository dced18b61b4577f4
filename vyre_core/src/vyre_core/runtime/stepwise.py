"""Runs a plan launch by launch, for drivers that do not take whole plans."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyre_core.errors import CompileFailed, driver_failures
from vyre_core.ir.program import Program
from vyre_core.ir.types import DataType, Triple
from vyre_core.plan.device import grid_for
from vyre_core.plan.plan import CallScalar, Dispatch, Plan, View, dispatches
from vyre_core.runtime.driver import Binding, Driver, Executable, Kernel, Launch, Slot, Stats
from vyre_core.runtime.host_loops import HostLoops

_KERNELS_KEPT = 1024


class Stepwise:
    """Gives any `Driver` the methods of a `PlanDriver`. Loops and limits go through the host."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._kernel = lru_cache(_KERNELS_KEPT)(self._compile)

    def prepare(self, plan: Plan, stats: Stats) -> Callable[[Sequence[Slot]], Executable]:
        """Compile the plan's programs, and return what binds it to memory."""
        before = self._kernel.cache_info().misses
        kernels = {step: self._kernel(step.program) for step in dispatches(plan.steps)}
        stats.compiles += self._kernel.cache_info().misses - before

        def bind(slots: Sequence[Slot]) -> Executable:
            launches = _Launches(slots)

            def launch(step: Dispatch, lanes: Triple, scalars: bytes, round_index: int) -> None:
                stats.launches += 1
                self._driver.launch(kernels[step], launches.of(step, lanes, scalars, round_index))

            return HostLoops(self._driver, plan, slots, launch, partial(self._read, slots, stats))

        return bind

    def explain(self, plan: Plan, slots: Sequence[Slot], options: Mapping[str, Any]) -> str:
        """Each distinct source, if that is asked for and the driver can show it."""
        if not options["source"] or not (source := getattr(self._driver, "source", None)):
            return ""
        return "\n\n".join(map(source, dict.fromkeys(s.program for s in dispatches(plan.steps))))

    def time_launch(
        self, step: Dispatch, slots: Sequence[Slot], scalars: bytes, round_index: int
    ) -> float:
        """Run one launch by itself, and return its wall time in seconds."""
        kernel = self._kernel(step.program)
        launch = _Launches(slots).of(step, step.lanes, scalars, round_index)
        self._driver.wait()
        start = time.perf_counter()
        self._driver.launch(kernel, launch)
        self._driver.wait()
        return time.perf_counter() - start

    def _compile(self, program: Program) -> Kernel:
        with driver_failures(CompileFailed, f"compiling {program.name!r}"):
            return self._driver.compile(program)

    def _read(
        self, slots: Sequence[Slot], stats: Stats, reads: Sequence[View]
    ) -> NDArray[np.uint8]:
        packed = np.empty(sum(read.nbytes for read in reads), np.uint8)
        stats.waits += 1
        self._driver.wait()
        rest = packed.data
        for read in reads:
            self._driver.read(slots[read.slot].memory, read.byte_offset, rest[: read.nbytes])
            rest = rest[read.nbytes :]
        return packed


class _Launches:
    """Makes the `Launch` of each step on one call's memory."""

    def __init__(self, slots: Sequence[Slot]) -> None:
        self._slots = slots
        self._bindings: dict[tuple[View, ...], tuple[Binding, ...]] = {}

    def of(self, step: Dispatch, lanes: Triple, scalars: bytes, round_index: int) -> Launch:
        if (bindings := self._bindings.get(step.views)) is None:
            bindings = self._bindings[step.views] = tuple(map(self._binding, step.views))
        values = tuple(
            [
                np.frombuffer(scalars, scalar.dtype.numpy, 1, value.offset)[0]
                if isinstance(value, CallScalar)
                else _number(value, scalar.dtype)
                for scalar, value in zip(step.program.scalars, step.scalars, strict=True)
            ]
        )
        grid = _grid_for(lanes, step.program.workgroup)
        return Launch(step.program, grid, lanes, bindings, values, round_index, step.label)

    def _binding(self, view: View) -> Binding:
        slot, offset = self._slots[view.slot], view.byte_offset
        return Binding(
            slot.memory, offset, view.length, view.dtype, slot.address + offset, view.shape
        )


_grid_for = lru_cache(1024)(grid_for)


@lru_cache(1024)
def _number(bits: int, dtype: DataType) -> Any:
    return dtype.from_bits(bits)
