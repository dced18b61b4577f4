"""CUDA graphs, built by hand from the launches of other peers."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from functools import partial

import cupy
import numpy as np
from cuda.bindings import driver as cu

from suite.bench import Rival
from suite.peers.cuda_c import END_ROUND
from vyre_cuda.calls import check
from vyre_cuda.compat import graph_add_node


class Captured:
    """Calls captured once from a stream. Calling this replays them, and waits."""

    def __init__(self, stream: cupy.cuda.Stream, calls: Sequence[Rival]) -> None:
        self._stream = stream
        self._calls = calls  # The graph keeps only raw pointers to their kernels and memory.
        stream.begin_capture()
        try:
            for call in calls:
                call()
        finally:
            self._graph = stream.end_capture()

    def __call__(self) -> None:
        self._graph.launch(self._stream)
        self._stream.synchronize()


class WhileNode:
    """A WHILE node that runs one round a turn, until `moved` stays 0 or `most` rounds have run."""

    def __init__(
        self,
        stream: cupy.cuda.Stream,
        calls: Sequence[Rival],
        moved: cupy.ndarray,
        rounds: cupy.ndarray,
        most: int,
    ) -> None:
        self._stream, self._counters = stream, (moved, rounds)
        context, graph = check(cu.cuCtxGetCurrent()), check(cu.cuGraphCreate(0))
        weakref.finalize(self, cu.cuGraphDestroy, graph)
        # The condition is 1 again at the start of every launch.
        flags = cu.CU_GRAPH_COND_ASSIGN_DEFAULT
        condition = check(cu.cuGraphConditionalHandleCreate(graph, context, 1, flags))
        params = cu.CUgraphNodeParams()
        params.type = cu.CUgraphNodeType.CU_GRAPH_NODE_TYPE_CONDITIONAL
        params.conditional.handle = condition
        params.conditional.type = cu.CUgraphConditionalNodeType.CU_GRAPH_COND_TYPE_WHILE
        params.conditional.size = 1
        params.conditional.ctx = context
        check(graph_add_node(graph, [], params))

        end_round = cupy.RawKernel(END_ROUND, "end_round")
        end_round.compile()
        arguments = (np.uint64(int(condition)), moved, rounds, np.uint32(most))
        self._calls: list[Rival] = [*calls, partial(end_round, (1,), (1,), arguments)]
        body = params.conditional.phGraph_out[0]
        mode = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        check(cu.cuStreamBeginCaptureToGraph(stream.ptr, body, None, None, 0, mode))
        try:
            for call in self._calls:
                call()
        finally:
            check(cu.cuStreamEndCapture(stream.ptr))
        self._executable = check(cu.cuGraphInstantiate(graph, 0))
        weakref.finalize(self, cu.cuGraphExecDestroy, self._executable)

    def __call__(self) -> None:
        for counter in self._counters:
            counter.fill(0)
        check(cu.cuGraphLaunch(self._executable, self._stream.ptr))
        self._stream.synchronize()
