"""The CUDA driver: memory and transfers here, and whole plans through `prepare`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
from cuda.bindings import driver as cu

from vyre_core import DeviceLost
from vyre_core.plugin import (
    Adopted,
    BackendAccess,
    DeviceInfo,
    Dispatch,
    Executable,
    Limits,
    Plan,
    Slot,
    Stats,
)
from vyre_cuda.calls import check
from vyre_cuda.context import Context
from vyre_cuda.dialect import CUDA
from vyre_cuda.executable import CudaExecutable
from vyre_cuda.inspection import explain, time_launch
from vyre_cuda.memory import DeviceMemory, Exposed, adopt
from vyre_cuda.strategy import Strategy
from vyre_cuda.typed.stream import Stream
from vyre_cuda.workspace import Workspace

_BINDINGS_KEPT = 3


class CudaDriver:
    """One GPU. All work goes to one stream, which keeps it in order."""

    after_fork = "unusable"

    def __init__(self, ordinal: int, strategy: Strategy) -> None:
        self.workspace = Workspace(ordinal, strategy)
        self._context = self.workspace.context
        with self._context:
            self.device = _describe(self._context)

    def allocate(self, nbytes: int) -> DeviceMemory:
        """Zero-filled memory from the pool."""
        with self._context:
            self._context.sweep()
            pooled = self._context.zeros(nbytes)
            return DeviceMemory(pooled.ptr, pooled)

    def allocate_empty(self, nbytes: int) -> DeviceMemory:
        """Memory from the pool, as its last owner left it."""
        with self._context:
            self._context.sweep()
            pooled = self._context.allocate(nbytes)
            return DeviceMemory(pooled.ptr, pooled)

    def clear(self, memory: DeviceMemory, nbytes: int) -> None:
        """Queue a fill with zeros."""
        with self._context:
            check(cu.cuMemsetD8Async(memory.ptr, 0, nbytes, self._context.stream))

    def free(self, memory: DeviceMemory) -> None:
        """Give memory back to the pool, or to the library that it was adopted from."""
        if memory.is_adopted:
            # Its owner may reuse it at once, on another stream. A lost device does no more work.
            with suppress(DeviceLost):
                self.wait()
        memory.owner = None

    def address(self, memory: DeviceMemory) -> int:
        """The device pointer."""
        return memory.ptr

    def adopt(self, source: Any) -> Adopted:
        """Share another library's array."""
        with self._context:
            return adopt(self._context, source)

    def expose(
        self, memory: DeviceMemory, byte_offset: int, dtype: np.dtype[Any], shape: tuple[int, ...]
    ) -> Exposed:
        """Offer memory to another library."""
        with self._context:
            return Exposed(self._context, memory, byte_offset, dtype, shape)

    def write(self, memory: DeviceMemory, byte_offset: int, data: memoryview) -> None:
        """Queue an upload."""
        with self._context:
            self.workspace.staging.upload(memory.ptr + byte_offset, np.frombuffer(data, np.uint8))

    def wait(self) -> None:
        """Wait for all queued work."""
        with self._context:
            self._context.wait()

    def prepare(self, plan: Plan, stats: Stats) -> Callable[[Sequence[Slot]], Executable]:
        """What compiles the plan's kernels, and packs their arguments for a call's memory."""
        # The pools hand the same few addresses to arrays that are made and dropped in a loop.
        executable = lru_cache(_BINDINGS_KEPT)(partial(self._executable, plan, stats))
        return lambda slots: executable(_pointers(slots))

    def _executable(self, plan: Plan, stats: Stats, pointers: tuple[int, ...]) -> Executable:
        loaded = self.workspace.kernels.generated.cache_info
        before = loaded().misses
        with self._context:
            self._context.sweep()
            executable = self._context.with_room(
                partial(CudaExecutable, self.workspace, plan, stats, pointers)
            )
        stats.compiles += loaded().misses - before
        return executable

    def stream(self, access: BackendAccess) -> Stream:
        """A new stream for hand-written kernels."""
        return Stream(access)

    def explain(self, plan: Plan, slots: Sequence[Slot], options: Mapping[str, Any]) -> str:
        """How each repeat would run, and if it is asked for, the source of every kernel."""
        return explain(self.workspace, plan, options["source"], options["most_lines"])

    def time_launch(
        self, step: Dispatch, slots: Sequence[Slot], scalars: bytes, round_index: int
    ) -> float:
        """Run one launch, and return its time on the device in seconds."""
        with self._context:
            return time_launch(self.workspace, step, _pointers(slots), scalars, round_index)

    def close(self) -> None:
        """Stop queued loops, and give all memory back to CUDA."""
        self.workspace.close()


def _pointers(slots: Sequence[Slot]) -> tuple[int, ...]:
    return tuple([slot.address for slot in slots])


def _describe(context: Context) -> DeviceInfo:
    def per_axis(name: str) -> tuple[int, int, int]:
        x, y, z = (context.attribute(f"{name}_{axis}") for axis in "XYZ")
        return x, y, z

    name = check(cu.cuDeviceGetName(256, context.device)).partition(b"\0")[0].decode()
    limits = Limits(
        max_workgroup_lanes=context.attribute("MAX_THREADS_PER_BLOCK"),
        max_workgroup=per_axis("MAX_BLOCK_DIM"),
        max_grid=per_axis("MAX_GRID_DIM"),
        max_workgroup_bytes=context.attribute("MAX_SHARED_MEMORY_PER_BLOCK"),
        max_allocation_bytes=int(check(cu.cuDeviceTotalMem(context.device))),
    )
    device = DeviceInfo(
        name,
        limits,
        CUDA.subgroup_size,
        vector_bytes=16,
        has_watchdog=context.has_watchdog,
        converts_halves=True,
    )
    # Before sm_60 there is no atomic addition of f64.
    lacking = {"atomics64"} if context.architecture < 60 else set()
    return replace(device, capabilities=device.capabilities - lacking)
