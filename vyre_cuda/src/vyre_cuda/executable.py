"""Runs a plan: launch by launch the first time, and as a graph once it has been seen before."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from cuda.bindings import driver as cu
from cupy.cuda.nvtx import RangePop, RangePush
from numpy.typing import NDArray

from vyre_core import OutOfMemory
from vyre_core.plugin import Loop, Plan, Stats, dispatches
from vyre_cuda.calls import check
from vyre_cuda.gather import DeviceRange
from vyre_cuda.graph import Graph
from vyre_cuda.kernels import KernelLaunch, Queue
from vyre_cuda.readback import MailboxReads, plan_reads
from vyre_cuda.schedule import Operation, Scheduler, count_launches
from vyre_cuda.workspace import Workspace

_RANGE_CHARACTERS = 200
# NVTX does nothing unless a profiler has set this, and its two calls are 3% of a launch.
_IS_PROFILED = "NVTX_INJECTION64_PATH" in os.environ


class CudaExecutable:
    """A plan, ready to run whenever live memory lies at the `pointers` of its slots."""

    def __init__(
        self, workspace: Workspace, plan: Plan, stats: Stats, pointers: Sequence[int]
    ) -> None:
        self._context = context = workspace.context
        self._stats = stats
        self._launch_count = count_launches(plan.steps)
        # Launches point into this buffer, so one copy gives all of them new scalars.
        buffer = np.zeros(plan.scalar_bytes, np.uint8)
        self._scalar_buffer = buffer.data
        self._scalars: bytes | None = bytes(plan.scalar_bytes)
        ranges = [DeviceRange(pointers[r.slot] + r.byte_offset, r.nbytes) for r in plan.reads]
        self._reads = reads = plan_reads(workspace, ranges) if ranges else None
        gather = reads.gather if isinstance(reads, MailboxReads) else None
        self._scheduler = scheduler = Scheduler(workspace, plan, pointers, buffer.ctypes.data)
        whole = scheduler.whole(gather.arguments if gather else ())
        self._operations: list[Operation] = [whole] if whole else scheduler.operations(plan.steps)
        if gather and not whole:
            self._operations.append(gather.launch())
        launches = [op for op in self._operations if isinstance(op, KernelLaunch)]
        self._queues = [launch.on(context.stream) for launch in launches]
        self._loops = any(isinstance(step, Loop) for step in plan.steps)
        names = dict.fromkeys(step.program.name for step in dispatches(plan.steps))
        self._range = ascii(", ".join(names) or "read")[1:-1][:_RANGE_CHARACTERS] * _IS_PROFILED
        # A WHILE node exists only in a graph.
        self.graph: Graph | None = None
        if len(launches) < len(self._operations):
            self._build_graph()
        # Even a lone kernel starts sooner from a graph, which counts if one waits.
        self._suits_graph = not self.graph and len(launches) > (0 if reads else 1)
        self._wants_graph = False

    def __call__(self, scalars: bytes) -> NDArray[np.uint8] | None:
        context, reads = self._context, self._reads
        with context:
            if scalars != self._scalars:
                self._set_scalars(scalars)
            if self._wants_graph:
                self._make_graph()
            if reads:
                reads.reserve()
            if self._loops:
                context.looping = True
            if self._range:
                RangePush(self._range)
            try:
                for queue in self._queues:
                    if (returned := queue())[0]:
                        self._queue_again(queue, returned)
                self._wants_graph = self._suits_graph
            finally:
                if self._range:
                    RangePop()
        self._stats.launches += self._launch_count
        if not reads:
            return None
        self._stats.waits += 1
        return reads.collect()

    def _make_graph(self) -> None:
        # A plan that has run must go on running, launch by launch if there is no room for more.
        context, self._wants_graph = self._context, False
        with suppress(OutOfMemory), context.current:
            context.with_room(self._build_graph)

    def _build_graph(self) -> None:
        graph = Graph(self._context, self._operations)
        self.graph, self._queues = graph, [graph.on(self._context.stream)]
        self._suits_graph = False

    def _queue_again(self, queue: Queue, returned: tuple[Any]) -> None:
        """Raise a launch's failure, unless it is a lack of memory that the pools can mend."""
        if returned[0] == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            self._context.give_back()
            # That has waited for the stream, and so forgotten that this plan may loop.
            self._context.looping = self._loops
            returned = queue()
        check(returned)

    def _set_scalars(self, scalars: bytes) -> None:
        # If this is interrupted, the graph holds a mixture, and all its nodes must be set again.
        old, self._scalars = self._scalars, None
        self._scalar_buffer[:] = scalars
        if self.graph:
            self.graph.update(old, scalars)
        self._scalars = scalars
