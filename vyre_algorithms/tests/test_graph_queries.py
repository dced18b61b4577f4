"""Queries of a resident graph agree with SciPy, or with answers known from the graph's shape."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import csgraph

import vyre_core as vy
from vyre_algorithms.graph import upload_resident_csr_queue_graph

ALL = 0xFFFFFFFF
KINDS = np.array([0, 1, 2, 3, 4, 1 << 31], np.uint32)


class Edges:
    """A graph as a list of edges, which may repeat, and SciPy's answers about it."""

    def __init__(self, nodes, tails, heads, kinds=None):
        self.nodes, self.tails, self.heads = nodes, np.asarray(tails), np.asarray(heads)
        self.kinds = np.ones(len(tails), np.uint32) if kinds is None else kinds

    def upload(self, backend):
        order = np.argsort(self.tails, kind="stable")
        offsets = np.searchsorted(self.tails[order], np.arange(self.nodes + 1))
        return upload_resident_csr_queue_graph(
            backend, self.nodes, offsets, self.heads[order], self.kinds[order]
        )

    def matrix(self, kept):
        ends = self.tails[kept].astype(np.int32), self.heads[kept].astype(np.int32)
        return sparse.csr_array((np.ones(len(ends[0])), ends), shape=(self.nodes, self.nodes))

    def depths(self, sources, mask=ALL):
        matrix = self.matrix(self.kinds & mask != 0)
        hops = csgraph.dijkstra(matrix, indices=sources, unweighted=True, min_only=True)
        return np.where(np.isinf(hops), -1, hops)

    def hop(self, members, mask=ALL):
        return bitset(members @ self.matrix(self.kinds & mask != 0) > 0)

    def components(self):
        _, labels = csgraph.connected_components(self.matrix(slice(None)), directed=False)
        return np.unique(labels, return_index=True)[1][labels]


def bitset(members):
    padded = np.pad(members, (0, -len(members) % 32))
    return np.packbits(padded, bitorder="little").view("<u4")


def random_graph(nodes, edges, skew=1):
    rng = np.random.default_rng([nodes, edges])
    tails = (nodes * rng.random(edges) ** skew).astype(int)
    return Edges(nodes, tails, rng.integers(nodes, size=edges), rng.choice(KINDS, edges))


def assert_queries_agree(backend, edges, masks):
    rng = np.random.default_rng(0)
    with edges.upload(backend) as graph:
        for mask in masks:
            sources = [0, *rng.integers(edges.nodes, size=2)]
            assert np.array_equal(graph.bfs(sources, mask).numpy(), edges.depths(sources, mask))
            frontiers = [rng.random(edges.nodes) < share for share in (0, 0.1, 1)]
            reached = graph.expand_batch(map(bitset, frontiers), mask)
            assert np.array_equal(reached, [edges.hop(members, mask) for members in frontiers])
        assert np.array_equal(graph.components().numpy(), edges.components())


@pytest.mark.parametrize(
    "shape",
    [(1, 3), (31, 20), (32, 64), (33, 2000), (257, 400), (900, 9000, 6), (6000, 20000, 3)],
    ids=str,
)
def test_random_graphs_and_masks_agree_with_scipy(vyre_backend, shape):
    assert_queries_agree(vyre_backend, random_graph(*shape), [ALL, 0, 1, 6, 1 << 31])


@pytest.mark.parametrize("subgroup_size", [32, 1])
@pytest.mark.parametrize("shape", [(300, 500), (70, 1500, 8), (1500, 5000, 5)], ids=str)
def test_no_kernel_races_or_leaves_its_buffers(subgroup_size, shape):
    options = {"check": True, "bounds": True, "subgroup_size": subgroup_size}
    with vy.open_backend("reference", **options) as backend:
        assert_queries_agree(backend, random_graph(*shape), [ALL, 5])


@pytest.mark.parametrize("nodes", [2, 7, 8, 9, 16, 17, 1200])
def test_a_path_is_searched_to_its_end(vyre_backend, nodes):
    order = np.random.default_rng(nodes).permutation(nodes)
    with Edges(nodes, order[:-1], order[1:]).upload(vyre_backend) as graph:
        depths = graph.bfs(order[0]).numpy()
        assert depths.dtype == np.int32
        assert depths[order].tolist() == list(range(nodes))
        assert not graph.components().numpy().any()


def test_every_edge_of_a_hub_is_followed(vyre_backend):
    hub = 100_003
    leaves, centre = np.arange(hub), np.full(hub, hub)
    star = Edges(hub + 1, np.r_[leaves, centre], np.r_[centre, leaves])
    is_hub = np.arange(hub + 1) == hub
    with star.upload(vyre_backend) as graph:
        assert graph.bfs(0).numpy().tolist() == [0, *[2] * (hub - 1), 1]
        assert np.array_equal(graph.expand(bitset(is_hub)), bitset(~is_hub))
        assert not graph.components().numpy().any()


def test_a_full_queue_drops_no_node(vyre_backend):
    # Each node has one edge that no other has, and the first has just too many for one span.
    nodes = 5000
    tails = np.r_[np.arange(nodes), np.zeros(16, int)]
    heads = np.r_[np.arange(nodes)[::-1], np.full(16, nodes - 1)]
    with Edges(nodes, tails, heads).upload(vyre_backend) as graph:
        assert np.array_equal(graph.expand([ALL] * graph.words), bitset(np.ones(nodes, bool)))


def test_a_graph_without_edges_answers_every_query(vyre_backend):
    with upload_resident_csr_queue_graph(vyre_backend, 3, [0, 0, 0, 0], [], []) as graph:
        assert graph.bfs(1).numpy().tolist() == [-1, 0, -1]
        assert graph.expand([7]).tolist() == [0]
        assert graph.components().numpy().tolist() == [0, 1, 2]


def test_sources_may_be_none_repeated_or_any_collection(vyre_backend):
    with Edges(4, [0, 1], [1, 2]).upload(vyre_backend) as graph:
        assert graph.bfs([]).numpy().tolist() == [-1] * 4
        on_device = vyre_backend.array([1, 3], vy.u32)
        for sources in ([1, 3] * 9, {3, 1}, range(1, 4, 2), iter([1, 3]), on_device):
            assert graph.bfs(sources).numpy().tolist() == [-1, 0, 1, 0]


def test_a_result_outlives_later_searches_and_the_graph(vyre_backend):
    with Edges(3, [0, 1], [1, 2]).upload(vyre_backend) as graph:
        first, out = graph.bfs(0), vyre_backend.zeros(3, vy.i32)
        assert graph.bfs(1, out=out) is out
    assert first.numpy().tolist() == [0, 1, 2]
    assert out.numpy().tolist() == [-1, 0, 1]


def test_new_masks_and_sources_compile_nothing_and_upload_only_themselves(vyre_backend):
    with random_graph(64, 300).upload(vyre_backend) as graph:
        graph.bfs(0, 1)
        graph.expand([1, 0], 1)
        before = vyre_backend.stats()
        graph.bfs([5, 6, 7], 6)
        graph.expand([0, 9], 6)
        after = vyre_backend.stats()
    assert after.compiles == before.compiles
    assert after.bytes_uploaded - before.bytes_uploaded == 4 * (3 + 2)


@pytest.mark.parametrize(("rows", "sequences"), [(1, 7), (2, 4), (3, 3), (6, 2), (7, 1), (99, 1)])
def test_a_batch_takes_as_few_sequences_as_its_budget_allows(rows, sequences):
    edges = random_graph(100, 400)
    frontiers = np.random.default_rng(1).random((7, 100)) < 0.1
    with vy.open_backend("reference") as backend, edges.upload(backend) as graph:
        uploaded = backend.stats().live_bytes
        graph.expand(bitset(frontiers[0]))
        one = backend.stats()
        budget = rows * (one.live_bytes - uploaded)
        reached = graph.expand_batch(map(bitset, frontiers), max_scratch_bytes=budget)
        assert np.array_equal(reached, [edges.hop(members) for members in frontiers])
        assert backend.stats().launches - one.launches == sequences * one.launches
        assert backend.stats().live_bytes - uploaded <= budget
        assert graph.expand_batch([]).shape == (0, 4)


def test_threads_may_share_a_graph(vyre_backend):
    edges = random_graph(50, 150)
    with edges.upload(vyre_backend) as graph, ThreadPoolExecutor(4) as pool:
        for source, depths in enumerate(pool.map(graph.bfs, range(12))):
            assert np.array_equal(depths.numpy(), edges.depths([source]))
