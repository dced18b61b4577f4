"""Saturation gives egglog's e-graph after every iteration, and one numbering everywhere."""

import json
import random
import signal
from functools import partial, reduce
from types import SimpleNamespace

import numpy as np
import pytest
from rich.console import Console

import vyre_core as vy
from vyre_algorithms.egraph import (
    EGraphLaunchConfig,
    HostEGraph,
    IterationReport,
    Rule,
    applier,
    congruence,
    matcher,
    reports,
    saturation,
)
from vyre_algorithms.egraph.store import Store

from .egraph_oracle import Row, build, rebuild, rows_of

ARITIES = {"A": 0, "B": 0, "Zero": 0, "One": 0, "Neg": 1, "Add": 2, "Mul": 2, "If": 3}
SUM = [Rule("(Add ?a ?b)", "(Add ?b ?a)"), Rule("(Add ?a (Add ?b ?c))", "(Add (Add ?a ?b) ?c)")]
RING = [
    SUM[0],
    Rule("(Add ?a (Add ?b ?c))", "(Add (Add ?a ?b) ?c)", both_ways=True),
    Rule("(Mul ?a (Mul ?b ?c))", "(Mul (Mul ?a ?b) ?c)", both_ways=True),
    Rule("(Mul ?a (Add ?b ?c))", "(Add (Mul ?a ?b) (Mul ?a ?c))", both_ways=True),
    Rule("(Mul (Add ?a ?b) ?c)", "(Add (Mul ?a ?c) (Mul ?b ?c))", both_ways=True),
    Rule("(Add ?a (Zero))", "?a"),
    Rule("(Add ?a (Neg ?a))", "(Zero)"),
    Rule("(Mul ?a (One))", "?a"),
    Rule("(Mul (One) ?a)", "?a"),
]
RING_TERM = "(Mul (Add (A) (Add (B) (Neg (A)))) (Add (One) (Mul (A) (B))))"


def sum_of(n):
    return reduce(lambda rest, k: f"(Add x{k} {rest})", range(1, n), "x0")


def random_term(rng, depth, leaves):
    if depth == 0:
        return rng.choice(leaves)
    op = rng.choice(["Neg", "Add", "Add", "Mul", "Mul", "If"])
    children = (random_term(rng, rng.randrange(depth), leaves) for _ in range(ARITIES[op]))
    return f"({op} {' '.join(children)})"


def random_problem(seed):
    rng, rules = random.Random(seed), []
    for _ in range(8):
        left = random_term(rng, rng.choice([1, 2, 3]), ["?a", "?b", "?c", "?d"] * 3 + ["(A)"])
        leaves = [name for name in ("?a", "?b", "?c", "?d") if name in left] * 4 + ["(One)"]
        rules.append(Rule(left, random_term(rng, rng.choice([0, 1, 2, 2, 3, 3]), leaves)))
    return [random_term(rng, 5, ["(A)", "(B)", "(Zero)"]) for _ in range(12)], rules


def egglog_sizes(terms, rules, iterations):
    egraph = pytest.importorskip("egglog").bindings.EGraph()

    def run(program):
        egraph.run_program(*egraph.parse_program(program))
        nodes = json.loads(egraph.serialize([]).to_json())["nodes"].values()
        return len(nodes), len({node["eclass"] for node in nodes})

    run(f"(datatype T {' '.join(f'({op} ' + 'T ' * n + ')' for op, n in ARITIES.items())})")
    for rule in rules:
        run(f"({'bi' * rule.both_ways}rewrite {rule.left} {rule.right})".replace("?", ""))
    run(" ".join(terms))
    return [run("(run 1)") for _ in range(iterations)]


def assert_as_egglog(backend, terms, rules, iterations):
    with HostEGraph.from_terms(terms).upload(backend) as egraph:
        report = egraph.saturate(rules, iterations=iterations, node_limit=20_000)
    sizes = [each[:2] for each in report.iterations]
    assert len(sizes) > 1
    assert sizes == egglog_sizes(terms, rules, len(sizes))


def assert_valid(host):
    """Closed under congruence, with no row twice and no child without a row."""
    rows = rows_of(host)
    assert list(rebuild(rows, [])[1].values()) == rows
    assert {child for row in rows for child in row.children} <= {row.eclass for row in rows}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_random_rules_give_egglogs_sizes_after_each_iteration(vyre_backend, seed):
    assert_as_egglog(vyre_backend, *random_problem(seed), 4)


@pytest.mark.slow
def test_a_rings_axioms_give_egglogs_sizes_with_commits_within_iterations(
    vyre_backend, monkeypatch
):
    monkeypatch.setattr(saturation, "LEAST_BUDGET", 512)
    assert_as_egglog(vyre_backend, [RING_TERM], RING, 5)


def test_a_sum_saturates_at_its_subsets_and_their_splits(vyre_backend):
    seen, n = [], 5
    with HostEGraph.from_terms([sum_of(n)]).upload(vyre_backend) as egraph:
        report = egraph.saturate(SUM, progress=seen.append)
        assert (report.saturated, report.stop_reason) == (True, "saturated")
        assert (report.classes, report.nodes) == (2**n - 1, 3**n - 2 ** (n + 1) + 1 + n)
        assert seen == list(report.iterations)
        # The e-graph has 390 matches of the second rule, and the last iteration takes only the new.
        assert seen[-1].matches < 390
        assert egraph.extract().tree_cost == 2 * n - 1


@pytest.mark.slow
def test_the_numbering_depends_on_no_backend_wave_or_hash_and_has_no_race(
    vyre_backend, monkeypatch
):
    def saturated(backend, config):
        with HostEGraph.from_terms([RING_TERM]).upload(backend, config) as egraph:
            egraph.saturate(RING, iterations=3)
            host = egraph.download()
            return rows_of(host), egraph.find(range(len(host.class_ids))).numpy().tolist()

    monkeypatch.setattr(saturation, "LEAST_BUDGET", 128)
    with vy.open_backend("reference", check=True) as checker, monkeypatch.context() as patch:
        # A CPU's lanes take runs of matches. The checker works in the way that the backend won't.
        patch.setattr(applier, "is_a_cpu", lambda _: not vyre_backend.device.cpu_cores)
        expected = saturated(checker, EGraphLaunchConfig())
    monkeypatch.setattr(congruence, "HASH_MASK", 0xF8000000)
    monkeypatch.setattr(saturation, "_ROWS", (32, 32))
    assert saturated(vyre_backend, EGraphLaunchConfig(max_blocks_per_launch=1)) == expected
    assert len(expected[0]) > 50


@pytest.mark.parametrize(
    ("limit", "reason"),
    [
        ({"iterations": 2}, "iterations"),
        ({"node_limit": 40}, "node_limit"),
        ({"time_limit": 0}, "time_limit"),
    ],
)
def test_a_limit_is_named_and_leaves_a_valid_egraph(vyre_backend, limit, reason):
    with HostEGraph.from_terms([sum_of(5)]).upload(vyre_backend) as egraph:
        report = egraph.saturate(SUM, **limit)
        assert (report.saturated, report.stop_reason) == (False, reason)
        assert report.nodes == egraph.view.row_count <= limit.get("node_limit", 100)
        assert_valid(egraph.download())


def test_a_time_limit_keeps_the_iterations_before_it_and_saturation_can_go_on(monkeypatch):
    seen = []
    monkeypatch.setattr(saturation, "time", SimpleNamespace(perf_counter=seen.__len__))
    with vy.open_backend("reference") as backend:
        egraph = HostEGraph.from_terms([sum_of(4)]).upload(backend)
        report = egraph.saturate(SUM, time_limit=2, progress=seen.append)
        assert (report.stop_reason, len(report.iterations)) == ("time_limit", 2)
        assert egraph.view.row_count == seen[-1].nodes
        assert egraph.saturate(SUM).nodes == 3**4 - 2**5 + 1 + 4


@pytest.mark.parametrize(("is_terminal", "progress"), [(True, True), (True, False), (False, True)])
def test_progress_shows_only_on_a_terminal(capsys, monkeypatch, is_terminal, progress):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(reports, "Console", partial(Console, force_terminal=is_terminal))
    with reports.reporter(progress) as report:
        report(IterationReport(1234, 56, 7, 0.5))
    out, err = capsys.readouterr()
    assert ("Iteration 1: 1,234 nodes, 56 classes, 0.5 s" in err) == (is_terminal and progress)
    assert not out


def test_ctrl_c_waits_for_a_commit_and_saturation_can_go_on(monkeypatch):
    admit = Store.admit

    def interrupted(store, first_row, drafts):
        if drafts:
            signal.raise_signal(signal.SIGINT)
        return admit(store, first_row, drafts)

    with vy.open_backend("reference") as backend:
        egraph = HostEGraph.from_terms([sum_of(3)]).upload(backend)
        with monkeypatch.context() as patch:
            patch.setattr(Store, "admit", interrupted)
            with pytest.raises(KeyboardInterrupt):
                egraph.saturate(SUM)
        assert_valid(egraph.download())
        assert egraph.saturate(SUM).nodes == 15
        egraph.reset()
        assert rows_of(egraph.download()) == rows_of(egraph.host)
        egraph.free()
        assert backend.stats().live_bytes == 0


@pytest.mark.slow
def test_a_deep_pattern_matches_only_at_its_depth(vyre_backend):
    def nested(depth, leaf):
        return "(f " * depth + leaf + ")" * depth

    with HostEGraph.from_terms([nested(25, "x")]).upload(vyre_backend) as egraph:
        egraph.saturate([Rule(nested(24, "?a"), "(g ?a)")], iterations=1)
        assert egraph.view.row_count == 26 + 2
        assert egraph.equal(nested(25, "x"), "(g (f x))")


def test_terms_are_added_once_and_compared_without_being_added(vyre_backend):
    with HostEGraph.from_terms(["(f a)", "b"], {"f": 5}).upload(vyre_backend) as egraph:
        assert egraph.add(["(f a)", "(g (f b))", "(f b)"], {"g": 7}) == [1, 4, 3]
        assert egraph.add(["(f a)"], {"f": 0}) == [1]
        assert not egraph.equal("(h (f a))", "(h (f b))")
        egraph.union([(0, 2)])
        assert egraph.equal("(h (f a))", "(h (f b))")
        assert egraph.add([]) == []
        host = egraph.download()
        expected = [Row(0, "a"), Row(1, "f", (0,), 5), Row(0, "b"), Row(4, "g", (1,), 7)]
        assert (rows_of(host), host.operators) == (expected, ("a", "f", "b", "g"))
        best = egraph.extract([4])
        assert (best.term(4), best.tree_cost) == ("(g (f a))", 13)


def test_a_subsumed_node_is_not_matched_and_stays_subsumed(vyre_backend):
    rows = [Row(0, "x"), Row(1, "f", (0,), 1, True), Row(2, "g", (0,))]
    with build(rows).upload(vyre_backend) as egraph:
        egraph.saturate([Rule("(f ?a)", "?a"), Rule("(g ?a)", "(f ?a)")])
        assert rows_of(egraph.download()) == [*rows[:2], Row(1, "g", (0,))]


def test_a_grown_file_keeps_its_ids_and_data_and_types_its_new_classes(vyre_backend):
    document = {
        "nodes": {
            "n": {"op": '"a b"', "eclass": "s", "note": 1},
            "99": {"op": "Var", "children": ["n"], "eclass": "v", "cost": 3},
        },
        "root_eclasses": ["v"],
        "class_data": {"s": {"type": "String"}, "v": {"type": "T"}},
    }
    with HostEGraph.from_json(json.dumps(document)).upload(vyre_backend) as egraph:
        egraph.saturate([Rule('(Var "a b")', '(Neg (Var "c"))')])
        grown = json.loads(egraph.download().to_json())
    assert grown["nodes"]["n"] == document["nodes"]["n"]
    new = [
        (name, node["op"], node["eclass"], node["cost"])
        for name, node in grown["nodes"].items()
        if name not in document["nodes"]
    ]
    assert new == [("100", '"c"', "10", 1), ("101", "Var", "11", 3), ("102", "Neg", "v", 1)]
    assert grown["class_data"] == {**document["class_data"], "11": {"type": "T"}}


def test_a_printed_term_reads_back_whatever_its_symbols(vyre_backend):
    names = ["a b", '"x"', "x", "?x", "$0", "let*", ");\n", "", "é", "__import__('os')"]
    rows = [Row(k, name, (k - 1, k - 1) * bool(k)) for k, name in enumerate(names)]
    with build(rows).upload(vyre_backend) as egraph:
        text = egraph.extract([9]).term(9)
    assert rows_of(HostEGraph.from_terms([text])) == rows


def test_a_term_of_any_depth_is_read():
    assert HostEGraph.from_terms("(f " * 5000 + "x" + ")" * 5000).roots == [5000]


def test_no_rules_or_no_nodes_are_saturated(vyre_backend):
    with HostEGraph.from_terms([]).upload(vyre_backend) as egraph:
        assert egraph.saturate([]).saturated
        assert egraph.saturate(SUM).saturated
        assert egraph.download().view.row_count == 0


def test_matches_that_cannot_be_numbered_are_refused(vyre_backend, monkeypatch):
    monkeypatch.setattr(matcher, "MOST_MATCHES", 1.0)
    with HostEGraph.from_terms([sum_of(3)]).upload(vyre_backend) as egraph:
        with pytest.raises(vy.InvalidInput, match="more matches than"):
            egraph.saturate(SUM)
        assert egraph.view.row_count == 5


@pytest.mark.parametrize(
    ("left", "right", "text"),
    [
        ("(f ?a)", "(g ?b)", r"\?b is unbound"),
        ("?a", "(g ?a)", "lone variable"),
        ("(f ?a", "?a", "never closed"),
        ("(f ?a))", "?a", "closes nothing"),
        ("(?f a)", "a", "is a variable"),
        ("((f) a)", "a", "does not start with an operator"),
        ("(f ())", "a", "does not start with an operator"),
        ('(f "a)', "a", "not closed"),
        ("a b", "a", "holds 2 terms"),
        ("a", 1, "right is 1"),
        ("(f " * 25 + "?a" + ")" * 25, "?a", "matches 25 operators"),
    ],
)
def test_a_bad_rule_is_refused_when_it_is_made(left, right, text):
    with pytest.raises(vy.InvalidInput, match=text):
        Rule(left, right)


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({"rules": ["(f ?a)"]}, r"rules\[0\]"),
        ({"iterations": -1}, "iterations is -1"),
        ({"node_limit": "many"}, "node_limit is"),
        ({"time_limit": np.nan}, "time_limit is nan"),
        ({"costs": {"Add": np.inf}}, "is inf"),
    ],
)
def test_a_bad_argument_is_named(vyre_backend, arguments, text):
    with HostEGraph.from_terms(["a"]).upload(vyre_backend) as egraph:
        with pytest.raises(vy.InvalidInput, match=text):
            egraph.saturate(**{"rules": SUM, **arguments})
        assert egraph.download().operators == ("a",)


def test_a_cost_holds_for_nodes_that_come_later(vyre_backend):
    host = HostEGraph.from_terms(["(* x 2)"], costs={"*": 4, "<<": 10})
    with host.upload(vyre_backend) as egraph:
        egraph.saturate([Rule("(* ?a 2)", "(<< ?a 1)")], costs={"f": 20})
        assert egraph.extract().term(*host.roots) == "(* x 2)"
        egraph.add(["(g x)"], costs={"g": 300})
        later = ["(<< (f (g y)) y)"]
        with egraph.download().upload(vyre_backend) as again:
            assert again.extract(again.add(later)).tree_cost == 332
        assert egraph.extract(egraph.add(later)).tree_cost == 332
        egraph.reset()
        assert egraph.extract(egraph.add(later)).tree_cost == 14


def test_slips_with_arguments_are_named(vyre_backend):
    host = HostEGraph.from_terms(["(f x)"])
    with pytest.raises(vy.InvalidInput, match="backend is 'cpu'"):
        host.upload("cpu")
    with host.upload(vyre_backend) as egraph:
        with pytest.raises(vy.InvalidInput, match="costs is a function"):
            egraph.extract(costs=len)
        with pytest.raises(vy.InvalidInput, match="gives a term's class"):
            egraph.union([("x", "(f x)")])
