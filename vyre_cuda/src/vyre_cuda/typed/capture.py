"""The launches of a capture, and the graph that is made of them.

Launches are recorded here, and become the graph's nodes when the capture ends. CUDA's own stream
capture is not used, so neither a failure nor other work in the meantime can spoil the stream.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from vyre_core import Array, InvalidLaunch
from vyre_cuda.calls import check
from vyre_cuda.context import Context
from vyre_cuda.graph import Graph
from vyre_cuda.kernels import KernelLaunch
from vyre_cuda.typed.guard import StreamGuard


class Recorded(NamedTuple):
    """A launch, with Vyre's arrays and other libraries' that it must keep alive."""

    launch: KernelLaunch
    arrays: list[Array]
    foreign: list[object]


class Recording:
    """Launches in order. They can be replayed once `finish` has been called."""

    def __init__(self) -> None:
        self._nodes: dict[object, Recorded] = {}
        self._places: dict[object, int] = {}
        self._graph: Graph | None = None

    def next_node(self) -> Callable[[Recorded], None]:
        """A function that gives a new node its launch, and later ones in its place."""
        node = object()

        def assign(recorded: Recorded) -> None:
            if self._graph is not None:
                self._graph.replace(self._places[node], recorded.launch)
            self._nodes[node] = recorded

        return assign

    def finish(self, context: Context) -> None:
        """Build the graph."""
        self._places = {node: place for place, node in enumerate(self._nodes)}
        self._graph = Graph(context, [node.launch for node in self._nodes.values()])

    def replay(self, guard: StreamGuard, stream: int) -> None:
        """Queue the graph on the guard's stream."""
        if self._graph is None:
            raise InvalidLaunch(
                "The graph's capture has not ended, or ended in an error.",
                "launch it after a `with stream.capture()` block that ran to its end.",
            )
        with guard.queueing():
            for node in self._nodes.values():
                for array in node.arrays:
                    guard.access.allocation_of(array.handle)  # Raises if it has been freed.
                guard.foreign += node.foreign
            check(self._graph.on(stream)())
