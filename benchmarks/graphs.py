"""Breadth-first search on a GPU, beside SciPy and a CuPy host loop, with every output checked.

    python benchmarks/graphs.py NY.gr.xz
    python benchmarks/graphs.py --scale 24

Times are wall times. Each graph is already where its rival needs it, and the depths stay there.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import cupy as cp
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

import vyre_core as vy
from timing import race, require
from vyre_algorithms.graph import read_graph, upload_resident_csr_queue_graph

EDGE_FACTOR = 16
# Running totals of R-MAT's chances for the first three quadrants: 0.57, 0.19 and 0.19.
TOP_LEFT, TOP, NOT_BOTTOM_RIGHT = (np.uint64(int(p * 2**32)) for p in (0.57, 0.76, 0.95))
GRID_SIDE = 1024
MANY_EDGES = 100_000_000  # SciPy takes seconds on these, so they get one timed round

LEVEL_SOURCE = """
extern "C" __global__ void level(const int* offsets, const int* targets, int* depths,
                                 const int* queue, int* next, int* count, int size, int depth) {
  int slot = blockIdx.x * blockDim.x + threadIdx.x;
  if (slot >= size) return;
  int node = queue[slot];
  for (int edge = offsets[node], end = offsets[node + 1]; edge < end; ++edge) {
    int target = targets[edge];
    if (depths[target] < 0 && atomicCAS(depths + target, -1, depth) == -1)
      next[atomicAdd(count, 1)] = target;
  }
}
"""


class Problem(NamedTuple):
    """A graph in host memory, and the node to search from."""

    name: str
    offsets: NDArray[np.int32]
    targets: NDArray[np.int32]
    source: int


def symmetric_csr(nodes: int, tails: Any, heads: Any) -> tuple[Any, Any]:
    """Host offsets and targets for int64 edges on the device, mirrored and without repeats."""
    keys = cp.unique(cp.concatenate([tails * nodes + heads, heads * nodes + tails]))
    offsets = cp.searchsorted(keys, cp.arange(nodes + 1, dtype=np.int64) * nodes)
    return cp.asnumpy(offsets.astype(np.int32)), cp.asnumpy((keys % nodes).astype(np.int32))


def random_words(first: int, count: int) -> Any:
    """32 random bits for each of a run of counters, by SplitMix64."""
    x = cp.arange(first, first + count, dtype=np.int64).astype(np.uint64)
    x *= np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x >> np.uint64(32)


def rmat(scale: int) -> Problem:
    """An R-MAT graph with its nodes shuffled, searched from its largest hub."""
    nodes, edges = 1 << scale, EDGE_FACTOR << scale
    tails, heads = cp.zeros(edges, np.int64), cp.zeros(edges, np.int64)
    for bit in range(scale):
        draw = random_words(1 + bit * edges, edges)
        is_bottom = draw >= TOP
        is_right = (draw >= TOP_LEFT) ^ is_bottom ^ (draw >= NOT_BOTTOM_RIGHT)
        tails, heads = 2 * tails + is_bottom, 2 * heads + is_right
    names = cp.asarray(np.random.default_rng(scale).permutation(nodes))
    offsets, targets = symmetric_csr(nodes, names[tails], names[heads])
    return Problem(f"R-MAT {scale}", offsets, targets, int(np.diff(offsets).argmax()))


def grid(side: int) -> Problem:
    """A square grid, searched from a corner."""
    node = cp.arange(side * side, dtype=np.int64).reshape(side, side)
    tails = cp.concatenate([node[:, :-1].ravel(), node[:-1].ravel()])
    heads = cp.concatenate([node[:, 1:].ravel(), node[1:].ravel()])
    offsets, targets = symmetric_csr(side * side, tails, heads)
    return Problem(f"grid {side}x{side}", offsets, targets, 0)


def from_file(path: Path) -> Problem:
    """The graph in a file, searched from its first node."""
    graph = read_graph(path)
    offsets, targets = graph.edge_offsets.astype(np.int32), graph.edge_targets.astype(np.int32)
    return Problem(path.name, offsets, targets, 0)


class HostLoop:
    """BFS in CuPy: a kernel for each level, and the host reads the next level's size."""

    def __init__(self, problem: Problem) -> None:
        nodes = len(problem.offsets) - 1
        self.depths = cp.empty(nodes, np.int32)
        self._source = problem.source
        self._graph = cp.asarray(problem.offsets), cp.asarray(problem.targets)
        self._queues = cp.empty(nodes, np.int32), cp.empty(nodes, np.int32)
        self._count = cp.zeros(1, np.int32)
        self._level = cp.RawKernel(LEVEL_SOURCE, "level")

    def __call__(self) -> None:
        queue, following = self._queues
        self.depths.fill(-1)
        self.depths[self._source] = 0
        queue[0] = self._source
        size, depth = 1, 1
        while size:
            self._count.fill(0)
            arrays = (*self._graph, self.depths, queue, following, self._count)
            self._level((-(-size // 256),), (256,), (*arrays, np.int32(size), np.int32(depth)))
            size, depth = self._count.item(), depth + 1
            queue, following = following, queue


def scipy_depths(matrix: Any, source: int) -> NDArray[np.int32]:
    """The depths in SciPy's search tree, summed by pointer jumping."""
    _, parents = breadth_first_order(matrix, source)
    has_parent = parents >= 0
    depths = has_parent.astype(np.int32)
    above = np.where(has_parent, parents, source)
    while (above != source).any():
        depths, above = depths + depths[above], above[above]
    depths[~has_parent] = -1
    depths[source] = 0
    return np.asarray(depths)


def measure(backend: vy.Backend, problem: Problem) -> None:
    """Race the three searches of one graph, and print the result."""
    name, offsets, targets, source = problem
    nodes, edges = len(offsets) - 1, len(targets)
    # SciPy would convert any type but float64 in every call.
    matrix = sparse.csr_array((np.ones(edges), targets, offsets), shape=(nodes, nodes))
    host_loop = HostLoop(problem)
    kinds = np.ones(edges, np.uint32)
    before = backend.stats().live_bytes
    with upload_resident_csr_queue_graph(backend, nodes, offsets, targets, kinds) as graph:
        graph_bytes = backend.stats().live_bytes - before
        latest: dict[str, vy.Array] = {}

        def search() -> None:
            latest["depths"] = graph.bfs(source)
            backend.synchronize()

        rivals: dict[str, Callable[[], object]] = {
            "Vyre": search,
            "SciPy": lambda: breadth_first_order(matrix, source, return_predecessors=False),
            "CuPy": host_loop,
        }
        times = race(rivals, rounds=1 if edges > MANY_EDGES else 7)
        search_bytes = backend.stats().live_bytes - before - graph_bytes
        expected = scipy_depths(matrix, source)
        require(np.array_equal(latest["depths"].numpy(), expected), f"Vyre's depths of {name}")
        require(np.array_equal(cp.asnumpy(host_loop.depths), expected), f"CuPy's depths of {name}")
        latest["depths"].free()

    print(f"{name}: {nodes:,} nodes, {edges:,} edges, {expected.max() + 1:,} levels")
    for who, seconds in times.items():
        print(f"  {who:<6}{1e3 * seconds:10.2f} ms{seconds / times['Vyre']:8.1f}x")
    print(
        f"  Vyre's device memory: {graph_bytes / 2**20:,.0f} MiB of graph, "
        f"{search_bytes / 2**20:,.0f} MiB of scratch and depths",
        flush=True,
    )


def main() -> None:
    """Measure the grid, each file and the R-MAT graph."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="graph files, such as NY.gr.xz")
    parser.add_argument("--scale", type=int, default=20, help="R-MAT has 2**SCALE nodes")
    parser.add_argument("--backend", default="cuda", help="such as cuda:strategy=graph")
    options = parser.parse_args()
    with vy.open_backend(options.backend) as backend:
        print(backend.device.name)
        measure(backend, grid(GRID_SIDE))
        for path in options.files:
            measure(backend, from_file(path))
        problem = rmat(options.scale)
        cp.get_default_memory_pool().free_all_blocks()
        measure(backend, problem)


if __name__ == "__main__":
    main()
