"""The calls whose arguments differ between the bindings for CUDA 12 and CUDA 13."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from cuda.bindings import driver as cu

BINDINGS_MAJOR = int(version("cuda-bindings").split(".")[0])


def graph_add_node(graph: Any, after: Sequence[Any], params: Any) -> Any:
    """`cuGraphAddNode`, which gained an argument for the edges' data in CUDA 13."""
    edge_data = (None,) if BINDINGS_MAJOR >= 13 else ()
    return cu.cuGraphAddNode(graph, list(after), *edge_data, len(after), params)


def graph_add_edge(graph: Any, source: Any, target: Any, edge: Any) -> Any:
    """`cuGraphAddDependencies` with an edge's data, which in CUDA 12 has another name."""
    add = cu.cuGraphAddDependencies if BINDINGS_MAJOR >= 13 else cu.cuGraphAddDependencies_v2
    return add(graph, [source], [target], [edge], 1)
