"""Unions and rebuilds agree with a sequential e-graph, or with answers known from the shape."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import vyre_core as vy
from vyre_algorithms.egraph import EGraphView, HostEGraph, congruence

from .egraph_oracle import Row, assert_agrees, assert_rebuilt, build, random_rows, rebuild, rows_of

TWINS = [Row(0, "x"), Row(1, "y"), Row(2, "f", (0,), 5), Row(3, "f", (1,), 4)]


def random_pairs(seed, classes, count):
    rng = random.Random(seed)
    return [(k, min(k + rng.randrange(4), classes - 1)) for k in rng.sample(range(classes), count)]


def leaves(ops, costs=None):
    """Rows without children, each in a class of its own."""
    return HostEGraph.from_arrays(np.arange(len(ops)), ops, np.zeros(len(ops) + 1, int), [], costs)


def test_unions_and_rebuilds_in_turn_agree_with_a_sequential_egraph(vyre_backend):
    rows, pairs, sizes = random_rows(0, 3000, 2000), [], []
    with build(rows).upload(vyre_backend) as egraph:
        for seed in range(3):
            pairs += random_pairs(seed, 3000, 500 * seed)
            sizes.append(len(assert_agrees(egraph, rows, pairs)[1]))
    assert len(rows) > sizes[0] > sizes[1] > sizes[2]


@pytest.mark.parametrize("subgroup_size", [32, 1])
def test_the_kernels_have_no_races_and_stay_in_bounds(subgroup_size):
    rows = [*random_rows(3, 300, 300), Row(300, "negative", (0,), -1)]
    options = {"check": True, "bounds": True, "subgroup_size": subgroup_size}
    with vy.open_backend("reference", **options) as backend:
        assert_agrees(build(rows).upload(backend), rows, random_pairs(3, 300, 90))


@pytest.mark.parametrize("mask", [0, 0xC0000000, 0xF0000001])
def test_forced_hash_collisions_change_nothing(vyre_backend, monkeypatch, mask):
    monkeypatch.setattr(congruence, "HASH_MASK", mask)
    rows = random_rows(4, 60, 60)
    with build(rows).upload(vyre_backend) as egraph:
        assert_agrees(egraph, rows, random_pairs(4, 60, 20))


def test_rows_are_equal_only_in_operator_arity_and_every_child(vyre_backend, monkeypatch):
    monkeypatch.setattr(congruence, "HASH_MASK", 0)
    wide = (0,) * 139
    shapes = [(), (0,), (0, 0), (0, 2), (2, 0), (*wide, 0), (*wide, 2), (*wide, 1)]
    rows = [Row(0, "x"), Row(1, "y"), Row(2, "z"), Row(3, "g", (0,))]
    rows += [Row(4 + k, "f", children) for k, children in enumerate(shapes)]
    with build(rows).upload(vyre_backend) as egraph:
        leaders, _ = assert_agrees(egraph, rows, [(0, 1)])
    assert leaders == [0, 0, 2, 3, 4, 5, 6, 7, 8, 9, 10, 9]


def test_two_chains_1000_deep_collapse_from_one_union_at_the_leaves(vyre_backend):
    rows = [Row(0, "x"), Row(1, "y"), *(Row(k, "f", (k - 2,)) for k in range(2, 2002))]
    with build(rows).upload(vyre_backend) as egraph:
        leaders, _ = assert_agrees(egraph, rows, [(1, 0)])
        assert egraph.view == EGraphView(1002, 1000, 1001)
    assert leaders == [k - k % 2 for k in range(2002)]


def test_the_cheapest_usable_duplicate_stays_and_the_first_of_a_tie(vyre_backend):
    rows = [
        *(Row(0, "cheapest", (), cost) for cost in (3, -2, 1)),
        *(Row(1, "tie", (), cost) for cost in (1, 0.0, -0.0)),
        *(Row(2, "usable", (), cost, subsumed) for cost, subsumed in ((1, True), (9, False))),
        *(Row(3, "subsumed", (), cost, True) for cost in (2, 1)),
    ]
    with build(rows).upload(vyre_backend) as egraph:
        egraph.rebuild()
        assert list(egraph.download().node_ids) == ["1", "4", "7", "9"]


def test_many_equal_rows_become_one(vyre_backend):
    count = 20_000
    with leaves(np.zeros(count, int), np.arange(count, 0, -1)).upload(vyre_backend) as egraph:
        egraph.rebuild()
        assert_rebuilt(egraph, [0] * count, {count - 1: Row(0, "0")})


@pytest.mark.parametrize("shape", ["chain", "reversed chain", "shuffled chain", "star"])
def test_one_union_of_many_pairs_leaves_the_least_class(vyre_backend, shape):
    count = 100_000
    order = np.random.default_rng(0).permutation(count) if "shuffled" in shape else np.arange(count)
    order = order if shape == "chain" else order[::-1]
    pairs = np.column_stack(
        [np.full(count - 1, order[0]) if shape == "star" else order[:-1], order[1:]]
    )
    with leaves(np.arange(count + 1)).upload(vyre_backend) as egraph:
        egraph.union(pairs)
        assert egraph.find(np.arange(count + 1)).numpy().tolist() == [0] * count + [count]


def test_a_union_merges_only_its_pairs_until_a_rebuild_or_a_download(vyre_backend):
    with build(TWINS).upload(vyre_backend) as egraph:
        egraph.union({(1, 0)})
        assert egraph.find([3, 2, 1, 1]).numpy().tolist() == [3, 2, 0, 0]
        assert egraph.view == EGraphView(4, 2, 4)
        assert rows_of(egraph.download()) == [Row(0, "x"), Row(0, "y"), Row(2, "f", (0,), 4)]
        egraph.reset()
        assert egraph.find(3).numpy().tolist() == [3]
        assert rows_of(egraph.download()) == TWINS


def test_classes_can_be_given_by_id(vyre_backend):
    nodes = ", ".join(f'"{op}": {{"op": "{op}", "eclass": "{op}0"}}' for op in "abcd")
    with HostEGraph.from_json(f'{{"nodes": {{{nodes}}}}}').upload(vyre_backend) as egraph:
        egraph.union([("c0", 0)])
        egraph.union(np.array([["d0", "b0"]]))
        assert egraph.find(["c0", "d0", 1]).numpy().tolist() == [0, 1, 1]
        best = egraph.extract("d0")
        assert (best.roots, best.term("d0")) == ([3], "b")


def test_a_download_that_is_uploaded_again_remembers_its_merges(vyre_backend):
    with build([*TWINS, Row(4, "z")]).upload(vyre_backend) as egraph:
        egraph.union([(0, 1)])
        merged = egraph.download()
    with merged.upload(vyre_backend) as egraph:
        egraph.union([(3, 4)])
        assert egraph.find(range(5)).numpy().tolist() == [0, 0, 2, 2, 2]
        egraph.reset()
        assert egraph.extract([3]).term(3) == "(f x)"


def test_a_root_in_a_gap_is_missing_until_it_is_merged_with_a_class(vyre_backend):
    with build([Row(0, "x"), Row(2, "y")]).upload(vyre_backend) as egraph:
        with pytest.raises(vy.InvalidInput, match="root class '1' has no nodes"):
            egraph.extract([0, 1])
        egraph.union([(1, 2)])
        assert egraph.extract([0, 1]).term(1) == "y"


def test_a_rebuild_that_was_interrupted_is_finished_before_its_rows_are_read(monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    with vy.open_backend("reference") as backend, leaves([7, 7]).upload(backend) as egraph:
        egraph.rebuild()
        egraph.reset()
        with monkeypatch.context() as patch:
            patch.setattr(egraph._store.rebuilder, "run", interrupt)
            with pytest.raises(KeyboardInterrupt):
                egraph.rebuild()
        assert egraph.download().view == EGraphView(1, 0, 1)


def test_an_upload_is_one_transfer_that_groups_the_rows_and_merges_nothing(
    vyre_backend, monkeypatch
):
    rows, uploads, upload = random_rows(5, 40, 60), [], vyre_backend.upload_resident
    assert len(rebuild(rows, [])[1]) < len(rows)
    monkeypatch.setattr(vyre_backend, "upload_resident", lambda *a: uploads.append(upload(*a)))
    with build(rows).upload(vyre_backend) as egraph:
        assert len(uploads) == 1
        assert_rebuilt(egraph, list(range(40)), dict(enumerate(rows)))


def test_an_empty_egraph_takes_every_call(vyre_backend):
    with HostEGraph.from_json('{"nodes": {}}').upload(vyre_backend) as egraph:
        egraph.union([])
        egraph.rebuild()
        assert egraph.view == EGraphView(0, 0, 0)
        assert egraph.find([]).shape == egraph.extract().costs.shape == (0,)
        assert egraph.download().to_json().split() == ["{", '"nodes":', "{}", "}"]


def test_threads_that_share_an_egraph_take_turns(vyre_backend):
    rows, pairs = random_rows(6, 50, 50), random_pairs(6, 50, 3)
    with build(rows).upload(vyre_backend) as egraph, ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda pair: (egraph.union([pair]), egraph.extract()), pairs))
        assert_rebuilt(egraph, *rebuild(rows, pairs))


def test_other_data_compiles_nothing_new_and_free_returns_all_memory():
    with vy.open_backend("reference") as backend:
        compiles = []
        for rows in (TWINS, random_rows(7, 90, 90)):
            with build(rows).upload(backend) as egraph:
                egraph.union([(0, 1)])
                egraph.extract()
            compiles.append(backend.stats().compiles)
            assert backend.stats().live_bytes == 0
        assert compiles[0] == compiles[1]
        with pytest.raises(vy.InvalidResource, match="has been freed"):
            egraph.rebuild()


def test_an_upload_that_fails_leaves_nothing_allocated(monkeypatch):
    def fail(*_):
        raise vy.OutOfMemory("No room.", "free some.")

    with vy.open_backend("reference") as backend:
        monkeypatch.setattr(backend, "upload_resident", fail)
        with pytest.raises(vy.OutOfMemory) as caught:
            build(TWINS).upload(backend)
        assert caught.traceback
        assert backend.stats().live_bytes == 0


@pytest.mark.parametrize(
    ("call", "argument", "text"),
    [
        ("union", [(0, 1), (2, 4)], r"pairs\[1\]\[1\] is 4"),
        ("union", [(0, 1), (-1, 0)], r"pairs\[1\]\[0\] is -1"),
        ("union", [(0, 1), (0, 2**70)], r"pairs\[1\]\[1\] is 1180"),
        ("union", [(0, 1.5)], r"pairs\[0\]\[1\] is 1.5"),
        ("union", [("0", "1"), ("2", "z")], "the id 'z'"),
        ("find", "01", "the id '01'"),
        ("union", (0, 1), r"shape \(2,\)"),
        ("union", None, r"shape \(\)"),
        ("union", [(0, 1, 2)], r"shape \(1, 3\)"),
        ("union", [(0, 1), (2,)], "different lengths"),
        ("find", [0, 4], r"classes\[1\] is 4"),
        ("extract", [-1], r"roots\[0\] is -1"),
    ],
)
def test_a_bad_argument_is_named_and_changes_nothing(vyre_backend, call, argument, text):
    with build(TWINS).upload(vyre_backend) as egraph:
        with pytest.raises(vy.InvalidInput, match=text):
            getattr(egraph, call)(argument)
        assert egraph.find(range(4)).numpy().tolist() == [0, 1, 2, 3]
