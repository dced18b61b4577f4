"""The driver. A whole plan is one call of compiled code, and is done when that returns."""

from __future__ import annotations

import math
import struct
import time
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyre_core import Program
from vyre_core.plugin import (
    DeviceInfo,
    Dispatch,
    Executable,
    HostMemory,
    Limits,
    Loop,
    Plan,
    Slot,
    Stats,
    dispatches,
    seconds,
)
from vyre_cpu.compiler import Compiler, host
from vyre_cpu.pool import Pool
from vyre_cpu.printer.kernel import ENTRY, module
from vyre_cpu.runtime import runtime
from vyre_cpu.table import table_of

_KERNELS_KEPT = 1024


class CpuDriver(HostMemory):
    """The host's processor, with so many threads."""

    def __init__(self, threads: int) -> None:
        super().__init__()
        limits = Limits(
            # The threads of a launch are counted in 63 bits.
            max_grid=(2**31 - 1, 65535, 65535),
            max_workgroup_bytes=64 << 10,
            max_allocation_bytes=self.capacity,
        )
        self.device = DeviceInfo(
            f"{host().name} with {threads} thread{'s' * (threads > 1)}",
            limits,
            cpu_cores=threads,
            vector_bytes=host().vector_bytes,
            has_cheap_launches=True,
            converts_halves="+f16c" in host().features.split(","),
        )
        compiler = Compiler()
        self._kernel = lru_cache(_KERNELS_KEPT)(
            lambda code: compiler.library(module(code), [ENTRY])
        )
        self._pool = Pool(threads)

    def prepare(self, plan: Plan, stats: Stats) -> Callable[[Sequence[Slot]], Executable]:
        """Compile the plan's programs, and return what binds it to memory."""
        before = self._kernel.cache_info().misses
        run = self._runner(plan.steps) if plan.steps else None
        stats.compiles += self._kernel.cache_info().misses - before

        def bind(slots: Sequence[Slot]) -> Executable:
            addresses = _addresses(slots)
            reads = [slots[r.slot].memory[r.byte_offset :][: r.nbytes] for r in plan.reads]

            def execute(scalars: bytes) -> NDArray[np.uint8] | None:
                if run:
                    stats.launches += run(addresses, scalars, 0)
                if not reads:
                    return None
                stats.waits += 1
                packed: NDArray[np.uint8] = np.concatenate(reads) if reads[1:] else reads[0].copy()
                return packed

            return execute

        return bind

    def _runner(self, steps: Sequence[Dispatch | Loop]) -> Callable[[bytes, bytes, int], int]:
        """A function of the slots' addresses, the scalars and a round. It counts its launches."""
        kernels: dict[Program, Any] = {
            s.program: self._kernel(s.program) for s in dispatches(steps)
        }
        device, pool, compiled = self.device, self._pool, runtime().run
        table = table_of(
            steps,
            lambda s: kernels[s.program][ENTRY],
            lambda s: seconds([s], device) * device.cpu_cores,
        )
        may_share = any(math.prod(step.lanes) > 1 for step in dispatches(steps))
        address = table.buffer_info()[0]

        def run(addresses: bytes, scalars: bytes, round_index: int) -> int:
            if may_share and not pool.is_started:
                pool.start()
            return compiled(pool.address, address, addresses, scalars, round_index)

        vars(run).update(keeps_alive=(table, kernels))
        return run

    def explain(self, plan: Plan, slots: Sequence[Slot], options: Mapping[str, Any]) -> str:
        """Each distinct program in LLVM's assembly language, if that is asked for."""
        programs = dict.fromkeys(step.program for step in dispatches(plan.steps))
        return "\n".join(map(module, programs)) if options["source"] else ""

    def time_launch(
        self, step: Dispatch, slots: Sequence[Slot], scalars: bytes, round_index: int
    ) -> float:
        """Run one launch by itself, and return its wall time in seconds."""
        run, addresses = self._runner([step]), _addresses(slots)
        start = time.perf_counter()
        run(addresses, scalars, round_index)
        return time.perf_counter() - start

    def close(self) -> None:
        """End the threads, and unload the code."""
        self._pool.close()
        self._kernel.cache_clear()


def _addresses(slots: Sequence[Slot]) -> bytes:
    return struct.pack(f"{len(slots)}Q", *[slot.address for slot in slots])
