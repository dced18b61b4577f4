"""Extraction of cheap DAGs, and extraction under other costs than the e-graph's."""

import math
from collections import Counter
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import vyre_core as vy
from vyre_algorithms.egraph import HostEGraph, Rule, read_egraph
from vyre_algorithms.egraph.dag import cheaper_dag

from .egraph_oracle import Row, build, extract, random_rows, rebuild


def test_a_shared_node_is_paid_for_once(vyre_backend):
    with read_egraph(Path(__file__).parent / "data/tables/dag.json").upload(vyre_backend) as egraph:
        tree, dag = egraph.extract(), egraph.extract(cost="dag")
    assert (tree.term("R"), tree.tree_cost, tree.dag_cost) == ("flat", 20, 20)
    assert (dag.term("R"), dag.tree_cost, dag.dag_cost) == ("(pair s s)", 21, 11)


def test_a_gain_that_takes_two_changes_is_found(vyre_backend):
    rows = [Row(0, "s", (), 10), Row(1, "flat", (), 20), Row(1, "pair", (0, 0))]
    rows += [Row(2, "other", (), 15), Row(2, "wrap", (1,))]
    with build(rows, [2]).upload(vyre_backend) as egraph:
        assert egraph.extract(cost="dag").term(2) == "(wrap (pair s s))"


def test_roots_share_their_nodes(vyre_backend):
    rows = [Row(0, "s", (), 10), Row(1, "x", (), 5), Row(1, "f", (0,))]
    with build(rows, [0, 1]).upload(vyre_backend) as egraph:
        assert (egraph.extract().dag_cost, egraph.extract(cost="dag").dag_cost) == (15, 11)


def test_a_dag_is_a_term_of_its_class_and_never_dearer_than_the_tree(vyre_backend):
    rows, pairs, gains = random_rows(8, 120, 300, costs=(1, 2, 5, 20)), [(3, 4), (50, 52)], 0
    rows = [row if row.children else row._replace(cost=30) for row in rows]
    leaders, kept = rebuild(rows, pairs)
    with_terms = list(extract(kept)[0])
    with build(rows).upload(vyre_backend) as egraph:
        egraph.union(pairs)
        for roots in np.random.default_rng(0).choice(with_terms, (4, 30)).tolist():
            tree, dag = egraph.extract(roots), egraph.extract(roots, cost="dag")
            assert dag.dag_cost <= tree.dag_cost
            gains += dag.dag_cost < tree.dag_cost
            chosen = {k: rows[k] for k in dag.nodes.numpy().tolist() if k != -1}
            merged = {
                k: row._replace(
                    eclass=leaders[row.eclass], children=[leaders[c] for c in row.children]
                )
                for k, row in chosen.items()
            }
            _, grounded = extract(merged)
            assert dag.nodes.numpy().tolist() == [grounded.get(k, -1) for k in leaders]
            assert np.array_equal(dag.nodes.numpy() == -1, tree.nodes.numpy() == -1)
    assert gains


def test_the_trials_on_a_deep_chain_grow_with_its_length(monkeypatch):
    def visits(n):
        rows = [Row(0, "x")] + [Row(k, "f", (k - 1,)) for k in range(1, n)]
        columns = build(rows + [Row(k, "dear", (), 1e9) for k in range(n)]).columns
        counter = count()

        class Counting(Counter):
            def __setitem__(self, key, value):
                next(counter)
                super().__setitem__(key, value)

        monkeypatch.setattr("vyre_algorithms.egraph.dag.Counter", Counting)
        assert cheaper_dag(columns, np.arange(n), [n - 1]) == list(range(n))
        return next(counter)

    assert visits(800) < 2.5 * visits(400)


def test_a_root_with_no_term_leaves_the_others_theirs(vyre_backend):
    with build([Row(0, "x"), Row(1, "f", (1,))], [0, 1]).upload(vyre_backend) as egraph:
        best = egraph.extract(cost="dag")
    assert (best.term(0), best.dag_cost, best.tree_cost) == ("x", math.inf, math.inf)


def test_other_costs_hold_for_one_call_and_upload_only_themselves(vyre_backend):
    rows = random_rows(9, 40, 80)
    leaders, kept = rebuild(rows, [(1, 2)])
    given = np.random.default_rng(0).integers(9, size=len(rows))
    by_node = {k: row._replace(cost=given[k]) for k, row in kept.items()}
    by_operator = {k: row._replace(cost=7) if row.op == "f" else row for k, row in kept.items()}
    with build(rows).upload(vyre_backend) as egraph:
        egraph.union([(1, 2)])
        egraph.rebuild()
        for costs, priced in ((given, by_node), ({"f": 7}, by_operator), (None, kept)):
            before = vyre_backend.stats().bytes_uploaded
            best = egraph.extract([], costs=costs)
            assert vyre_backend.stats().bytes_uploaded - before <= 8 * len(rows)
            least, chosen = extract(priced)
            assert best.costs.numpy().tolist() == [least.get(k, math.inf) for k in leaders]
            assert best.nodes.numpy().tolist() == [chosen.get(k, -1) for k in leaders]


def test_other_costs_reach_the_nodes_that_saturation_added(vyre_backend):
    host = HostEGraph.from_terms(["(* (f a) 2)"])
    with host.upload(vyre_backend) as egraph:
        egraph.saturate([Rule("(* ?x 2)", "(+ ?x ?x)")])
        assert egraph.extract().term(3) == "(* (f a) 2)"
        assert egraph.extract(costs={"*": 3}).tree_cost == 5
        assert egraph.extract(costs=[1, 1, 1, 1, -1]).dag_cost == 1
        assert egraph.extract(cost="dag").term(3) == "(let* (($0 (f a))) (+ $0 $0))"


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"cost": "graph"}, "cost is 'graph'"),
        ({"cost": {"x": 1}}, "go in costs="),
        ({"costs": [1, 2]}, "2 entries, but there are 1"),
        ({"costs": [math.nan]}, r"costs\[0\] is nan"),
        ({"costs": {"x": "1"}}, r"costs\['x'\] is '1'"),
    ],
)
def test_a_bad_cost_is_named(vyre_backend, options, text):
    with (
        build([Row(0, "x")]).upload(vyre_backend) as egraph,
        pytest.raises(vy.InvalidInput, match=text),
    ):
        egraph.extract(**options)
