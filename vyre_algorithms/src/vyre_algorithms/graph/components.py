"""Weakly connected components, by hooking trees together and flattening them.

The number of trees halves every two rounds, however deep the graph is. Each edge has a lane of its
own, however large its node is.
"""

from __future__ import annotations

import vyre_core as vy
from vyre_algorithms._memory import Memory
from vyre_algorithms.graph.csr import Csr


@vy.kernel(index=vy.u32)
def plant(parents: vy.Write[vy.u32], roots: vy.Write[vy.u32]) -> None:
    """Make each node a tree of its own."""
    node = vy.index()
    parents[node] = node
    roots[node] = node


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
def hook(
    sources: vy.Read[vy.u32],
    targets: vy.Read[vy.u32],
    roots: vy.Read[vy.u32],
    parents: vy.ReadWrite[vy.u32],
    hooked: vy.Write[vy.u32],
) -> None:
    """Hang each root under the least root that an edge joins it to."""
    edge = vy.index()
    a, b = roots[sources[edge]], roots[targets[edge]]
    low, high = min(a, b), max(a, b)
    if low != high and low < vy.atomic_load(parents, high):
        vy.atomic_min(parents, high, low)
        hooked[0] = 1


@vy.kernel(index=vy.u32)
def flatten(parents: vy.ReadWrite[vy.u32], roots: vy.Write[vy.u32]) -> None:
    """Climb to the root. Each lane publishes its progress, which shortens the others' climbs."""
    node = vy.index()
    parent = vy.atomic_load(parents, node)
    while True:
        grandparent = vy.atomic_load(parents, parent)
        if grandparent == parent:
            break
        parent = grandparent
        vy.atomic_store(parents, node, parent)
    roots[node] = parent


def label_components(csr: Csr) -> vy.Array:
    """A new array of the least node in each node's component."""
    result, scratch = Memory(csr.backend), Memory(csr.backend)
    with result.freed_on_error(), scratch.freed_on_error():
        roots = result.zeros(csr.node_count, vy.u32)
        parents = scratch.zeros(csr.node_count, vy.u32)
        sources = scratch.zeros(len(csr.targets), vy.u32)
        hooked = scratch.zeros(1, vy.u32)
        merge = [
            hook.step(sources, csr.targets, roots, parents, hooked, shape=csr.edge_count),
            flatten.step(parents, roots),
        ]
        csr.backend.run(
            [
                plant.step(parents, roots),
                find_sources.step(csr.offsets, sources, shape=csr.edge_count),
                vy.repeat(merge, while_set=hooked),
            ]
        )
    scratch.free()
    return roots
