import bz2
import gzip
import lzma
import random
import tracemalloc

import pytest

import vyre_core as vy
from vyre_algorithms.egraph import read_egraph
from vyre_algorithms.graph import read_graph

from .graph_files import edges_of

MARKET = "%%MatrixMarket matrix coordinate pattern general\n"
ARCS = {(1, 2), (4, 3), (2, 4)}
BOTH_WAYS = ARCS | {(target, source) for source, target in ARCS}

DIRECTED = {
    "plain.txt": "1 2\n4 3\n2 4\n",
    "repeats.txt": "1 2\n4 3\n2 4\n1 2\n",
    "snap.txt": "# Nodes: 4 Edges: 3\n# From\tTo\n1\t2\n4\t3 # why not\n2\t4\n",
    "out.konect": "% asym weighted\n% 3 4 4\n1 2  0.5 7\n4 3 1e3 8\n2 4 0 9\n",
    "commas.csv": "1,2\n4, 3\n2,4\n",
    "semicolons.csv": "from;to;weight\n1;2;0,5\n4;3;\n2;4;1\n",
    "pipes.csv": "u|v\n1|2\n4|3\n2|4\n",
    "spreadsheet.csv": '"1","2",n/a,\n"4","3","a, b",\n"2","4",1,\n,,,\n',
    "titled.csv": "Roads of 2024,\n\nnode_1,node_2\n1,2\n4,3\n2,4\n",
    "indexed.csv": ",source,target\n0,1,2\n1,4,3\n2,2,4\n",
    "numbered.csv": "#,source,target\n1,1,2\n2,4,3\n3,2,4\n",
    "colours.csv": "src,dst,colour,km\n1,2,#ff0000,1\n4,3,#N/A,1\n2,4,red,1\n",
    "savetxt.txt": "# time src dst\n7 1 2\n8 4 3\n9 2 4\n",
    "prose.txt": "# from users to items\n1 2 7 7\n4 3 8 8\n2 4 9 9\n",
    "more-prose.txt": "# maps source to sink\n1 2 7 7\n4 3 8 8\n2 4 9 9\n",
    "plain-prose.txt": "# source and target\n1 2 7\n4 3 8\n2 4 9\n",
    "savetxt.csv": "# time src dst\n# by the hour\n7,1,2\n8,4,3\n9,2,4\n",
    "subtitled.csv": ",Target,Source\n(as surveyed),,\n0,2,1\n1,3,4\n2,4,2\n",
    "commented.csv": "# target,source,\n# by Ann, again\n2,1\n3,4\n4,2\n",
    "ruled.md": "| source | target |\n|---|:---|\n| 1 | 2 |\n| 4 | 3 |\n| 2 | 4 |\n",
    "apart.txt": "# src weight dst\n1 9 2\n4 9 3\n2 9 4\n",
    "remarks.csv": "source,target\n1,2\n# 3,3\n#none\n4,3\n// late, too\n2,4\n",
    "switched-off.txt": "1 2\n#3 3\n4 3\n%9 9\n2 4\n",
    "hashes.csv": 'ref,source,target,note\n#1,1,2,x\n# 2,4,3,"a, b"\n%,2,4,\n# done\n',
    "floats.csv": "source,target\n1,2.0\n4e0,3.000000\n2,4.00\n3,\n",
    "aligned.txt": " 1   2  0.5\n 4\t 3 10.5 \n 2   4    1\n",
    "attributes.txt": "1 2 {}\n4 3 {'a': {'b': 1}, 'c': 'x # y'}\n2 4 {'w': 2}\n",
    "attributes.csv": "1,2,{'a': 1, 'b': 2}\n4,3,{}\n2,4,{'w': 2}\n",
    "turned.csv": "to_user,from_user\n2,1\n3,4\n4,2\n",
    "flow.min": "p min 4 3\nn 1 5\na 1 2 0 9 1\nn 3 -5\na 4 3 0 9 1\na 2 4 0 9 -1\n",
    "trailing.csv": "u,v\n1,2,\n4,3,\n2,4,\n",
    "trailing-heading.csv": "target,source,\n2,1\n3,4\n4,2\n",
    "reordered.csv": "Type,Target,Source\nroad,2,1\nrail,3,4\nroad,4,2\n",
    "labels.tsv": "From Node\tTo Node\tname\n1\t2\tHigh St\n4\t3\tA1\n2\t4\tA2\n",
    "general.mtx": f"{MARKET}% note\n4 4 3\n1 2\n4 3\n2 4\n",
    "zeros.txt": "%MatrixMarket matrix coordinate real general\n4 4 3\n1 2 0\n4 3 0\n2 4 -1\n",
    "dimacs.gr": "c note\np sp 4 3\na 1 2 9\na 4 3 9\na 2 4 9\n",
    "flow.max": "p max 4 3\nn 1 s\nn 3 t\na 1 2 9\na 4 3 9\na 2 4 9\n",
}
UNDIRECTED = {
    "snap-undirected.txt": "# Undirected graph: roads\n1 2\n4 3\n2 4\n",
    "exported.csv": '"# Undirected graph: roads, lanes",\n1,2\n4,3\n2,4\n',
    "split.csv": "%,sym,unweighted\n1,2,\n4,3,\n2,4,\n",
    "wide.txt": "# \uff35ndirected graph\n1 2\n4 3\n2 4\n",
    "wide.csv": "\uff34o,\uff26rom,\uff34ype\n2,1,\uff35ndirected\n3,4,Mutual\n4,2, UNDIRECTED\n",
    "out.sym": "% sym unweighted\n1 2\n4 3\n2 4\n",
    "symmetric.mtx": MARKET.replace("general", "symmetric") + "4 4 3\n2 1\n4 3\n4 2\n",
    "pace.gr": "c note\np tw 4 3\n1 2\nc note\n4 3\n2 4\n",
    "colouring.col": "p edge 4 3\ne 1 2\ne 4 3\ne 2 4\n",
    "counted-twice.col": "p edge 4 6\ne 1 2\ne 4 3\ne 2 4\n",
    "listed-twice.col": "p col 4 3\ne 1 2\ne 2 1\ne 4 3\ne 3 4\ne 2 4\ne 4 2\n",
    "gephi.csv": "Source,Target,Type\n1,2,Undirected\n4,3,undirected\n2,4,Undirected\n",
    "sizes.graph": "4 3 100\n9 2\n9 1 4\n9 4\n9 2 3\n",
    "multigraph.graph": "4 8 100\n2 2\n1 1 4\n4\n2 3\n",
    "metis.graph": "% note\n4 3\n2\n1 4\n% note\n4\n2 3\n",
    "edge-weights.graph": "4 3 1\n2 9\n1 9 4 8\n4 7\n2 8 3 7\n",
    "all-weights.metis": "4 3 111 2\n5 6 6 2 9\n5 6 6 1 9 4 8\n5 6 6 4 7\n5 6 6 2 8 3 7\n",
}
SAMPLES = DIRECTED | UNDIRECTED
PACKED = {
    "plain.gz": gzip.compress(b"1 2\n" * 9, mtime=0),
    "plain.bz2": bz2.compress(b"1 2\n" * 9),
    "plain.xz": lzma.compress(b"1 2\n" * 9, preset=0),
}

SAVED_AS = {
    "written": lambda text: text,
    "CRLF and a BOM": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "blank lines and indents": lambda text: "\n" + text.replace("\n", " \n\n  "),
    "a title first": lambda text: "The roads that we looked at\n" + text,
    "capitals": str.upper,
    "small letters": lambda text: text.lower().replace("#n/a", "#N/A"),
    "no final newline": str.rstrip,
    "a comment first": lambda text: "# saved on Monday\n" + text,
}

REFUSED = {
    "empty.txt": ("", "no edges"),
    "heading.csv": ("source,target\n", "line 1, 'source,target', has no edges below"),
    "no-targets.csv": ("source,target\n1,\n2,\n", "no row has both ends"),
    "fraction.txt": ("# note\n\n1 2\n2 3.5\n3 4\n", "line 4, '2 3.5', has the id '3.5' among"),
    "thousand.csv": ("source;target\n1;2\n2;1.000\n", "has the id '1.000'"),
    "cut-short.csv": ("source,target\n1,2\n2,1.23457E+11\n", "has the id '1.23457E+11'"),
    "hexadecimal.txt": ("1 2\n2 0x1f\n", "has the id '0x1f'"),
    "first-edge.txt": ("x 2\n2 3\n", "line 1, 'x 2', has the id 'x'"),
    "missing.csv": ('to,from,note\n1,2,"a\nb"\n\nNA,3,c\n', "line 5, 'NA,3,c', has the id 'NA'"),
    "error-cell.csv": ("1,2\n#N/A,3\n", "line 2, '#N/A,3', has the id '#N/A'"),
    "first-error-cell.tsv": ("a\tb\n#DIV/0!\t3\n1\t2\n", "line 2"),
    "joined.csv": ("source,target\n1,2\nsource,target\n2,3\n", "line 3"),
    "total.csv": ("name,source,target\nx,1,2\ny,2,3\nTotal,3,5\n", "'Total,3,5', may be a total"),
    "total-of-names.csv": ("from,to,km\na,b,1\nGrand total:,,1\n,,\n", "may be a total"),
    "subtotal.csv": ("from,to,km\na,b,1\na Sum,,1\nb,c,2\n", "line 3, 'a Sum,,1', may be a note"),
    "note.csv": ("from;to\na;b\n;\n;Saved by Ann\n", "line 4, ';Saved by Ann', may be a note"),
    "records.json": ('{"a":1,"b":2}\n{"a":1,"b":3}\n', "does not show which columns"),
    "tuples.txt": ("(1, 2)\n(1, 3)\n", "line 1, '(1, 2)', does not show which columns"),
    "multiline.adjlist": ("a 1\nb {}\nb 0\n", "line 2, 'b {}', has attributes"),
    "unnamed.csv": ("a,b,km\n1,2,5\n", "line 1, 'a,b,km', does not say which columns"),
    "commented.csv": ("# id,payer,payee\n7,1,2\n", "line 1, '# id,payer,payee', does not say"),
    "two-sources.csv": ("source,source_id,target\na,1,b\n", "does not say which columns"),
    "one-column.csv": ("employee\n1\n2\n", "'employee', does not say which columns"),
    "one-end.csv": ("date,source\n7,1\n", "line 1, 'date,source', does not say"),
    "dated.csv": ("2024-01-01,1,2\n2024-01-02,2,3\n", "line 1, '2024-01-01,1,2', does not show"),
    "triples.txt": ("ann knows bob\nbob knows cat\n", "does not show which columns"),
    "numbered.csv": ("0,10,20\n1,20,30\n2,40,50\n", "may be an edge, or a numbered row"),
    "names.csv": ("employee,boss\nann,bob\n", "'employee,boss', may be an edge, or the heading"),
    "words.txt": ("far away\nfrom to\nto be\n", "line 1, 'far away', may be an edge, or a title"),
    "row-names.txt": ("source target\n1 5 6\n", "names 2 columns, and the first row has 3"),
    "pandas.tsv": ("\ta\tb\n7\t5\t6\n", "does not say which columns"),
    "r.txt": ('"a" "b"\n"7" 5 6\n', "names 2 columns, and the first row has 3"),
    "counts.csv": ('"9","2",\n"1","2",\n"2","3",\n', "may be an edge, or a header"),
    "adjacency.csv": ("0,1,1,\n1,0,0,\n0,0,0,\n", "row of an adjacency matrix"),
    "essay.txt": ("a b c\n" * 1001 + "1 2\n", "line 1, 'a b c'"),
    "cut.txt": ("1 2\n2", "line 2, '2', does not have 2 cells"),
    "quote.txt": ('1 2 a\n2 3 "b\n3 4 c\n', "line 2, '2 3 \"b', leaves a quotation mark open"),
    "quotes.csv": ('from,to,x\n1,2,"a\n2,3,"b\n', "line 2, '1,2,\"a', leaves a quotation mark"),
    "formula.txt": ("c note\np cnf 3 2\n1 2 0\n2 3 0\n", "line 2, 'p cnf 3 2', is not the line"),
    "sets.gr": ("p hs 3 2\n1 2\n2 3\n", "'p KIND NODES EDGES' of a graph"),
    "titled.adjlist": ("My roads\n1 2 3\n2 3\n", "line 1, 'My roads', has the id 'My'"),
    "titled-names.csv": ("Staff,\n\nu,v\nann,bob\n", "line 1, 'Staff,', may be an edge, or the"),
    "counts-and-blank.txt": ("9 2\n1 2\n\n2 3\n\n", "may be an edge, or a header"),
    "joined-names.csv": ("from,to\na,b\nfrom,to\nb,c\n", "'from,to', may be repeated below"),
    "cut.col": ("p edge 3 3\ne 1 2\ne 2 3\n", "declares 3 edges, but 2 follow"),
    "cut.graphml": ("<graphml><graph>", "NetworkX cannot parse it"),
    "cut.gml": ("graph [ node [ id 1 ] edge [ source 1 target 2 ] ]", "undefined target 2"),
    "metis.txt": ("4 4\n2 3\n1 3\n1 2 4\n3\n", "line 4, '1 2 4'"),
    "even-metis.txt": ("3 3\n2 3\n1 3\n1 2\n", "line 1, '3 3', may be an edge, or a header"),
    "counts.txt": ("9 2\n1 2\n2 3\n", "may be an edge, or a header"),
    "dense.txt": ("0 1 0 0 1\n1 0 0 0 0\n", "line 1"),
    "snap.txt": ("# Nodes: 3 Edges: 2\n1 2\n", "declares 2 edges, but 1 follow"),
    "out.cut": ("% sym\n% 2 3 3\n1 2\n", "line 2, '% 2 3 3', declares 2 edges, but 1 follow"),
    "out.bip": ("% bip unweighted\n1 1\n", "bipartite"),
    "cut.gr": ("p tw 3 2\n1 2\n", "declares 2 edges, but 1 follow"),
    "from-0.gr": ("p tw 3 2\n1 2\n0 1\n", "line 3, '0 1', is not 'u v', with two nodes from 1"),
    "no-header.gr": ("c note\n1 2\n", "line 2, '1 2', is not the line 'p KIND"),
    "mixed.gr": ("p sp 3 2\na 1 2\ne 2 3\n", "line 3"),
    "no-nodes.gr": ("p tw 0 0\n", "declares 0 nodes"),
    "oblong.mtx": (f"{MARKET}3 4 1\n1 2\n", "line 2, '3 4 1', does not declare a sparse square"),
    "array.mtx": ("%%MatrixMarket matrix array real general\n1 1\n1\n", "sparse square"),
    "no-banner.mtx": ("3 3 1\n1 2 1\n", "line 1, '3 3 1', does not declare a sparse"),
    "misspelt.mtx": (MARKET.replace("general", "symetric") + "2 2 0\n", "symetric"),
    "fraction.mtx": (f"{MARKET}3 3 1\n1 2.5\n", "line 3"),
    "one-way.graph": (
        "3 1\n2\n3\n\n",
        "line 2, '2', has a neighbour",
    ),
    "cut.graph": ("3 2\n2\n1 3\n", "but 3 follow"),
    "surplus.graph": ("2 1\n2\n1\n1\n", "but 3 follow"),
    "from-0.graph": ("2 1\n1\n0\n", "line 3, '0', has a neighbour outside"),
}

HUGE = {
    "nodes.gr": f"p tw {2**31 - 1} 1\n1 2\n",
    "edges.gr": f"p sp 2 {10**12}\na 1 2 1\n",
    "nodes.mtx": f"{MARKET}{10**9} {10**9} 1\n1 2\n",
    "entries.mtx": f"{MARKET}3 3 {10**15}\n1 2\n",
    "digits.mtx": f"{MARKET}3 3 {'9' * 5000}\n1 2\n",
    "nodes.graph": f"{10**9} 1\n2\n1\n",
    "edges.graph": f"2 {10**25}\n2\n1\n",
}


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
@pytest.mark.parametrize("name", SAMPLES)
def test_every_format_however_saved_gives_the_same_graph(read, name, save):
    graph = read(name, save(SAMPLES[name]))
    assert list(graph.ids) == [1, 2, 3, 4]
    assert edges_of(graph) == sorted(ARCS if name in DIRECTED else BOTH_WAYS)


def test_a_spreadsheets_line_that_names_the_separator_is_skipped(read):
    assert edges_of(read("a.csv", "sep=;\na;b\n1;2\n4;3\n2;4\n")) == sorted(ARCS)


@pytest.mark.parametrize("name", ["plain.txt", "general.mtx", "pace.gr"])
def test_undirected_gives_each_edge_once_each_way(read, name):
    assert edges_of(read(name, SAMPLES[name], undirected=True)) == sorted(BOTH_WAYS)


@pytest.mark.parametrize(("suffix", "codec"), [("gz", gzip), ("bz2", bz2), ("XZ", lzma)])
def test_a_compressed_file_is_read_unless_it_is_cut_short(read, suffix, codec):
    packed = codec.compress(SAMPLES["metis.graph"].encode())
    assert edges_of(read(f"a.graph.{suffix}", packed)) == sorted(BOTH_WAYS)
    with pytest.raises(vy.InvalidInput, match="ended before"):
        read(f"a.graph.{suffix}", packed[:-9])


def test_ids_may_have_gaps_and_keep_all_their_digits(read):
    graph = read("gaps.txt", f"{2**63 - 1} -5\n70 {2**63 - 2}\n")
    assert edges_of(graph) == [(70, 2**63 - 2), (2**63 - 1, -5)]
    assert graph.node(70) == 1


@pytest.mark.parametrize(
    ("name", "text", "edges"),
    [
        ("a.gr", "p tw 4 0\n", []),
        ("a.mtx", f"{MARKET}4 4 0\n", []),
        ("a.graph", "4 1\n3\n\n1\n\n", [(1, 3), (3, 1)]),
        ("a.graph", "4 1\n\n3\n2", [(2, 3), (3, 2)]),
    ],
)
def test_declared_nodes_count_even_without_edges(read, name, text, edges):
    graph = read(name, text)
    assert (list(graph.ids), edges_of(graph)) == ([1, 2, 3, 4], edges)


def test_a_format_settles_an_ambiguous_file(read):
    text = "3 3\n2 3\n1 3\n1 2\n"
    assert edges_of(read("a.graph", text, format="edges")) == [(1, 2), (1, 3), (2, 3), (3, 3)]
    assert read("a.txt", text, format="metis").edge_count == 6
    with pytest.raises(vy.InvalidInput, match="choose from edges, adjlist"):
        read("a.txt", text, format="dot")


@pytest.mark.parametrize("name", REFUSED)
def test_a_damaged_or_ambiguous_file_is_refused_with_the_cause(read, name):
    text, cause = REFUSED[name]
    with pytest.raises(vy.InvalidInput) as refusal:
        read(name, text)
    assert name in refusal.value.message
    assert cause in refusal.value.message


def test_other_encodings_matter_only_where_they_touch_the_ids(read):
    assert edges_of(read("a.txt", "# Zürich\n1 2\n".encode("latin-1"))) == [(1, 2)]
    with pytest.raises(vy.InvalidInput, match="not UTF-8"):
        read("a.txt", "1 2\n".encode("utf-16"))


@pytest.mark.parametrize("name", ["absent", "."])
def test_a_path_that_is_not_a_file_is_refused(tmp_path, name):
    with pytest.raises(vy.InvalidInput, match="check the path"):
        read_graph(tmp_path / name)


@pytest.mark.parametrize("name", HUGE)
def test_a_huge_declared_size_is_refused_in_little_memory(read, name):
    tracemalloc.start()
    try:
        with pytest.raises(vy.InvalidInput, match=r"line \d"):
            read(name, HUGE[name])
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 2**20


@pytest.mark.parametrize("reader", [read_graph, read_egraph])
@pytest.mark.parametrize(("suffix", "codec"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_a_bomb_is_refused_in_little_memory(tmp_path, reader, suffix, codec):
    # Streams may follow one another, so this is a gibibyte of blank lines.
    (tmp_path / f"a.{suffix}").write_bytes(codec.compress(b"\n" * 2**20) * 1024)
    tracemalloc.start()
    try:
        with pytest.raises(vy.InvalidInput, match="more than 256 times"):
            reader(tmp_path / f"a.{suffix}")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 2**26


@pytest.mark.parametrize("reader", [read_graph, read_egraph])
@pytest.mark.parametrize(("path", "cause"), [("/dev/zero", "zero byte"), (3, "not a path")])
def test_an_endless_file_or_a_number_is_refused(reader, path, cause):
    with pytest.raises(vy.InvalidInput, match=cause):
        reader(path)


def mutate(data, dice):
    scraps = [*(bytes([byte]) for byte in b'\n\r\t\f ,;|"#%-.019aep{\0\xff'), b"", b"9" * 25]
    for _ in range(dice.randint(1, 3)):
        at = dice.randrange(len(data) + 1)
        data = data[:at] + dice.choice(scraps) + data[at + dice.choice([0, 0, 1, 1, 4, 99]) :]
    return data


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", [*SAMPLES, *PACKED])
def test_a_mutated_file_gives_a_valid_graph_or_invalid_input(read, name):
    dice = random.Random(name)
    clean = PACKED.get(name) or SAMPLES[name].encode()
    for _ in range(100):
        try:
            graph = read(name, mutate(clean, dice))
        except vy.InvalidInput:
            continue
        assert len(edges_of(graph)) == graph.edge_count
        assert len(graph.edge_offsets) == graph.node_count + 1
