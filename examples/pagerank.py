"""Ranks the nodes of a graph file by PageRank, in one call to the device.

    python examples/pagerank.py links.csv --backend cuda --check

Each edge adds a share of its source's rank to its target, with a plain `+=`. No update is lost, and
the ranks have the same bits on every backend and in every run.
"""

from __future__ import annotations

import sys
from pathlib import Path

import click
import networkx as nx
import numpy as np
from numpy.typing import NDArray

import vyre_core as vy
from vyre_algorithms.graph import HostGraph, read_graph

DAMPING, TOLERANCE, MOST_ROUNDS, SHOWN = 0.85, 1e-10, 1000, 5

Nodes = vy.Read[vy.u32]
In = vy.Read[vy.f64]
Out = vy.ReadWrite[vy.f64]


@vy.kernel(index=vy.u32)
def share_out(ranks: In, degrees: Nodes, shares: Out, stranded: Out) -> None:
    """Split each node's rank among its edges. That of a node with none is for everyone."""
    node = vy.index()
    if degrees[node] > 0:
        shares[node] = ranks[node] / float(degrees[node])
    else:
        stranded[0] += ranks[node]


@vy.kernel(index=vy.u32)
def send(sources: Nodes, targets: Nodes, shares: In, received: Out) -> None:
    """Carry a share along each edge."""
    edge = vy.index()
    received[targets[edge]] += shares[sources[edge]]


@vy.kernel(index=vy.u32)
def update(ranks: Out, received: Out, stranded: vy.f64, change: Out) -> None:
    """Work out the new ranks, and how far they have moved in all."""
    node, nodes = vy.index(), float(len(ranks))
    rank = DAMPING * (received[node] + stranded / nodes) + (1.0 - DAMPING) / nodes
    change[0] += abs(rank - ranks[node])
    ranks[node], received[node] = rank, 0.0


@vy.kernel
def check(stranded: Out, change: Out, goes_on: vy.Write[vy.u32]) -> None:
    """Test the change, and clear the sums for the next round."""
    goes_on[0] = vy.u32(change[0] > TOLERANCE)
    stranded[0], change[0] = 0.0, 0.0


def edges_of(graph: HostGraph) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
    """Each edge's source, and its target."""
    nodes = np.arange(graph.node_count, dtype=np.uint32)
    return np.repeat(nodes, np.diff(graph.edge_offsets)), graph.edge_targets


def rank(backend: vy.Backend, graph: HostGraph) -> NDArray[np.float64]:
    """Each node's rank. They add up to 1."""
    nodes = graph.node_count
    sources, targets = map(backend.array, edges_of(graph))
    degrees = backend.array(np.diff(graph.edge_offsets))
    ranks, shares, received = (backend.zeros(nodes, vy.f64) for _ in range(3))
    stranded, change = backend.zeros(1, vy.f64), backend.zeros(1, vy.f64)
    goes_on = backend.zeros(1, vy.u32)
    steps = [
        share_out.step(ranks, degrees, shares, stranded, over=ranks),
        send.step(sources, targets, shares, received, over=sources),
        update.step(ranks, received, stranded, change, over=ranks),
        check.step(stranded, change, goes_on),
    ]
    loop = vy.repeat(steps, MOST_ROUNDS, while_set=goes_on)
    return backend.run([vy.fill(ranks, 1 / nodes), loop], read=[ranks])[0]


def networkx_ranks(graph: HostGraph) -> NDArray[np.float64]:
    """The same ranks, from NetworkX."""
    theirs = nx.empty_graph(graph.node_count, nx.DiGraph)
    theirs.add_edges_from(np.column_stack(edges_of(graph)).tolist())
    ranks = nx.pagerank(theirs, DAMPING, max_iter=MOST_ROUNDS, tol=TOLERANCE / graph.node_count)
    return np.array([ranks[node] for node in range(graph.node_count)])


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--backend", "name", metavar="NAME", help="The default is the best that opens.")
@click.option("--check", "compares", is_flag=True, help="Compare with NetworkX; exit 1 if apart.")
def main(file: Path, name: str | None, compares: bool) -> None:
    """Print the highest ranks of the graph in FILE, which is any file that `vyre graph` reads."""
    try:
        graph = read_graph(file)
        with vy.open_backend(name) as backend:
            ranks = rank(backend, graph)
    except (vy.BackendError, MemoryError) as error:
        click.echo(error, err=True)
        sys.exit(2)
    for node in np.argsort(-ranks, kind="stable")[:SHOWN]:
        click.echo(f"{ranks[node]:.6f} {graph.ids[node]}")
    if compares:
        apart = np.abs(ranks - networkx_ranks(graph)).sum()
        click.echo(f"check: {apart:.1e} from NetworkX's ranks, in all")
        sys.exit(0 if apart <= 10 * TOLERANCE else 1)


if __name__ == "__main__":
    main()
