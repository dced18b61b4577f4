"""Labels the connected components of a graph, in one call to the device.

    python examples/components.py roads.gr.xz --backend cuda --check

Nodes form trees, and a node's label is its tree's root. Each round hooks every root under the
lowest neighbouring root, and then flattens the trees by pointer jumping. The number of trees
halves every two rounds, so even a road network, with its long paths, takes only a few.
"""

from __future__ import annotations

import sys
import time
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csgraph, csr_array

import vyre_core as vy
from vyre_algorithms.graph import HostGraph, read_graph

SHOWN = 8


@vy.kernel(index=vy.u32)
def number(labels: vy.Write[vy.u32]) -> None:
    """Make each node a tree of its own."""
    node = vy.index()
    labels[node] = node


@vy.kernel(index=vy.u32)
def hook(
    sources: vy.Read[vy.u32],
    targets: vy.Read[vy.u32],
    labels: vy.Read[vy.u32],
    parents: vy.ReadWrite[vy.u32],
    hooked: vy.Write[vy.u32],
) -> None:
    """Where an edge joins two trees, hang the higher root under the lower."""
    edge = vy.index()
    a, b = labels[sources[edge]], labels[targets[edge]]
    if a != b:
        vy.atomic_min(parents, max(a, b), min(a, b))
        hooked[0] = 1


@vy.kernel(index=vy.u32)
def jump(parents: vy.Read[vy.u32], labels: vy.Write[vy.u32], jumped: vy.Write[vy.u32]) -> None:
    """Label each node with its grandparent."""
    node = vy.index()
    parent = parents[node]
    grandparent = parents[parent]
    labels[node] = grandparent
    if grandparent != parent:
        jumped[0] = 1


@vy.kernel(index=vy.u32)
def count(labels: vy.Read[vy.u32], sizes: vy.ReadWrite[vy.u32]) -> None:
    """Count each tree's nodes at its root."""
    sizes[labels[vy.index()]] += 1


@vy.kernel(index=vy.u32)
def tally(sizes: vy.Read[vy.u32], totals: vy.ReadWrite[vy.u32]) -> None:
    """Find the number of trees, and the size of the largest."""
    size = sizes[vy.index()]
    if size > 0:
        vy.atomic_add(totals, 0, 1)
        vy.atomic_max(totals, 1, size)


def label(backend: vy.Backend, graph: HostGraph) -> tuple[vy.Array, dict[str, object]]:
    """Each node's label, the lowest node of its component, left on the device; and a summary."""
    nodes, edges = graph.node_count, graph.edge_count
    degrees = np.diff(graph.edge_offsets)
    sources = backend.array(np.repeat(np.arange(nodes, dtype=np.uint32), degrees))
    targets = backend.array(graph.edge_targets)
    labels, parents, sizes = (backend.zeros(nodes, vy.u32) for _ in range(3))
    hooked, jumped, rounds = (backend.zeros(1, vy.u32) for _ in range(3))
    totals = backend.zeros(2, vy.u32)

    flatten = [jump.step(parents, labels, jumped, shape=nodes), vy.copy(labels, parents)]
    merge = [
        hook.step(sources, targets, labels, parents, hooked, shape=edges),
        vy.repeat(flatten, while_set=jumped),
    ]
    steps = [
        number.step(labels),
        vy.copy(labels, parents),
        vy.repeat(merge, while_set=hooked, rounds=rounds),
        count.step(labels, sizes),
        tally.step(sizes, totals, shape=nodes),
    ]
    (components, largest), (ran,), first = backend.run(steps, read=[totals, rounds, labels[:SHOWN]])
    shown = " ".join(f"{graph.ids[node]}:{graph.ids[root]}" for node, root in enumerate(first))
    return labels, {"components": components, "largest": largest, "rounds": ran, "labels": shown}


def scipy_labels(graph: HostGraph) -> NDArray[Any]:
    """The same labels, from SciPy."""
    entries = (np.ones(graph.edge_count), graph.edge_targets, graph.edge_offsets)
    matrix = csr_array(entries, shape=(graph.node_count, graph.node_count))
    _, component = csgraph.connected_components(matrix, directed=False)
    _, lowest = np.unique(component, return_index=True)
    return np.asarray(lowest[component])


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--backend", "name", metavar="NAME", help="The default is the best that opens.")
@click.option(
    "--check", is_flag=True, help="Compare every label with SciPy's; exit 1 if any differ."
)
def main(file: Path, name: str | None, check: bool) -> None:
    """Label the connected components of the graph in FILE, ignoring the direction of edges.

    FILE is an edge list, or a Matrix Market, DIMACS, PACE or METIS file, plain or compressed.
    """
    try:
        graph = read_graph(file)
        with vy.open_backend(name) as backend:
            began = time.perf_counter()
            labels, summary = label(backend, graph)
            took = time.perf_counter() - began
            for key, value in {
                "nodes": graph.node_count,
                "edges": graph.edge_count,
                **summary,
            }.items():
                click.echo(f"{key}: {value}")
            click.echo(f"read back: {backend.stats().bytes_downloaded} bytes")
            click.echo(f"time: {1e3 * took:.1f} ms on {backend.name}, with upload and compilation")
            if check:
                wrong = np.count_nonzero(labels.numpy() != scipy_labels(graph))
                click.echo(f"check: {wrong or 'no'} labels differ from SciPy's")
                sys.exit(1 if wrong else 0)
    except vy.BackendError as error:
        click.echo(error, err=True)
        sys.exit(2)


if __name__ == "__main__":
    main()
