"""What a resident graph refuses, and the memory that it holds."""

import re
from itertools import count

import numpy as np
import pytest

import vyre_core as vy
from vyre_algorithms.graph import upload_resident_csr_queue_graph, validate_csr_queue_graph

PATH = {
    "node_count": 3,
    "edge_offsets": [0, 1, 2, 2],
    "edge_targets": [1, 2],
    "edge_kind_mask": [1, 0xFFFFFFFF],
}


@pytest.fixture
def backend():
    with vy.open_backend("reference") as opened:
        yield opened


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"node_count": 0}, "node_count is 0"),
        ({"node_count": 3.0}, "node_count is 3.0"),
        ({"edge_offsets": [0, 1, 2]}, "3 nodes need 4"),
        ({"edge_offsets": [1, 1, 2, 2]}, "edge_offsets[0] is 1"),
        ({"edge_offsets": [0, 2, 1, 0]}, "edge_offsets[2] falls from 2 to 1"),
        ({"edge_offsets": [0, 1, 1, 1]}, "edge_offsets[3] is 1, but there are 2 edges"),
        ({"edge_offsets": [0, 2**32 + 1, 2, 2]}, "edge_offsets[1] is 4294967297"),
        ({"edge_targets": [3, 4]}, "edge_targets[0] is 3"),
        ({"edge_targets": np.array([1, -1], np.int8)}, "edge_targets[1] is -1"),
        ({"edge_targets": [1, 1.5]}, "edge_targets[1] is 1.5"),
        ({"edge_targets": [1, 2**70]}, "edge_targets[1] is 1180"),
        ({"edge_targets": [[1, 2]]}, "edge_targets has shape (1, 2)"),
        ({"edge_targets": [[1], [1, 2]]}, "rows of different lengths"),
        ({"edge_kind_mask": [1]}, "1 masks for 2 edges"),
        ({"edge_kind_mask": [1, -1]}, "edge_kind_mask[1] is -1"),
        ({"edge_kind_mask": [True, True]}, "holds booleans"),
    ],
)
def test_an_invalid_graph_is_refused_at_its_first_fault(backend, change, message):
    with pytest.raises(vy.InvalidInput, match=re.escape(message)):
        validate_csr_queue_graph(**PATH | change)
    with pytest.raises(vy.InvalidInput, match=re.escape(message)):
        upload_resident_csr_queue_graph(backend, **PATH | change)
    assert backend.stats().live_bytes == 0


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (lambda graph: graph.bfs([0, 3]), "sources[1] is 3"),
        (lambda graph: graph.bfs(-1), "sources[0] is -1"),
        (lambda graph: graph.bfs(["a"]), "'a' is not a node"),
        (lambda graph: graph.bfs(np.array([True, False, True])), "holds booleans"),
        (lambda graph: graph.bfs(0, 2**32), "allow_mask is 4294967296"),
        (lambda graph: graph.expand([1], -1), "allow_mask is -1"),
        (lambda graph: graph.expand([1, 0]), "frontier has 2 words, but 3 nodes need 1"),
        (lambda graph: graph.expand_batch([[1], []]), "frontiers[1] has 0 words"),
        (lambda graph: graph.expand_batch(1), "frontiers is of type int"),
        (lambda graph: graph.expand_batch([[1]], max_scratch_bytes=8), "one frontier needs"),
    ],
)
def test_a_bad_query_is_refused(backend, query, message):
    graph = upload_resident_csr_queue_graph(backend, **PATH)
    with pytest.raises(vy.InvalidInput, match=re.escape(message)):
        query(graph)


@pytest.mark.parametrize(("length", "dtype"), [(2, vy.i32), (3, vy.f32)])
def test_depths_are_not_written_to_the_wrong_kind_of_array(backend, length, dtype):
    graph = upload_resident_csr_queue_graph(backend, **PATH)
    with pytest.raises(vy.InvalidResource):
        graph.bfs(0, out=backend.zeros(length, dtype))


def contents(graph):
    handles = graph.edge_offsets_handle, graph.edge_targets_handle, graph.edge_kind_mask_handle
    return [np.frombuffer(graph.backend.download_resident(h), "<u4").tolist() for h in handles]


def test_the_handles_hold_the_graph(vyre_backend):
    with upload_resident_csr_queue_graph(vyre_backend, **PATH) as graph:
        assert (graph.node_count, graph.edge_count, graph.words) == (3, 2, 1)
        assert contents(graph) == [[0, 1, 2, 2], [1, 2], [1, 0xFFFFFFFF]]


def test_without_edges_the_edge_buffers_are_one_zero_word(vyre_backend):
    with upload_resident_csr_queue_graph(vyre_backend, 33, [0] * 34, [], []) as graph:
        assert (graph.edge_count, graph.words) == (0, 2)
        assert contents(graph)[1:] == [[0], [0]]


def query_everything(graph):
    graph.bfs(0).free()
    graph.expand([1])
    graph.expand_batch([[1], [2]])
    graph.components().free()


def test_free_returns_all_memory_and_ends_the_graphs_use(backend):
    graph = upload_resident_csr_queue_graph(backend, **PATH)
    query_everything(graph)
    graph.free()
    graph.free()
    assert backend.stats().live_bytes == 0
    for query in (lambda: graph.bfs(0), lambda: graph.expand([1]), graph.components):
        with pytest.raises(vy.InvalidResource, match="has been freed"):
            query()


@pytest.mark.parametrize(
    ("method", "failing_call"),
    [*(("zeros", k) for k in range(20)), *(("upload_resident", k) for k in range(6))],
)
def test_a_failed_upload_or_query_leaks_nothing(backend, monkeypatch, method, failing_call):
    calls, original = count(), getattr(vy.Backend, method)

    def fail_once(*arguments):
        if next(calls) == failing_call:
            raise vy.OutOfMemory("The device is full.", "free something.")
        return original(*arguments)

    monkeypatch.setattr(vy.Backend, method, fail_once)
    with (
        pytest.raises(vy.OutOfMemory) as caught,
        upload_resident_csr_queue_graph(backend, **PATH) as graph,
    ):
        query_everything(graph)
    # The traceback still refers to whatever was allocated, so only a real free brings this to 0.
    assert backend.stats().live_bytes == 0, caught.traceback
