import networkx as nx
import numpy as np
import pytest
from scipy import sparse

import vyre_core as vy
from vyre_algorithms.graph import HostGraph, upload_resident_csr_queue_graph


@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "lil", "dok"])
def test_a_matrix_gives_edges_from_rows_to_columns(layout):
    graph = HostGraph.from_scipy(
        sparse.coo_matrix([[0, 2, -1], [0, 0, 0], [0, 5, 0]]).asformat(layout)
    )
    assert list(graph.ids) == [0, 1, 2]
    assert graph.edge_offsets.tolist() == [0, 2, 2, 3]
    assert graph.edge_targets.tolist() == [1, 2, 1]
    assert graph.edge_kind_mask.tolist() == [1, 1, 1]


def test_stored_zeros_and_entries_that_cancel_are_edges():
    matrix = sparse.coo_array(([0, 1, -1], ([0, 1, 1], [1, 2, 2])), shape=(3, 3))
    assert HostGraph.from_scipy(matrix).edge_targets.tolist() == [1, 2]
    assert HostGraph.from_scipy(matrix, undirected=True).edge_targets.tolist() == [1, 0, 2, 1]


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
def test_a_networkx_graph_has_networkxs_distances(vyre_backend, kind):
    network = kind([("b", "a"), ("b", (1, 2)), ("b", (1, 2)), ((1, 2), 7), (8, "b")])
    network.add_node("alone")
    graph = HostGraph.from_networkx(network)
    depths = graph.upload(vyre_backend).bfs([graph.node("b")]).numpy()
    found = {name: depth for name, depth in zip(graph.ids, depths, strict=True) if depth >= 0}
    assert found == nx.single_source_shortest_path_length(network, "b")


@pytest.mark.parametrize("undirected", [False, True])
@pytest.mark.parametrize("edge_count", [0, 1, 2, 7, 500])
def test_edges_are_sorted_and_merged_as_scipy_does(edge_count, undirected):
    pairs = np.random.default_rng(edge_count).integers(1, 19, (edge_count, 2))
    matrix = sparse.csr_array((np.ones(edge_count), pairs.T), shape=(20, 20))
    matrix = (matrix + matrix.T if undirected else matrix).sorted_indices()
    graph = HostGraph.from_edges(range(20), pairs, undirected)
    assert graph.edge_offsets.tolist() == matrix.indptr.tolist()
    assert graph.edge_targets.tolist() == matrix.indices.tolist()


@pytest.mark.parametrize("ids", [["30", "b", "7"], [30, 20, 7], range(30, 0, -10)])
def test_queries_take_a_string_as_an_id_and_an_integer_as_a_number(vyre_backend, ids):
    first, second, _ = map(str, ids)
    with HostGraph.from_edges(ids, [(0, 1), (1, 2)]).upload(vyre_backend) as graph:
        assert graph.bfs(second).numpy().tolist() == [-1, 0, 1]
        assert graph.bfs([first, 2]).numpy().tolist() == [0, 1, 0]
        assert graph.expand([first, second]).tolist() == [0b110]
        assert graph.expand_batch([second, [0b001]]).tolist() == [[0b100], [0b010]]
        with pytest.raises(vy.InvalidInput, match="No node has the id 'x'"):
            graph.bfs("x")


def test_a_graph_from_bare_arrays_has_no_ids(vyre_backend):
    graph = upload_resident_csr_queue_graph(vyre_backend, 1, [0, 0], [], [])
    with graph, pytest.raises(vy.InvalidInput, match="has no ids"):
        graph.bfs("0")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: HostGraph.from_scipy(np.eye(2)), "not a SciPy sparse matrix"),
        (lambda: HostGraph.from_scipy(sparse.coo_array((2, 3))), "not square"),
        (lambda: HostGraph.from_scipy(sparse.coo_array((2**40, 2**40))), f"{2**40} nodes"),
        (lambda: HostGraph.from_networkx({1: [2]}), "not a NetworkX graph"),
        (lambda: HostGraph.from_networkx(nx.Graph()), "0 nodes"),
        (lambda: HostGraph.from_edges("ab", [(0, 1), (1, 2)]), "Edge 1"),
        (lambda: HostGraph.from_edges("ab", [(0, 0.5)]), "not pairs"),
        (lambda: HostGraph.from_edges("ab", [(0, 1), (1,)]), "not pairs"),
        (lambda: HostGraph.from_edges(range(2), []).node(2), "No node has the id 2"),
    ],
)
def test_what_is_not_a_graph_is_refused(make, cause):
    with pytest.raises(vy.InvalidInput, match=cause):
        make()
