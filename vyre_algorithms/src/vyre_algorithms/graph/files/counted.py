"""Matrix Market, DIMACS and PACE: a header that counts the nodes and the edges, then the edges."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vyre_algorithms.graph.files.lines import COMMENT, RECOUNT, Line, Parsed, Text, top
from vyre_algorithms.graph.files.table import Table, cells, separator_of
from vyre_algorithms.graph.numerals import digits_or_zero

BANNER = r"%+\s*MatrixMarket\s+(?=matrix|vector)"
PROBLEM = r"p\s+\S+\s+(\d{1,30})\s+(\d{1,30})"
_KINDS = "sp|max|min|asn|edge|edges|col|tw|tww|td|tdp|cep|ds"
# Nodes without edges cost memory but no text, so only a limit stops a tiny file from taking it all.
_MOST_UNUSED_NODES = 10_000_000


def parse_matrix_market(data: Text) -> Parsed:
    """Any symmetry but `general` stores half of the matrix, so it makes the graph undirected."""
    banner = next((line for line in top(data) if line.match(BANNER)), next(top(data)))
    kind = banner.match(rf"{BANNER}matrix\s+coordinate\s+\w+\s+(general|\S*symmetric|hermitian)\b")
    size = next((line for line in top(data, banner.number) if line.is_content), banner)
    if not kind or not (counts := size.match(r"(\d{1,30})\s+\1\s+(\d{1,30})\s*$")):
        fix = "start with '%%MatrixMarket matrix coordinate real general', or give --format edges."
        raise (size if kind else banner).refused("does not declare a sparse square matrix", fix)
    return _parse(data, size, int(counts[1]), int(counts[2]), kind[1].lower() == "general")


def parse_dimacs(data: Text) -> Parsed:
    """`p KIND N M`, then arcs `a u v`, or undirected edges `e u v` or `u v`."""
    head = [line for line in top(data) if line.match(r"p\s+\S+\s+\d|([ae]\s+)?\d+\s+\d")]
    header = head[0] if head else next(top(data))
    if not (counts := header.match(rf"(?=p\s+(?:{_KINDS})\s){PROBLEM}\s*$")):
        fix = f"give a graph, whose KIND is {_KINDS}. For a plain edge list, give --format edges."
        raise header.refused("is not the line 'p KIND NODES EDGES' of a graph", fix)
    has_arcs = any(line.match(r"a|p\s+(sp|max|min|asn)") for line in head[:2])
    return _parse(data, header, int(counts[1]), int(counts[2]), has_arcs)


def node_ids(header: Line, nodes: int, line_count: int) -> range:
    """Refuse a graph without nodes, or with far more than its lines can mention."""
    if nodes > (most := 2 * line_count + _MOST_UNUSED_NODES) or nodes < 1:
        fix = "correct that line, or give the edges alone as an edge list, where ids may have gaps."
        raise header.refused(f"declares {nodes} nodes, not 1 to {most}", fix)
    return range(1, nodes + 1)


def _parse(data: Text, header: Line, nodes: int, count: int, is_directed: bool) -> Parsed:
    comment, edges, letter = rf"(?:{COMMENT}|[cCnN])", np.empty((0, 2), np.int64), ""
    if first := next((n for n in top(data, header.number + 1) if not n.match(comment)), None):
        row = cells(first, mark := separator_of(first))
        letter = ("a" if is_directed else "e") if header.match("p") and row[0].isalpha() else ""
        table = Table(data, first, mark, max(len(row), 2 + len(letter)))
        columns = table.read(list(range(2 + len(letter))), comment, b"#%/cCnN")
        is_filled = pc.coalesce(*columns).is_valid().to_numpy()
        edges = np.stack([digits_or_zero(column) for column in columns[-2:]]).T - 1
        is_right = (edges.min(axis=1) >= 0) & (edges.max(axis=1) < nodes)
        if letter:
            is_right &= pc.is_in(columns[0], pa.array([letter, letter.upper()])).to_numpy()
        if (is_wrong := is_filled & ~is_right).any():
            why = f"is not {f'{letter} u v'.strip()!r}, with two nodes from 1 to {nodes}"
            raise table.line(is_wrong.argmax()).refused(why, "correct that line, or the header.")
        edges = edges[is_filled]
    # Colouring files may count each edge twice, or list it twice.
    if len(edges) not in ([count, count / 2, count * 2] if letter == "e" else [count]):
        raise header.refused(f"declares {count} edges, but {len(edges)} follow", RECOUNT)
    return node_ids(header, nodes, len(edges)), edges, not is_directed
