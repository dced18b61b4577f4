"""A graph's arrays on the device, and the sizes that its traversals take from its shape."""

from __future__ import annotations

from dataclasses import dataclass

import vyre_core as vy
from vyre_algorithms.graph.queue import SPAN_TRIPS, WORKGROUP

_WIDEST_TEAM_BITS = 5
# A barrier between levels costs more the more lanes meet at it, so only large graphs get many.
_EDGES_PER_LANE = 128
_FEW_LANES = 1 << 12
_MOST_LANES = 1 << 18


@dataclass(frozen=True)
class Csr:
    """Node v's edges are `offsets[v]` up to `offsets[v + 1]`. Each has a target and a kind."""

    node_count: int
    edge_count: int
    max_degree: int
    offsets: vy.Array
    targets: vy.Array
    kinds: vy.Array

    @property
    def backend(self) -> vy.Backend:
        """The backend that holds the arrays."""
        backend: vy.Backend = self.offsets.backend
        return backend

    @property
    def words(self) -> int:
        """The u32 words in a bitset of nodes."""
        return -(-self.node_count // 32)

    @property
    def team_bits(self) -> int:
        """2 ** this many lanes share a span: enough to take an average node in one trip."""
        mean_degree = -(-self.edge_count // self.node_count)
        return min(max(mean_degree - 1, 0).bit_length(), _WIDEST_TEAM_BITS)

    @property
    def span_edges(self) -> int:
        """The most edges in one span."""
        return SPAN_TRIPS << self.team_bits

    @property
    def queue_capacity(self) -> int:
        """Room for the spans of all nodes at once, so that no frontier overflows a queue."""
        return self.node_count + self.edge_count // self.span_edges

    @property
    def lanes(self) -> int:
        """The lanes that work through a queue, in whole workgroups."""
        at_least = min(self.queue_capacity << self.team_bits, _FEW_LANES)
        lanes = min(max(self.edge_count // _EDGES_PER_LANE, at_least), _MOST_LANES)
        return -(-lanes // WORKGROUP) * WORKGROUP
