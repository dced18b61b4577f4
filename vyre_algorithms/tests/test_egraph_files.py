"""E-graphs are read and saved without loss, and bad ones are refused with the place and cause."""

import copy
import gzip
import json
import math
import random
import re
from pathlib import Path

import numpy as np
import pytest

import vyre_core as vy
from vyre_algorithms.egraph import EGraphView, HostEGraph, read_egraph

from .egraph_oracle import Row, build, random_rows, rows_of

DOCUMENT = {
    "comment": ["kept", {"deep": None, "large": 2**80}],
    "nodes": {
        "x": {"op": "λ\ud800", "eclass": "10", "note": {"line": 3}},
        "y": {"op": "y", "children": [], "eclass": "9", "cost": 0.1, "subsumed": True},
        "fx": {"op": "f", "children": ["x"], "eclass": "a0", "cost": 5},
        "fy": {"op": "f", "children": ["y"], "eclass": "b0", "cost": -2, "note": 1},
        "g": {"op": "g", "children": ["fx", "x"], "eclass": "top"},
    },
    "root_eclasses": ["b0", "gone", "top", "b0"],
    "class_data": {"10": {"type": "T"}, "a0": {"let": "a"}, "b0": {"let": "b", "n": 1}, "gone": {}},
}
TEXT = json.dumps(DOCUMENT)
ARRAYS = {"classes": [0, 2], "ops": [0, 1], "child_offsets": [0, 0, 2], "children": [0, 0]}


def one_node(members):
    return f'{{"nodes": {{"n": {{"op": "f", "eclass": "c", {members}}}}}}}'


def test_children_stand_for_their_classes_and_ids_are_numbered_in_order():
    host = HostEGraph.from_json(TEXT)
    assert list(host.class_ids) == ["9", "10", "a0", "b0", "top"]
    assert rows_of(host) == [
        Row(1, "λ\ud800"),
        Row(0, "y", (), 0.1, True),
        Row(2, "f", (1,), 5),
        Row(3, "f", (0,), -2),
        Row(4, "g", (2, 1)),
    ]
    assert (host.view, host.eclass("10")) == (EGraphView(5, 4, 5), 1)
    for wrong in ("x", "zzzz", 10):
        with pytest.raises(vy.InvalidInput, match=f"the id {wrong!r}"):
            host.eclass(wrong)


@pytest.mark.parametrize("name", ["e.json", "e.json.gz", "e.json.xz"])
def test_a_trip_through_the_device_and_a_file_loses_nothing(vyre_backend, tmp_path, name):
    with HostEGraph.from_json(TEXT).upload(vyre_backend) as egraph:
        egraph.download().save(tmp_path / name)
    assert json.dumps(json.loads(read_egraph(tmp_path / name).to_json())) == TEXT


def test_a_rebuilt_document_follows_the_merges(vyre_backend):
    host = HostEGraph.from_json(TEXT)
    with host.upload(vyre_backend) as egraph:
        egraph.union([(host.eclass("10"), host.eclass("9"))])
        rebuilt = egraph.download()
    assert json.loads(rebuilt.to_json()) == {
        "comment": DOCUMENT["comment"],
        "nodes": {
            "x": {**DOCUMENT["nodes"]["x"], "eclass": "9"},
            "y": DOCUMENT["nodes"]["y"],
            "fy": {**DOCUMENT["nodes"]["fy"], "eclass": "a0"},
            "g": {"op": "g", "children": ["fy", "x"], "eclass": "top"},
        },
        "root_eclasses": ["a0", "gone", "top", "a0"],
        "class_data": {
            "9": {"type": "T"},
            "a0": {"let": "a", "n": 1},
            "b0": {"let": "b", "n": 1},
            "gone": {},
        },
    }
    assert json.loads(host.to_json()) == DOCUMENT
    with rebuilt.upload(vyre_backend) as again:
        assert again.extract([rebuilt.eclass("a0")]).term(2) == r'(f "\u03bb\ud800")'
        assert again.download().to_json() == rebuilt.to_json()


@pytest.mark.parametrize(
    ("types", "leaders"),
    [
        (["i32", "f64", "i32"], [0, 1, 0]),
        (["i32", None, "f64"], [0, 1, 2]),
        ([None, ["Vec", "i32"], None], [0, 1, 0]),
    ],
)
def test_equal_rows_merge_only_classes_of_one_type(vyre_backend, types, leaders):
    nodes = {name: {"op": "zero", "eclass": name} for name in "abc"}
    data = {name: {"type": kind} for name, kind in zip("abc", types, strict=True) if kind}
    host = HostEGraph.from_json(json.dumps({"nodes": nodes, "class_data": data}))
    with host.upload(vyre_backend) as egraph:
        egraph.rebuild()
        assert egraph.find(["a", "b", "c"]).numpy().tolist() == leaders
        saved = json.loads(egraph.download().to_json())
    assert [node["op"] for node in saved["nodes"].values()] == ["zero"] * len(set(leaders))


def test_an_egraph_from_arrays_saves_and_reads_back():
    rows = random_rows(0, 30, 30, costs=(0.1, -1e300, 5e-324))
    again = HostEGraph.from_json(build(rows, roots=[12, 3, 12]).to_json())
    assert (rows_of(again), again.roots) == (rows, [12, 3, 12])


def test_the_roots_and_ids_of_arrays_follow_the_merges(vyre_backend):
    with build([Row(3, "x", (), 2), Row(5, "x"), Row(7, "f", (5,))], [5, 7]).upload(
        vyre_backend
    ) as e:
        e.rebuild()
        rebuilt = e.download()
    document = json.loads(rebuilt.to_json())
    assert (rebuilt.roots, document["root_eclasses"]) == ([3, 7], ["3", "7"])
    assert {name: node["children"] for name, node in document["nodes"].items()} == {
        "1": [],
        "2": ["1"],
    }


def test_later_changes_to_the_callers_arrays_do_not_reach_the_egraph():
    children = np.zeros(2, np.uint32)
    host = HostEGraph.from_arrays(**{**ARRAYS, "children": children})
    children[0] = 99
    assert rows_of(host) == [Row(0, "0"), Row(2, "1", (0, 0))]


def test_a_byte_order_mark_and_windows_line_ends_are_read(tmp_path):
    path = tmp_path / "e.json"
    path.write_text(json.dumps(DOCUMENT, indent=2), "utf-8-sig", newline="\r\n")
    assert json.loads(read_egraph(path).to_json()) == DOCUMENT
    assert json.loads(HostEGraph.from_json(path.read_text("utf-8")).to_json()) == DOCUMENT


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1, column 1 is not JSON"),
        ('{"nodes": {}}\n{}', "line 2, column 1 is not JSON"),
        ("[]", "the document is a list, not an object"),
        ("{}", 'the document has no "nodes"'),
        ('{"nodes": []}', '["nodes"] is a list, not an object'),
        ('{"nodes": {"n": 3}}', '["nodes"]["n"] is 3, not an object'),
        ('{"nodes": {"n": {"op": "f"}}}', '["nodes"]["n"] has no "eclass"'),
        ('{"nodes": {"n": {"op": "f", "eclass": 1}}}', '["eclass"] is 1, not a string'),
        ('{"nodes": {"n": {}, "m": {}, "n": {}}}', '["nodes"] repeats the key "n"'),
        ('{"nodes": {}, "nodes": {}}', 'the document repeats the key "nodes"'),
        ('{"nodes": {}, "root_eclasses": "a"}', '["root_eclasses"] is "a", not a list'),
        ('{"nodes": {}, "root_eclasses": [0]}', '["root_eclasses"][0] is 0, not a string'),
        ('{"nodes": {}, "class_data": {"a": 1}}', '["class_data"]["a"] is 1, not an object'),
        ('{"nodes": {}, "Root_EClasses": []}', 'the document has the key "Root_EClasses"'),
        (one_node('"Children": ["n"]'), '["nodes"]["n"] has the key "Children"'),
        (one_node('"op": "g"'), '["nodes"]["n"] repeats the key "op"'),
        (one_node('"children": "n"'), '["children"] is "n", not a list'),
        (one_node('"children": [["n"]]'), '["children"][0] is a list, not a string'),
        (one_node('"children": ["n", "c"]'), '["children"][1] is "c", which is not a node'),
        (one_node('"subsumed": "false"'), '["subsumed"] is "false", not true or false'),
        (one_node('"cost": NaN'), '["nodes"]["n"]["cost"] is NaN'),
        (one_node('"cost": -1e999'), '["cost"] is -Infinity'),
        (one_node('"cost": null'), '["cost"] is null'),
        (one_node('"cost": true'), '["cost"] is true'),
        (one_node('"cost": "1"'), '["cost"] is "1"'),
        (one_node('"cost": 1' + "0" * 400), '["cost"] is 1000'),
        (one_node('"cost": 1' + "0" * 5000), "thousands of digits"),
        (one_node('"note": [0, NaN]'), '["note"][1] is NaN'),
        (one_node('"note": ' + "[" * 200 + "]" * 200), '["note"] holds values nested over 100'),
        ("[" * 100_000, "nested over 100 deep"),
    ],
    ids=lambda value: value[:60],
)
def test_bad_json_is_refused_with_its_place_and_cause(text, message):
    with pytest.raises(vy.InvalidInput, match=re.escape(message)):
        HostEGraph.from_json(text)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("absent.json", None, "No such file"),
        ("utf16.json", TEXT.encode("utf-16"), "not UTF-8"),
        ("latin.json", '"é"'.encode("latin-1"), "'utf-8' codec"),
        ("cut.json.gz", gzip.compress(TEXT.encode(), mtime=0)[:-20], "ended before"),
    ],
    ids=["absent", "utf-16", "latin-1", "cut"],
)
def test_a_file_that_cannot_be_read_is_named(tmp_path, name, data, cause):
    if data:
        Path(tmp_path, name).write_bytes(data)
    with pytest.raises(vy.InvalidInput, match=f"Cannot read .*{name}: .*{cause}"):
        read_egraph(tmp_path / name)


def mutated(rng):
    """The document with one value replaced or removed, or with a few characters changed."""
    if rng.random() < 0.5:
        start = rng.randrange(len(TEXT))
        piece = rng.choice(["", *'"{}[],:\\-0e\0', "NaN", TEXT[start - 9 : start]])
        return TEXT[:start] + piece + TEXT[start + rng.randrange(4) :]
    owner = document = copy.deepcopy(DOCUMENT)
    while True:
        key = rng.choice(list(owner) if isinstance(owner, dict) else range(len(owner)))
        if not (isinstance(owner[key], dict | list) and owner[key] and rng.random() < 0.85):
            break
        owner = owner[key]
    owner[key] = rng.choice([None, True, -1, 10**400, math.nan, "", "x", [], [[]], {}, {"a": 1}])
    if rng.random() < 0.1:
        del owner[key]
    return json.dumps(document)


def test_a_damaged_document_is_kept_whole_or_refused():
    rng, kept = random.Random(0), 0
    for _ in range(2000):
        text = mutated(rng)
        try:
            host = HostEGraph.from_json(text)
        except vy.InvalidInput:
            continue
        kept += 1
        assert json.loads(host.to_json()) == json.loads(text)
        assert set(host.columns.children) <= set(host.columns.classes)
        assert np.isfinite(host.columns.costs).all()
    assert 200 < kept < 1800


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"classes": [0, -1]}, "classes[1] is -1"),
        ({"classes": [0, 2**31]}, "classes[1] is 2147483648"),
        ({"classes": [[0, 2]]}, "classes has shape (1, 2)"),
        ({"ops": [0]}, "ops has 1 entries, but 2 rows need 2"),
        ({"ops": [0, 0.5]}, "ops[1] is 0.5"),
        ({"operators": ["x"]}, "ops[1] is 1"),
        ({"operators": ["x", "x"]}, "operators has 'x' 2 times"),
        ({"operators": ["x", 1]}, "operators[1] is 1"),
        ({"operators": "xf"}, "operators is 'xf'"),
        ({"child_offsets": [0, 2]}, "child_offsets has 2 entries, but 2 rows need 3"),
        ({"child_offsets": [1, 1, 2]}, "child_offsets[0] is 1"),
        ({"child_offsets": [0, 3, 2]}, "child_offsets[2] falls from 3 to 2"),
        ({"child_offsets": [0, 0, 1]}, "child_offsets[2] is 1, but there are 2 children"),
        ({"children": [0, 1]}, "children[1] is class 1, which has no rows"),
        ({"children": [2**32 - 1, 0]}, "children[0] is class 4294967295"),
        ({"costs": [1]}, "costs has 1 entries"),
        ({"costs": 1}, "costs has shape ()"),
        ({"costs": [1, math.nan]}, "costs[1] is nan"),
        ({"costs": np.array([math.inf, 1], np.float32)}, "costs[0] is inf"),
        ({"costs": [1, "2"]}, "costs[1] is '2'"),
        ({"costs": [1, 1j]}, "costs[1] is 1j"),
        ({"costs": [1, 10**400]}, "costs[1] is an integer of 1329 bits"),
        ({"subsumed": [0, 2]}, "subsumed[1] is 2"),
        ({"subsumed": [True]}, "subsumed has 1 entries"),
        ({"roots": [2, 1]}, "roots[1] is class 1, which has no rows"),
    ],
)
def test_bad_arrays_are_refused_at_their_first_bad_index(change, message):
    with pytest.raises(vy.InvalidInput, match=re.escape(message)):
        HostEGraph.from_arrays(**{**ARRAYS, **change})
