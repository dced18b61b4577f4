"""Weakly connected components, by one pass of a union-find over the edges.

Each edge has a lane of its own, however large its node is.
"""

from __future__ import annotations

import vyre_core as vy
from vyre_algorithms._memory import Memory
from vyre_algorithms._union_find import count_up, flatten, unite
from vyre_algorithms.graph.csr import Csr


# A bisection stays between its ends, and checks here would slow the labelling by a quarter.
@vy.kernel(index=vy.u32, outside="zero")
def find_sources(offsets: vy.Read[vy.u32], sources: vy.Write[vy.u32]) -> None:
    """Find the node that each edge leaves, by bisection."""
    edge = vy.index()
    low, high = vy.u32(0), len(offsets) - 1
    while high - low > 1:
        middle = (low + high) // 2
        if offsets[middle] <= edge:
            low = middle
        else:
            high = middle
    sources[edge] = low


@vy.kernel(index=vy.u32)
def join(sources: vy.Read[vy.u32], targets: vy.Read[vy.u32], parents: vy.ReadWrite[vy.u32]) -> None:
    """Merge the sets at the two ends of each edge."""
    edge = vy.index()
    unite(parents, sources[edge], targets[edge])


def label_components(csr: Csr) -> vy.Array:
    """A new array of the least node in each node's component."""
    result, scratch = Memory(csr.backend), Memory(csr.backend)
    with result.freed_on_error(), scratch.freed_on_error():
        parents = result.zeros(csr.node_count, vy.u32)
        sources = scratch.zeros(len(csr.targets), vy.u32)
        csr.backend.run(
            [
                count_up.step(parents),
                find_sources.step(csr.offsets, sources, shape=csr.edge_count),
                join.step(sources, csr.targets, parents, shape=csr.edge_count),
                flatten.step(parents),
            ]
        )
    scratch.free()
    return parents
