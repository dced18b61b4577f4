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

import vyre_core as vy
from graph_files import Graph, read_graph
from vyre_core import BufferDecl, DataType, Expr, Node, Program

MOST_ROUNDS = 100  # 2^32 nodes need at most 65
SHOWN = 8


def program(name: str, reads: list[str], writes: list[str], body: list[Node]) -> Program:
    """A program over u32 buffers. None here loads from one that it writes, so none races."""
    buffers = [
        (BufferDecl.read if buffer in reads else BufferDecl.output)(buffer, binding, DataType.U32)
        for binding, buffer in enumerate([*reads, *writes])
    ]
    return Program.wrapped(buffers, 256, body, name=name)


i, zero, one = Expr.gid_x(), Expr.u32(0), Expr.u32(1)

NUMBER = program("number", [], ["labels"], [Node.store("labels", i, i)])

a, b = (Expr.load("labels", Expr.load(end, i)) for end in ("sources", "targets"))
hook = [
    Node.atomic("min", "parents", Expr.max(a, b), Expr.min(a, b)),
    Node.store("flag", zero, one),
]
HOOK = program(
    "hook",
    ["sources", "targets", "labels"],
    ["parents", "flag"],
    [Node.if_then(Expr.ne(a, b), hook)],
)

parent = Expr.load("parents", i)
grandparent = Expr.load("parents", parent)
moved = Node.if_then(Expr.ne(parent, grandparent), [Node.store("flag", zero, one)])
JUMP = program(
    "jump", ["parents"], ["labels", "flag"], [Node.store("labels", i, grandparent), moved]
)

COUNT = program(
    "count", ["labels"], ["sizes"], [Node.atomic("add", "sizes", Expr.load("labels", i), one)]
)

size = Expr.load("sizes", i)
tally = [Node.atomic("add", "totals", zero, one), Node.atomic("max", "totals", one, size)]
TALLY = program("tally", ["sizes"], ["totals"], [Node.if_then(Expr.gt(size, zero), tally)])


def label(backend: vy.Backend, graph: Graph) -> tuple[vy.Array, dict[str, object]]:
    """Each node's label, the lowest node of its component, left on the device; and a summary."""
    nodes, edges = len(graph.ids), len(graph.edges)
    sources, targets = (backend.array(ends) for ends in graph.edges.T)
    labels, parents, sizes = (backend.zeros(nodes, DataType.U32) for _ in range(3))
    hooked, jumped, rounds = (backend.zeros(1, DataType.U32) for _ in range(3))
    totals = backend.zeros(2, DataType.U32)

    step = vy.ResidentDispatchStep
    jump = [step(JUMP, [parents, labels, jumped], lanes=nodes), vy.copy(labels, parents)]
    merge = [
        step(HOOK, [sources, targets, labels, parents, hooked], lanes=edges),
        vy.repeat(jump, times=MOST_ROUNDS, while_set=jumped),
    ]
    steps = [
        step(NUMBER, [labels], lanes=nodes),
        vy.copy(labels, parents),
        vy.repeat(merge, times=MOST_ROUNDS, while_set=hooked, rounds=rounds),
        step(COUNT, [labels, sizes], lanes=nodes),
        step(TALLY, [sizes, totals], lanes=nodes),
    ]
    (components, largest), (ran,), first = backend.run(steps, read=[totals, rounds, labels[:SHOWN]])
    shown = " ".join(f"{graph.ids[node]}:{graph.ids[root]}" for node, root in enumerate(first))
    return labels, {"components": components, "largest": largest, "rounds": ran, "labels": shown}


def scipy_labels(graph: Graph) -> NDArray[Any]:
    """The same labels, from SciPy."""
    try:
        from scipy.sparse import coo_array, csgraph
    except ImportError:
        raise vy.Unsupported("--check needs SciPy.", "python -m pip install scipy") from None
    nodes = len(graph.ids)
    matrix = coo_array((np.ones(len(graph.edges)), tuple(graph.edges.T)), shape=(nodes, nodes))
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

    FILE is an edge list, or a Matrix Market, PACE or DIMACS file, plain or as .xz.
    """
    try:
        graph = read_graph(file)
        with vy.open_backend(name) as backend:
            began = time.perf_counter()
            labels, summary = label(backend, graph)
            took = time.perf_counter() - began
            for key, value in {
                "nodes": len(graph.ids),
                "edges": len(graph.edges),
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
