"""Runs a plan: launch by launch the first time, and as a graph once it has been seen before."""

from __future__ import annotations

import numpy as np
from cupy_backends.cuda.api.driver import launchKernel
from cupy_backends.cuda.api.runtime import graphLaunch
from numpy.typing import NDArray

from vyre_core.plugin import Plan, Stats
from vyre_cuda.graph import Graph
from vyre_cuda.kernels import KernelLaunch
from vyre_cuda.readback import plan_reads
from vyre_cuda.schedule import Scheduler, count_launches
from vyre_cuda.workspace import Workspace


class CudaExecutable:
    """A plan, ready to run. Core drops it before freeing any memory that the plan uses."""

    def __init__(self, workspace: Workspace, plan: Plan, stats: Stats) -> None:
        self._context = context = workspace.context
        self._stats = stats
        self._launch_count = count_launches(plan.steps)
        # Launches point into this buffer, so one copy gives all of them new scalars.
        buffer = np.zeros(plan.scalar_bytes, np.uint8)
        self._scalar_buffer = buffer.data
        self._scalars: bytes | None = bytes(plan.scalar_bytes)
        self._scheduler = Scheduler(context, workspace.kernels, buffer.ctypes.data)
        self._operations = self._scheduler.lower(plan.steps)
        self._reads = plan_reads(workspace, plan.reads) if plan.reads else None
        if self._reads:
            self._operations += self._reads.launches
        self._direct = [
            op.on(context.stream) for op in self._operations if isinstance(op, KernelLaunch)
        ]
        self._loops = len(self._direct) < len(self._operations)
        # Only a graph can loop on the device.
        self.graph = Graph(context, self._operations) if self._loops else None
        self._wants_graph = False

    def __call__(self, scalars: bytes) -> NDArray[np.uint8] | None:
        context, reads = self._context, self._reads
        with context:
            if scalars != self._scalars:
                self._set_scalars(scalars)
            if reads:
                reads.reserve()
            if self._wants_graph:
                self.graph, self._wants_graph = Graph(context, self._operations), False
            if self.graph:
                context.looping |= self._loops
                graphLaunch(self.graph.handle, context.stream)
            else:
                for launch in self._direct:
                    launchKernel(*launch)
                self._wants_graph = len(self._direct) > 1
            self._stats.launches += self._launch_count
            if not reads:
                return None
            self._stats.waits += 1
            return reads.collect()

    def _set_scalars(self, scalars: bytes) -> None:
        # If this is interrupted, the graph holds a mixture, and all its nodes must be set again.
        old, self._scalars = self._scalars, None
        self._scalar_buffer[:] = scalars
        if self.graph:
            self.graph.update(old, scalars)
        self._scalars = scalars
