import numpy as np
import pytest
from click.testing import CliRunner

import components
import vyre_core as vy
from vyre_algorithms.graph import HostGraph


def run(*args):
    return CliRunner().invoke(components.main, [*map(str, args), "--backend", "reference"])


def path_through(nodes):
    return np.column_stack([nodes[:-1], nodes[1:]])


rng = np.random.default_rng(0)
GENERATED = {
    "no edges": (5, np.empty((0, 2))),
    "one node with a loop": (1, [[0, 0]]),
    "a path in order": (3000, path_through(np.arange(3000))),
    "a shuffled path": (3000, path_through(rng.permutation(3000))),
    "a star about the last node": (700, [[699, leaf] for leaf in range(699)]),
    "many small pieces": (4000, rng.integers(4000, size=(1500, 2))),
    "a giant and some dust": (4000, rng.integers(4000, size=(4000, 2))),
}


@pytest.mark.parametrize(("nodes", "edges"), GENERATED.values(), ids=GENERATED)
def test_generated_graphs_get_scipys_labels_in_few_rounds(nodes, edges):
    graph = HostGraph.from_edges(range(nodes), edges)
    with vy.open_backend("reference") as backend:
        labels, summary = components.label(backend, graph)
        found = labels.numpy()
    expected = components.scipy_labels(graph)
    _, sizes = np.unique(expected, return_counts=True)
    np.testing.assert_array_equal(found, expected)
    assert (summary["components"], summary["largest"]) == (len(sizes), sizes.max())
    assert summary["rounds"] <= 2 * np.log2(nodes) + 2


def test_the_kernels_neither_race_nor_leave_their_buffers():
    nodes, edges = GENERATED["a giant and some dust"]
    graph = HostGraph.from_edges(range(nodes), edges)
    with vy.open_backend("reference:check=true") as backend:
        labels, _ = components.label(backend, graph)
        np.testing.assert_array_equal(labels.numpy(), components.scipy_labels(graph))


def test_the_summary_uses_the_files_ids_and_is_all_that_is_read_back(tmp_path):
    file = tmp_path / "edges.txt"
    file.write_text("30 10\n70 40\n" + "".join(f"{n} {n + 1}\n" for n in range(100, 199)))
    result = run(file)
    assert result.exit_code == 0
    assert "nodes: 104\nedges: 101\ncomponents: 3\nlargest: 100\n" in result.output
    assert "labels: 10:10 30:10 40:40 70:40 100:100 101:100 102:100 103:100\n" in result.output
    assert f"read back: {4 * (3 + 8)} bytes" in result.output


@pytest.mark.parametrize(
    ("name", "nodes"),
    [
        ("karate.mtx", 34),
        ("cryg2500.mtx", 2500),
        ("zenios.mtx", 2873),
        ("wiki-Vote.txt", 7115),
        ("foodweb-baydry.konect", 128),
        ("gapbs_4.gr", 14),
        ("NY.gr.xz", 264346),
        ("wing.graph", 62032),
    ],
)
def test_real_graphs_have_their_declared_sizes_and_scipys_labels(graphs, name, nodes):
    result = run(graphs / name, "--check")
    assert result.exit_code == 0
    assert f"nodes: {nodes}\n" in result.output
    assert "no labels differ" in result.output


def test_a_damaged_file_exits_2_and_is_told_why(tmp_path):
    file = tmp_path / "edges.txt"
    file.write_text("1 2\n2 x\n")
    result = run(file)
    assert result.exit_code == 2
    assert "line 2" in result.output


def test_a_wrong_label_exits_1(tmp_path, monkeypatch):
    monkeypatch.setattr(components, "scipy_labels", lambda graph: np.arange(3))
    file = tmp_path / "edges.txt"
    file.write_text("1 2\n2 3\n")
    result = run(file, "--check")
    assert result.exit_code == 1
    assert "2 labels differ" in result.output
