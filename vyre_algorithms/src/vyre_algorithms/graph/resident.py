"""A graph that is uploaded once, and then answers queries on the device."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

import vyre_core as vy
from vyre_algorithms._integers import MAX_U32, Words, checked_integer, checked_words, with_numbers
from vyre_algorithms._memory import Memory
from vyre_algorithms.graph.bfs import Search
from vyre_algorithms.graph.components import label_components
from vyre_algorithms.graph.csr import Csr
from vyre_algorithms.graph.expand import Expansion, rows_per_sequence
from vyre_algorithms.graph.validate import checked_csr

ALL_KINDS = 0xFFFFFFFF


def upload_resident_csr_queue_graph(
    backend: vy.Backend,
    node_count: int,
    edge_offsets: ArrayLike,
    edge_targets: ArrayLike,
    edge_kind_mask: ArrayLike,
) -> ResidentCsrQueueGraph:
    """Validate a graph and put it on the device. If that fails, nothing stays allocated.

    For example:

        path = upload_resident_csr_queue_graph(backend, 3, [0, 1, 2, 2], [1, 2], [1, 1])
        path.bfs(0).numpy()     # [0, 1, 2]
    """
    offsets, targets, kinds = checked_csr(node_count, edge_offsets, edge_targets, edge_kind_mask)
    memory = Memory(backend)

    def upload(host: Words) -> vy.Array:
        array = memory.zeros(max(len(host), 1), vy.u32)
        array[: len(host)].upload(host)
        return array

    max_degree = int(np.diff(offsets).max())
    with memory.freed_on_error():
        arrays = upload(offsets), upload(targets), upload(kinds)
    return ResidentCsrQueueGraph(Csr(int(node_count), len(targets), max_degree, *arrays), memory)


class ResidentCsrQueueGraph:
    """A directed graph on a device, from `upload_resident_csr_queue_graph`.

    A query follows the edges whose kind shares a bit with its `allow_mask`. In a bitset of nodes,
    which has `words` u32 words, node v is bit v % 32 of word v // 32. If a `HostGraph`
    uploaded the graph, a string stands for the node with that id, and a frontier may list such ids.
    """

    def __init__(self, csr: Csr, memory: Memory) -> None:
        self.backend = csr.backend
        self.node_count = csr.node_count
        self.edge_count = csr.edge_count
        self.words = csr.words
        self.edge_offsets_handle = csr.offsets.handle
        self.edge_targets_handle = csr.targets.handle
        self.edge_kind_mask_handle = csr.kinds.handle
        self._csr = csr
        self._memory = memory
        self._node_of: Callable[[str], int] = _without_ids
        self._search: Search | None = None
        self._expansion: Expansion | None = None
        self._is_freed = False
        self._lock = threading.Lock()

    def __repr__(self) -> str:
        size = f"{self.node_count} nodes, {self.edge_count} edges"
        return f"<ResidentCsrQueueGraph of {size} on {self.backend.name}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.free()

    def expand(self, frontier: ArrayLike, allow_mask: int = ALL_KINDS) -> Words:
        """The bitset of the nodes one hop from the bitset `frontier`."""
        (reached,) = self._expand([self._bitset("frontier", frontier)], allow_mask, None)
        return np.asarray(reached)

    def expand_batch(
        self,
        frontiers: Iterable[ArrayLike] | vy.Array,
        allow_mask: int = ALL_KINDS,
        max_scratch_bytes: int | None = None,
    ) -> Words:
        """A row of `expand` for each frontier, in as few sequences as the budget allows.

        The default budget is 256 MiB of device memory, or what one frontier needs if that is more.
        """
        if max_scratch_bytes is not None:
            max_scratch_bytes = checked_integer("max_scratch_bytes", max_scratch_bytes, 1, 2**64)
        rows = frontiers.numpy() if isinstance(frontiers, vy.Array) else frontiers
        if not np.iterable(rows):
            raise vy.InvalidInput(
                f"frontiers is of type {type(rows).__name__}.", "give a list of bitsets."
            )
        bitsets = [self._bitset(f"frontiers[{k}]", row) for k, row in enumerate(rows)]
        return self._expand(bitsets, allow_mask, max_scratch_bytes)

    def bfs(
        self,
        sources: ArrayLike | Iterable[int | str],
        allow_mask: int = ALL_KINDS,
        *,
        out: vy.Array | None = None,
    ) -> vy.Array:
        """An i32 array of each node's hops from the nearest source, or -1 if it has no path.

        `sources` is a node, or any number of them. The array is new unless `out` gives one to
        reuse. This does not wait for the device.
        """
        allow_mask = checked_integer("allow_mask", allow_mask, 0, MAX_U32)
        nodes = self._distinct_nodes(sources)
        result = Memory(self.backend)
        with self._in_use(), result.freed_on_error():
            if out is None:
                out = result.zeros(self.node_count, vy.i32)
            self._search = self._search or Search(self._csr)
            self._search.run(nodes, allow_mask, out)
        return out

    def components(self) -> vy.Array:
        """A new u32 array of each node's least weakly connected node, over edges of any kind."""
        with self._in_use():
            return label_components(self._csr)

    def free(self) -> None:
        """Free the graph and its scratch memory now. Arrays that queries returned stay valid."""
        with self._lock:
            self._is_freed = True
            for query in (self._search, self._expansion):
                if query:
                    query.memory.free()
            self._search = self._expansion = None
            self._memory.free()

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        """Queries share scratch memory, so threads take turns."""
        with self._lock:
            if self._is_freed:
                raise vy.InvalidResource(f"{self!r} has been freed.", "upload the graph again.")
            yield

    def _distinct_nodes(self, sources: object) -> Words:
        nodes = with_numbers(sources, self._node_of)
        return np.unique(checked_words("sources", nodes, most=self.node_count - 1))

    def _bitset(self, name: str, frontier: object) -> Words:
        items: Any = [frontier] if isinstance(frontier, str) else frontier
        is_listed = isinstance(items, list | tuple | set | np.ndarray) and np.iterable(items)
        if is_listed and isinstance(next(iter(items), None), str):
            members = np.zeros(32 * self.words, np.bool_)
            members[self._distinct_nodes(items)] = True
            return np.packbits(members, bitorder="little").view("<u4")
        bitset = checked_words(name, frontier)
        if len(bitset) != self.words:
            raise vy.InvalidInput(
                f"{name} has {len(bitset)} words, but {self.node_count} nodes need {self.words}.",
                "give a bitset, in which node v is bit v % 32 of word v // 32.",
            )
        return bitset

    def _expand(self, bitsets: list[Words], allow_mask: int, budget: int | None) -> Words:
        allow_mask = checked_integer("allow_mask", allow_mask, 0, MAX_U32)
        with self._in_use():
            if not bitsets:
                return np.zeros((0, self.words), np.uint32)
            rows = rows_per_sequence(self._csr, len(bitsets), budget)
            if self._expansion and self._expansion.rows != rows:
                self._expansion.memory.free()
                self._expansion = None
            self._expansion = self._expansion or Expansion(self._csr, rows)
            batches = (bitsets[k : k + rows] for k in range(0, len(bitsets), rows))
            return np.concatenate([self._expansion.run(batch, allow_mask) for batch in batches])


def _without_ids(id: str) -> int:
    raise vy.InvalidInput(
        f"The graph has no ids, so {id!r} is not a node.",
        "give the node's number, or upload the graph with HostGraph.upload.",
    )
