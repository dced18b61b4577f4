"""Operations as one CUDA graph, which a single call launches."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from functools import partial
from typing import Any

from cuda.bindings import driver as cu

from vyre_cuda.calls import check
from vyre_cuda.compat import graph_add_edge, graph_add_node
from vyre_cuda.context import Context
from vyre_cuda.kernels import KernelLaunch, Queue
from vyre_cuda.schedule import Operation, WhileLoop


class Graph:
    """An instantiated graph. It keeps raw pointers, so its owner must keep their memory alive."""

    def __init__(self, context: Context, operations: Sequence[Operation]) -> None:
        self._context = context
        self._with_scalars: list[tuple[slice, Any, Any]] = []
        self._launches: list[Any] = []
        graph = check(cu.cuGraphCreate(0))
        weakref.finalize(self, context.retired.append, partial(cu.cuGraphDestroy, graph))
        self._chain(graph, operations)
        self._executable = check(cu.cuGraphInstantiate(graph, 0))
        destroy = partial(cu.cuGraphExecDestroy, self._executable)
        weakref.finalize(self, context.retired.append, destroy)

    def on(self, stream: int) -> Queue:
        """What queues the graph. It is valid for as long as this object lives."""
        return partial(cu.cuGraphLaunch, self._executable, cu.CUstream(stream))

    def update(self, old: bytes | None, new: bytes) -> None:
        """Have the nodes whose scalars differ read their arguments again."""
        for scalars, node, params in self._with_scalars:
            if old is None or old[scalars] != new[scalars]:
                check(cu.cuGraphExecKernelNodeSetParams(self._executable, node, params))

    def replace(self, place: int, launch: KernelLaunch) -> None:
        """Have a launch, by its place among the graph's, take another's shape and arguments."""
        node = self._launches[place]
        check(cu.cuGraphExecKernelNodeSetParams(self._executable, node, launch.node_params()))

    def _chain(self, graph: Any, operations: Sequence[Operation]) -> None:
        last: list[Any] = []
        follows_early = False
        for operation in operations:
            is_early = isinstance(operation, KernelLaunch) and operation.may_start_early
            if isinstance(operation, WhileLoop):
                node = self._add_loop(graph, last, operation)
            elif is_early and follows_early:
                node = self._add_launch(graph, [], operation)
                check(graph_add_edge(graph, last[0], node, _early_start()))
            else:
                node = self._add_launch(graph, last, operation)
            last, follows_early = [node], is_early

    def _add_launch(self, graph: Any, after: list[Any], launch: KernelLaunch) -> Any:
        params = launch.node_params()
        node = check(cu.cuGraphAddKernelNode(graph, after, len(after), params))
        self._launches.append(node)
        if launch.is_cooperative:
            value = cu.CUkernelNodeAttrValue()
            value.cooperative = 1
            attribute = cu.CUkernelNodeAttrID.CU_LAUNCH_ATTRIBUTE_COOPERATIVE
            check(cu.cuGraphKernelNodeSetAttribute(node, attribute, value))
        if launch.scalars:
            self._with_scalars.append((launch.scalars, node, params))
        return node

    def _add_loop(self, graph: Any, after: list[Any], loop: WhileLoop) -> Any:
        context = cu.CUcontext(self._context.handle)
        condition = check(cu.cuGraphConditionalHandleCreate(graph, context, 0, 0))
        loop.start.values[0] = loop.test.values[0] = int(condition)
        start = self._add_launch(graph, after, loop.start)
        params = cu.CUgraphNodeParams()
        params.type = cu.CUgraphNodeType.CU_GRAPH_NODE_TYPE_CONDITIONAL
        params.conditional.handle = condition
        params.conditional.type = cu.CUgraphConditionalNodeType.CU_GRAPH_COND_TYPE_WHILE
        params.conditional.size = 1
        params.conditional.ctx = context
        node = check(graph_add_node(graph, [start], params))
        self._chain(params.conditional.phGraph_out[0], [*loop.body, loop.test])
        return node


def _early_start() -> Any:
    edge = cu.CUgraphEdgeData()
    edge.type = int(cu.CUgraphDependencyType.CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC)
    edge.from_port = cu.CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC
    return edge
