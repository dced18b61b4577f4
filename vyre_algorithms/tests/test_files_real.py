"""Real graph files, which are not part of the repository, and SciPy's answers for them."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import scipy.io

from vyre_algorithms.graph import read_graph

BESIDE = Path(__file__).resolve().parents[3] / "shared" / "data"
FOLDER = Path(os.environ.get("VYRE_DATA") or BESIDE) / "graphs"
if not FOLDER.is_dir():
    reason = "the real graphs are absent: set VYRE_DATA to the folder that holds graphs/"
    pytest.skip(reason, allow_module_level=True)
EXPECTED = json.loads((FOLDER / "expected.json").read_text("utf-8"))


@pytest.mark.parametrize("name", EXPECTED)
def test_a_real_file_gives_its_expected_search(vyre_backend, name):
    source = EXPECTED[name]["source"]
    graph = read_graph(FOLDER / name)
    depths = graph.upload(vyre_backend).bfs([graph.node(source)]).numpy()
    reached = depths[depths >= 0]
    assert EXPECTED[name] == {
        "source": source,
        "reached": len(reached),
        "max_depth": reached.max(),
        "sum_depths": reached.sum(),
    }


@pytest.mark.parametrize("name", [name for name in EXPECTED if name.endswith(".mtx")])
def test_a_matrix_market_file_has_the_entries_that_scipy_reads(name):
    matrix = scipy.io.mmread(FOLDER / name).tocsr()
    graph = read_graph(FOLDER / name)
    np.testing.assert_array_equal(graph.edge_offsets, matrix.indptr)
    np.testing.assert_array_equal(graph.edge_targets, matrix.indices)
