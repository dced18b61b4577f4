"""Real e-graphs, which are not part of the repository, and a sequential program's answers."""

import json
import random

import numpy as np
import pytest

import vyre_core as vy
from vyre_algorithms.egraph import read_egraph

from .egraph_oracle import (
    REAL_FILES,
    assert_rebuilt,
    extract,
    greedy_dag_cost,
    rebuild,
    rows_in_file,
)

if not REAL_FILES.is_dir():
    reason = "the real e-graphs are absent: set VYRE_DATA to the folder that holds egraphs/"
    pytest.skip(reason, allow_module_level=True)
EXPECTED = json.loads((REAL_FILES / "expected.json").read_text("utf-8"))


@pytest.mark.parametrize("name", EXPECTED)
def test_a_real_file_gives_its_expected_answers(vyre_backend, name):
    expected, host = EXPECTED[name], read_egraph(REAL_FILES / name)
    assert json.loads(host.to_json()) == json.loads((REAL_FILES / name).read_text("utf-8"))
    with host.upload(vyre_backend) as egraph:
        view = egraph.view
        assert (view.row_count, view.eclass_group_count) == (expected["nodes"], expected["classes"])
        costs = egraph.extract(roots=[]).costs.numpy()
        finite = costs[np.isfinite(costs)].sum()
        assert finite == pytest.approx(expected["sum_of_finite_class_costs"], rel=1e-9)
        if expected["missing_roots"]:
            with pytest.raises(vy.InvalidInput, match=repr(expected["missing_roots"][0])):
                egraph.extract()
        elif host.roots:
            assert egraph.extract().tree_cost == pytest.approx(expected["tree_cost"], rel=1e-9)
        else:
            assert expected["tree_cost"] is None
        egraph.rebuild()
        assert egraph.view.row_count == expected["distinct_nodes_after_congruence"]
        assert egraph.view.eclass_group_count == expected["classes_after_congruence"]


@pytest.mark.parametrize("name", EXPECTED)
def test_random_unions_on_a_real_file_agree_with_a_sequential_egraph(vyre_backend, name):
    rows, rng = rows_in_file(REAL_FILES / name), random.Random(name)
    classes = range(EXPECTED[name]["classes"])
    pairs = [rng.sample(classes, 2) for _ in range(1 + len(classes) // 10)]
    leaders, kept = rebuild(rows, pairs)
    with read_egraph(REAL_FILES / name).upload(vyre_backend) as egraph:
        egraph.union(pairs)
        egraph.rebuild()
        assert_rebuilt(egraph, leaders, kept)
        if min(row.cost for row in rows) >= 0:  # Otherwise the unions can make negative cycles.
            costs, _ = extract(kept)
            found = egraph.extract(roots=[]).costs.numpy().tolist()
            assert found == [costs.get(leader, np.inf) for leader in leaders]


@pytest.mark.parametrize("name", EXPECTED)
def test_a_real_files_dag_costs_no_more_than_a_sequential_greedy_one(vyre_backend, name):
    host, missing = read_egraph(REAL_FILES / name), EXPECTED[name]["missing_roots"]
    roots = [host.eclass(root) for root in host.root_ids if root not in missing]
    roots = roots or list(range(len(host.class_ids)))
    with host.upload(vyre_backend) as egraph:
        found = egraph.extract(roots, cost="dag").dag_cost
    assert found <= greedy_dag_cost(rows_in_file(REAL_FILES / name), roots) + 1e-9
