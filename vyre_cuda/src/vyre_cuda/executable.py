"""Runs a plan: launch by launch the first time, and as a graph once it has been seen before."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np
from cupy_backends.cuda.api.runtime import graphLaunch
from cupy_backends.cuda.libs.nvtx import RangePop, RangePush
from numpy.typing import NDArray

from vyre_core import OutOfMemory
from vyre_core.plugin import Loop, Plan, Stats, dispatches
from vyre_cuda.calls import is_out_of_memory
from vyre_cuda.gather import DeviceRange
from vyre_cuda.graph import Graph
from vyre_cuda.kernels import KernelLaunch
from vyre_cuda.readback import MailboxReads, plan_reads
from vyre_cuda.schedule import Operation, Scheduler, count_launches
from vyre_cuda.workspace import Workspace

_RANGE_CHARACTERS = 200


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
        self._direct = [launch.on(context.stream) for launch in launches]
        self._loops = any(isinstance(step, Loop) for step in plan.steps)
        names = dict.fromkeys(step.program.name for step in dispatches(plan.steps))
        self._range = ascii(", ".join(names) or "read")[1:-1][:_RANGE_CHARACTERS]
        # A WHILE node exists only in a graph.
        has_while = len(launches) < len(self._operations)
        self.graph = Graph(context, self._operations) if has_while else None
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
            RangePush(self._range)
            try:
                # Both are `context.with_room` written out, which costs nothing until it is needed.
                if self.graph:
                    try:
                        graphLaunch(self.graph.handle, context.stream)
                    except Exception as error:
                        if not self._made_room(error):
                            raise
                        graphLaunch(self.graph.handle, context.stream)
                else:
                    for launch in self._direct:
                        try:
                            launch()
                        except Exception as error:
                            if not self._made_room(error):
                                raise
                            launch()
                    # Even a lone kernel starts sooner from a graph, which counts if one waits.
                    self._wants_graph = len(self._direct) > (0 if reads else 1)
            finally:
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
            self.graph = context.with_room(partial(Graph, context, self._operations))

    def _made_room(self, error: Exception) -> bool:
        if not is_out_of_memory(error):
            return False
        self._context.give_back()
        # That has waited for the stream, and so forgotten that this plan may loop.
        self._context.looping = self._loops
        return True

    def _set_scalars(self, scalars: bytes) -> None:
        # If this is interrupted, the graph holds a mixture, and all its nodes must be set again.
        old, self._scalars = self._scalars, None
        self._scalar_buffer[:] = scalars
        if self.graph:
            self.graph.update(old, scalars)
        self._scalars = scalars
