"""Graphs as other tools save them, with names for nodes, and the options that settle a table."""

import csv
import io
import random

import networkx as nx
import numpy as np
import pytest

import vyre_core as vy
from vyre_algorithms.egraph import read_egraph
from vyre_algorithms.graph import read_graph

from .graph_files import TABLES, edges_of

ARCS = [(10, 20), (20, 30), (40, 50)]
READ = {
    **dict.fromkeys(["datefirst.csv", "textfirst.csv", "tsv_emptylast.tsv", "multiline.csv"], ARCS),
    **dict.fromkeys(["invoice.csv", "nx_2attr.edgelist", "np_savetxt.txt", "boss.csv"], ARCS),
    **dict.fromkeys(["neo4j.csv", "target_user_first.csv"], ARCS),
    "gephi_undirected.csv": sorted(ARCS + [arc[::-1] for arc in ARCS]),
    "names.csv": [("alice", "bob"), ("bob", "carol")],
    "nx_regular.adjlist": sorted((node, (node + hop) % 5) for node in range(5) for hop in (1, 2)),
    "flow.min": [(1, 2), (2, 3), (3, 4)],
}
NAMES = ["007", "7", "NA", "null", "São Paulo", "孔崇", "=1+1", "#1", "%", "a,b;c|d", 'say "hi"']
NAMES += ["two\nlines", "tab\there", "1e3", "-0", "True", "{'a': 1}", "//x", "'"]


@pytest.mark.parametrize("name", READ)
def test_a_saved_table_gives_its_edges(name):
    assert edges_of(read_graph(TABLES / name)) == READ[name]


@pytest.mark.parametrize(
    ("name", "shown", "flag", "options"),
    [
        ("txn.csv", "transaction_id,sender", "--columns", {"columns": ("sender", "Receiver")}),
        ("txn.csv", "transaction_id,sender", "--columns", {"columns": (2, 3)}),
        ("pandas_nohead.csv", "'0,1'", "--heading", {"heading": 1}),
        ("pandas_nohead.csv", "'0,1'", "--heading", {"columns": ("0", "1"), "heading": True}),
        ("u16.txt", "not UTF-8", "--encoding", {"encoding": "utf-16"}),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_option_that_settles_it(name, shown, flag, options):
    with pytest.raises(vy.InvalidInput, match=shown) as refusal:
        read_graph(TABLES / name)
    assert flag in refusal.value.fix
    assert edges_of(read_graph(TABLES / name, **options)) == ARCS


@pytest.mark.parametrize(("name", "cause"), [("adjw.csv", "matrix"), ("formula.cnf", "of a graph")])
def test_what_is_not_a_list_of_edges_is_refused(name, cause):
    with pytest.raises(vy.InvalidInput, match=cause):
        read_graph(TABLES / name)


def test_the_saved_egraphs_keep_their_types_and_costs(vyre_backend):
    with read_egraph(TABLES / "same_op.json").upload(vyre_backend) as egraph:
        egraph.rebuild()
        assert egraph.view.eclass_group_count == 3
    with read_egraph(TABLES / "dag.json").upload(vyre_backend) as egraph:
        assert egraph.extract().tree_cost == 20


@pytest.mark.parametrize("seed", range(40))
def test_any_names_come_back_from_a_csv_writer_as_they_were(read, seed):
    dice, stream = random.Random(seed), io.StringIO()
    edges = [("ann", "bob"), *(tuple(dice.choices(NAMES, k=2)) for _ in range(12))]
    dice.shuffle(edges)
    fields = dice.sample(["Source", "Target", "note"], 3)
    quoting = dice.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.DictWriter(stream, fields, delimiter=dice.choice(",;\t|"), quoting=quoting)
    writer.writeheader()
    writer.writerows({"Source": a, "Target": b, "note": dice.choice(NAMES)} for a, b in edges)
    assert edges_of(read("a.csv", stream.getvalue())) == sorted(set(edges))


@pytest.mark.parametrize(
    ("text", "options", "edges"),
    [
        ("ann bob\nbob cat\n", {}, [("ann", "bob"), ("bob", "cat")]),
        ("ann bob 0.5\ncat dan 1\n", {}, [("ann", "bob"), ("cat", "dan")]),
        ("#py,#rs\n#rs,#go\n", {}, [("#py", "#rs"), ("#rs", "#go")]),
        ('from, to\n"a b", "c"\nc, d\n', {}, [("a b", "c"), ("c", "d")]),
        ('"a  b"  c 1\nc   d 2\n', {}, [("a  b", "c"), ("c", "d")]),
        ("user,item\nann,101\nbob,102\n", {}, [("ann", "101"), ("bob", "102")]),
        ("from,to\n02134,10001\n10001,2134\n", {}, [("02134", "10001"), ("10001", "2134")]),
        (f"1 {2**64}\n-1 +2\n", {}, [(-1, 2), (1, 2**64)]),
        (f"from,to\n1,{10**15}\n\n7,\n", {}, [(1, 10**15)]),
        ("0,1\n1,2\n", {}, [(0, 1), (1, 2)]),
        ("1 2 5\n3 1 9\n2 3 7\n", {}, [(1, 2), (2, 3), (3, 1)]),
        ("1 2 5\n2 3 7\n", {"columns": (1, 2)}, [(1, 2), (2, 3)]),
        ("All our roads\n1,2\n2,3\n", {"heading": 1, "columns": (1, 2)}, [(1, 2), (2, 3)]),
        ("staff,boss\nann,bob\nbob,\n", {"heading": 1}, [("ann", "bob")]),
        ("from,to\nann,bob\nSaved by Ann,\n", {"footer": 1}, [("ann", "bob")]),
        (
            "from,to,Type\n1,2,Directed\n2,3,Undirected\n3,4,\n",
            {},
            [(1, 2), (2, 3), (3, 2), (3, 4)],
        ),
        ("a,b\nc,d\n", {"heading": False}, [("a", "b"), ("c", "d")]),
        ("Staff\na,b\nc,d\n", {"heading": 2}, [("c", "d")]),
        ('"a" "b"\n"7" 5 6\n', {"columns": (2, 3)}, [(5, 6)]),
        ("0,5,6\n1,6,7\n", {"columns": (3, 2)}, [(6, 5), (7, 6)]),
        ("from,to\n1,2\n2,NA\n", {"text_ids": True}, [("1", "2"), ("2", "NA")]),
        ("from,to,km\n1,2,5\nTotal,,5\n\n", {"footer": 1}, [(1, 2)]),
        ("from,to\nBP,1\nTotal,1\n", {"footer": 0}, [("BP", "1"), ("Total", "1")]),
        ("a;b c\nc d\n", {"separator": " "}, [("a;b", "c"), ("c", "d")]),
        (
            'note,source,target\n"a\n\n# b, c",1,2\n5" disk,4,3\n"""x""",2,4\n',
            {},
            [(1, 2), (2, 4), (4, 3)],
        ),
        (
            'source,target,note\n1,2,"a\n# b"\n# "c"\n4,3,"d\ne"\n2,4,\n',
            {},
            [(1, 2), (2, 4), (4, 3)],
        ),
        ("1: 2 3\n2: 3\n", {"format": "adjlist"}, [(1, 2), (1, 3), (2, 3)]),
        ("a b c\nb\n", {"format": "adjlist"}, [("a", "b"), ("a", "c")]),
    ],
)
def test_a_table_has_the_reading_that_a_person_would_give_it(read, text, options, edges):
    assert edges_of(read("a.txt", text, **options)) == edges


def test_a_row_with_one_end_adds_only_that_node(read):
    graph = read("a.csv", "source,target\nann,bob\ncat,\n, dan\n , \n", text_ids=True)
    assert (graph.ids, edges_of(graph)) == (["ann", "bob", "cat", "dan"], [("ann", "bob")])


def test_a_name_in_another_encoding_is_refused_until_that_is_given(read):
    data = "from,to\nBern,Basel\nBasel,Zürich\n".encode("cp1252")
    with pytest.raises(vy.InvalidInput, match=r"(?s)line 3.*--encoding"):
        read("a.csv", data)
    assert read("a.csv", data, encoding="cp1252").ids == ["Basel", "Bern", "Zürich"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"columns": "ab"}, "columns is 'ab'"),
        ({"columns": (0, 1)}, "numbers from 1"),
        ({"columns": (1, 3)}, r"columns are \(1, 3\)"),
        ({"columns": ("from", "too")}, "'from,to', does not say which columns are"),
        ({"heading": 0}, "heading is 0"),
        ({"heading": 9}, "no edges below"),
        ({"separator": "::"}, "separator is '::'"),
        ({"footer": -1}, "footer is -1"),
        ({"encoding": "base64"}, "base64"),
        ({"format": "metis", "heading": 1}, "fixed layout"),
    ],
)
def test_a_bad_option_is_refused(read, options, cause):
    with pytest.raises(vy.InvalidInput, match=cause):
        read("a.csv", "from,to\n1,2\n", **options)


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiDiGraph])
@pytest.mark.parametrize("names", [[3, 10, 2, 0], ["b", "007", "Zürich", "7"]])
@pytest.mark.parametrize("format", ["graphml", "gexf", "gml", "adjlist", "edgelist"])
def test_a_graph_that_networkx_saved_is_the_same_graph(tmp_path, format, names, kind):
    a, b, c, alone = names
    network = kind([(a, b, {"weight": 1.5, "colour": "dark red"}), (b, c, {}), (a, c, {})])
    network.add_nodes_from([alone] * (format != "edgelist"))
    file = tmp_path / ("a.adjlist" if format == "adjlist" else "a.txt")
    getattr(nx, f"write_{format}")(network, file)
    graph = read_graph(file, undirected=format.endswith("list") and kind is nx.Graph)
    assert graph.ids == sorted(network)
    assert edges_of(graph) == sorted(network.to_directed().edges())


def test_gml_without_labels_gives_its_ids(read):
    text = "graph [ directed 1 node [ id 5 ] node [ id 2 ] edge [ source 5 target 2 ] ]"
    assert edges_of(read("a.gml", text)) == [(5, 2)]


@pytest.mark.parametrize("scale", [1, 10**9])
def test_a_table_of_several_blocks_keeps_every_row(read, scale):
    pairs = np.random.default_rng(0).integers(0, 300, (40_000, 2)) * scale
    note = "x" * 250
    text = "".join(f'{a},"{note}\n",{b}\n' for a, b in pairs.tolist())
    graph = read("a.csv", f"source,note,target\n{text}")
    assert edges_of(graph) == sorted(set(map(tuple, pairs.tolist())))


def test_a_whole_number_id_may_be_given_as_a_float_column_writes_it(read):
    assert read("a.csv", "from,to\n5,10.0\n7,\n").node("10.0") == 2


@pytest.mark.parametrize(
    ("text", "ids"), [("0 1\n", range(2)), ("7 5\n6 5\n", range(5, 8)), ("7 5\n", [5, 7])]
)
def test_numbers_without_gaps_are_a_range(read, text, ids):
    graph = read("a.txt", text)
    assert (graph.ids, graph.node(str(ids[-1]))) == (ids, len(ids) - 1)
