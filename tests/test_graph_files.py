import lzma

import numpy as np
import pytest
import scipy.io

import vyre_core as vy
from graph_files import read_graph

MARKET = "%%MatrixMarket matrix coordinate pattern general\n"

SAME_GRAPH = {
    "edge list": "1 2\n4 3\n2 4\n",
    "comments and tabs": "# Nodes: 4 Edges: 3\n% more\n1\t2\n4\t3 # why not\n2\t4\n",
    "weights and times": "1 2 0.5 7\n4 3 1e3 8\n2 4 0 9\n",
    "commas": "1,2\n4, 3\n2,4\n",
    "semicolons": "1;2\n4;3\n2;4\n",
    "a spreadsheet's": '"1","2",n/a,\n"4","3",0.5,\n"2","4",1,\n,,,\n',
    "Matrix Market": f"{MARKET}% note\n4 4 3\n1 2\n4 3\n2 4\n",
    "PACE": "c note\np tw 4 3\n1 2\nc note\n4 3\n2 4\n",
    "DIMACS": "p sp 4 3\na 1 2 9\na 4 3 9\na 2 4 9\n",
}

SAVED_AS = {
    "written": lambda text: text,
    "CRLF and a BOM": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "blank lines and indents": lambda text: "\n" + text.replace("\n", " \n\n  "),
    "no final newline": str.rstrip,
}

REFUSED = {
    "empty": ("", "no edges"),
    "a heading": ("from to\n1 2\n", "line 1, 'from to'"),
    "a fractional id": ("# note\n\n1 2\n2 3.5\n3 4\n", "line 4, '2 3.5'"),
    "an id past 64 bits": (f"1 2\n2 {2**64}\n", "line 2"),
    "a last line cut short": ("1 2\n2", "line 2"),
    "an open quotation": ('1 2 "a\n2 3 b\n3 4 c\n', "quotation mark"),
    "METIS": ("4 4\n2 3\n1 3\n1 2 4\n3\n", "line 4, '1 2 4'"),
    "METIS with even lines": ("3 3\n2 3\n1 3\n1 2\n", "line 1, '3 3', may be a header"),
    "a header of counts": ("9 2\n1 2\n2 3\n", "may be a header"),
    "a dense matrix": ("0 1 0 0 1\n1 0 0 0 0\n", "line 1"),
    "SNAP cut short": ("# Nodes: 3 Edges: 2\n1 2\n", "declares 2 edges, but only 1"),
    "PACE cut short": ("p tw 3 2\n1 2\n", "declares 2 edges, but 1 follow"),
    "PACE numbered from 0": ("p tw 3 2\n1 2\n0 1\n", "line 3, '0 1', names a node outside"),
    "PACE without a header": ("c note\n1 2\n", "is not 'p KIND N M'"),
    "too many nodes": (f"p tw {2**32} 0\n", "must declare between"),
    "a huge count of entries": (f"{MARKET}3 3 {10**15}\n1 2\n", "but 1 follow"),
    "an oblong matrix": (f"{MARKET}3 4 1\n1 2\n", "square"),
    "an array": ("%%MatrixMarket matrix array real general\n1 1\n1\n", "'array'"),
}


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
@pytest.mark.parametrize("text", SAME_GRAPH.values(), ids=SAME_GRAPH)
def test_every_format_however_saved_gives_the_same_graph(tmp_path, text, save):
    file = tmp_path / "graph"
    file.write_bytes(save(text).encode())
    graph = read_graph(file)
    assert list(graph.ids) == [1, 2, 3, 4]
    assert graph.edges.tolist() == [[0, 1], [3, 2], [1, 3]]


def test_declared_nodes_count_even_without_edges(tmp_path):
    file = tmp_path / "graph.gr"
    file.write_text("p tw 3 0\n")
    graph = read_graph(file)
    assert (list(graph.ids), graph.edges.shape) == ([1, 2, 3], (0, 2))


@pytest.mark.parametrize(("text", "cause"), REFUSED.values(), ids=REFUSED)
def test_a_damaged_or_foreign_file_is_refused_with_the_cause(tmp_path, text, cause):
    file = tmp_path / "graph"
    file.write_text(text)
    with pytest.raises(vy.InvalidInput) as refusal:
        read_graph(file)
    assert cause in refusal.value.message


@pytest.mark.parametrize(
    ("name", "data"),
    [("cut.xz", lzma.compress(b"1 2\n")[:-9]), ("wide.txt", "1 2\n".encode("utf-16"))],
)
def test_bytes_that_give_no_text_are_refused(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(vy.InvalidInput, match=name):
        read_graph(tmp_path / name)


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(vy.InvalidInput, match="check the path"):
        read_graph(tmp_path / "absent")


@pytest.mark.parametrize("name", ["karate.mtx", "cryg2500.mtx", "zenios.mtx"])
def test_matrix_market_files_have_the_edges_that_scipy_reads(graphs, name):
    matrix = scipy.io.mmread(graphs / name)
    expected = np.column_stack([matrix.row, matrix.col])
    found = read_graph(graphs / name).edges
    assert set(map(frozenset, found.tolist())) == set(map(frozenset, expected.tolist()))
