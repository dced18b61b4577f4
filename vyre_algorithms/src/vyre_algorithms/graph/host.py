"""A graph in host memory, with the names that its nodes had where it came from."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

import vyre_core as vy
from vyre_algorithms._integers import Words
from vyre_algorithms.graph.resident import ResidentCsrQueueGraph, upload_resident_csr_queue_graph
from vyre_algorithms.graph.threads import blocks, in_parallel
from vyre_core.plugin import shown

MOST_NODES = 2**31 - 1


@dataclass(frozen=True, eq=False)
class HostGraph:
    """A directed graph in CSR form. Node `v` is called `ids[v]`.

    The `from_` methods and `read_graph` merge repeated edges, and give every edge the kind 1.

        graph = HostGraph.from_networkx(networkx.karate_club_graph())
        depths = graph.upload(backend).bfs("33")
    """

    ids: Sequence[Any] = field(repr=False)
    edge_offsets: NDArray[np.uint32]
    edge_targets: NDArray[np.uint32]
    edge_kind_mask: NDArray[np.uint32]

    @classmethod
    def from_edges(
        cls, ids: Sequence[Any], edges: ArrayLike, undirected: bool = False
    ) -> HostGraph:
        """The graph with an edge for each pair of node numbers, which are positions in `ids`."""
        _check_node_count(len(ids))
        pairs = _checked_pairs(edges, len(ids))
        offsets, targets = _merged(pairs, len(ids), undirected)
        return cls(ids, offsets, targets, np.ones_like(targets))

    @classmethod
    def from_scipy(cls, matrix: Any, undirected: bool = False) -> HostGraph:
        """Each stored entry of a square sparse matrix, even a zero, is an edge: row to column."""
        if not sparse.issparse(matrix):
            raise vy.InvalidInput(
                f"A {type(matrix).__name__} is not a SciPy sparse matrix.",
                "convert it with scipy.sparse.csr_array.",
            )
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise vy.InvalidInput(
                f"A matrix of shape {matrix.shape} is not square.",
                "give a matrix with one row and one column for each node.",
            )
        edges = np.column_stack(matrix.tocoo().coords)
        return cls.from_edges(range(matrix.shape[0]), edges, undirected)

    @classmethod
    def from_networkx(cls, graph: Any, undirected: bool = False) -> HostGraph:
        """A NetworkX graph of any class. Its nodes, in their own order, become the ids."""
        if not hasattr(graph, "is_multigraph"):
            raise vy.InvalidInput(
                f"A {type(graph).__name__} is not a NetworkX graph.",
                "give a networkx.Graph, DiGraph, MultiGraph or MultiDiGraph.",
            )
        numbers = {name: number for number, name in enumerate(graph)}
        edges = [(numbers[source], numbers[target]) for source, target in graph.edges()]
        return cls.from_edges(list(numbers), edges, undirected or not graph.is_directed())

    @property
    def node_count(self) -> int:
        """The number of nodes."""
        return len(self.ids)

    @property
    def edge_count(self) -> int:
        """The number of directed edges. An undirected edge between two nodes counts twice."""
        return len(self.edge_targets)

    def node(self, id: Hashable) -> int:
        """The number of the node with this id. A whole-number id may be given as a string."""
        number = self._number(id)
        if number is None and isinstance(id, str):
            with suppress(ValueError):
                number = self._number(int(re.sub(r"\.0+$", "", id)))
        if number is None:
            raise vy.InvalidInput(
                f"No node has the id {shown(id)}.",
                f"name one of the graph's {self.node_count} nodes; "
                f"the first is {self.ids[0]!r} and the last is {self.ids[-1]!r}.",
            )
        return number

    def upload(self, backend: vy.Backend) -> ResidentCsrQueueGraph:
        """Copy the graph to the backend's device. Its queries take a string as a node's id."""
        resident = upload_resident_csr_queue_graph(
            backend, self.node_count, self.edge_offsets, self.edge_targets, self.edge_kind_mask
        )
        resident._node_of = self.node
        return resident

    def _number(self, id: object) -> int | None:
        if isinstance(self.ids, range):
            whole = int(id) if isinstance(id, np.integer) else id  # A range finds an int at once.
            is_id = isinstance(whole, int | float) and whole in self.ids
            return self.ids.index(whole) if is_id else None  # type: ignore[arg-type]
        return self._numbers.get(id) if isinstance(id, Hashable) else None

    @cached_property
    def _numbers(self) -> dict[Hashable, int]:
        return dict(zip(reversed(self.ids), reversed(range(self.node_count)), strict=True))


def _merged(pairs: NDArray[Any], node_count: int, undirected: bool) -> tuple[Words, Words]:
    """The offsets and the targets of the distinct edges."""
    pairs = np.concatenate([pairs, pairs[:, ::-1]]) if undirected else pairs
    words = np.empty((len(pairs), 2), "<u4")
    keys, targets, sources = words.view("<u8").ravel(), words[:, 0], words[:, 1]

    def fill(block: slice) -> None:
        sources[block], targets[block] = pairs[block].T

    def distinct(block: slice) -> tuple[Words, int, NDArray[np.intp]]:
        """A sorted block's new targets, its first source, and the degrees from that one on."""
        part, first = keys[block], sources[block.start]
        starts_anew = block.start == 0 or part[0] != keys[block.start - 1]
        new = part[np.append(starts_anew, part[1:] != part[:-1])]
        return new.astype(np.uint32), int(first), np.bincount(((new >> 32) - first).view(np.int64))

    in_parallel(fill, blocks(len(keys)))
    if middle := len(keys) // 2:
        keys.partition(middle)
    in_parallel(np.ndarray.sort, [keys[:middle], keys[middle:]])
    degrees, kept = np.zeros(node_count + 1, np.int64), [np.empty(0, np.uint32)]
    for new_targets, first, counts in in_parallel(distinct, blocks(len(keys))):
        degrees[first + 1 :][: len(counts)] += counts
        kept.append(new_targets)
    return degrees.cumsum().astype(np.uint32), np.concatenate(kept)


def _check_node_count(count: int) -> None:
    if not 1 <= count <= MOST_NODES:
        raise vy.InvalidInput(f"The graph has {count} nodes.", f"give it 1 to {MOST_NODES}.")


def _checked_pairs(edges: ArrayLike, node_count: int) -> NDArray[Any]:
    malformed = vy.InvalidInput(
        "The edges are not pairs of whole numbers.", "give an integer array of shape (edges, 2)."
    )
    try:
        pairs = np.asarray(edges)
    except ValueError:
        raise malformed from None
    if pairs.size == 0:
        return np.empty((0, 2), np.int32)
    if pairs.shape[1:] != (2,) or pairs.dtype.kind not in "iu":
        raise malformed
    if pairs.min() < 0 or pairs.max() >= node_count:
        first = ((pairs < 0) | (pairs >= node_count)).any(axis=1).argmax()
        raise vy.InvalidInput(
            f"Edge {first}, {pairs[first].tolist()}, names a node outside 0 to {node_count - 1}.",
            "give each node's position in `ids`, not its id.",
        )
    return pairs
