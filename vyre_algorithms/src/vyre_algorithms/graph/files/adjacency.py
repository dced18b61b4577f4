"""A line of neighbours for each node: adjacency lists, METIS and DIMACS10."""

import numpy as np
import pyarrow as pa

from vyre_algorithms.graph.files.counted import node_ids
from vyre_algorithms.graph.files.ids import numbered
from vyre_algorithms.graph.files.lines import COMMENT, RECOUNT, Parsed, Text, lines, top
from vyre_algorithms.graph.files.table import cells, separator_of
from vyre_algorithms.graph.numerals import digits_or_zero

_HEADER = r"(\d{1,30})\s+(\d{1,30})(?:\s+([01]{1,3})(?:\s+(\d{1,9}))?)?\s*$"
_FIX = "give 'NODES EDGES' and a line for each node. For an edge list, give --format edges."


def parse_list(data: Text, separator: str | None, as_text: bool) -> Parsed:
    """Each line has a node, perhaps a colon, and the node's neighbours."""
    rows = [line for line in lines(data) if line.is_content]
    if attributed := next((line for line in rows if line.match(r".*\W\{('.*)?\}\s*$")), None):
        raise attributed.refused("has attributes", "save the graph with networkx.write_adjlist.")
    mark = separator or separator_of(max(rows or top(data), key=lambda line: len(line.text)))
    lists = [[first.removesuffix(":"), *rest] for first, *rest in (cells(n, mark) for n in rows)]
    names = [name.encode(errors="surrogateescape") for row in lists for name in row]
    owners = np.repeat(np.arange(len(rows)), [len(row) for row in lists])
    ids, places = numbered(pa.chunked_array([names], "binary"), as_text, lambda k: rows[owners[k]])
    starts = owners.searchsorted(owners)
    edges = np.column_stack([places[starts], places])[starts != np.arange(len(starts))]
    return ids, edges[edges.min(axis=1) >= 0], False


def parse_metis(data: Text) -> Parsed:
    """`N M [FORMAT [WEIGHTS]]`, then line i lists the neighbours of node i."""
    header = next((line for line in top(data) if line.match(r"\d")), next(top(data)))
    if not (counts := header.match(_HEADER)):
        raise header.refused("is not a METIS header", _FIX)
    nodes, edges, code = int(counts[1]), int(counts[2]), (counts[3] or "").zfill(3)
    rows = [line for line in lines(data, header.number + 1) if not line.match(COMMENT)]
    # A blank line is a node without neighbours, unless every node has a line without it.
    filled = [line for line in rows if line.text.strip()]
    rows = filled if len(filled) == nodes else rows
    ids, allowed = node_ids(header, nodes, len(rows)), [2 * edges]
    # To METIS, 100 means that each line starts with a size. To DIMACS10, it means a multigraph.
    if code == "100" and sum(len(line.text.split()) for line in rows) != nodes + 2 * edges:
        code, allowed = "000", [edges, 2 * edges]
    neighbours = slice(int(code[0]) + int(code[1]) * int(counts[4] or 1), None, 1 + int(code[2]))
    lists = [line.text.encode(errors="replace").split()[neighbours] for line in rows]
    sources = np.repeat(np.arange(len(rows)), [len(row) for row in lists])
    targets = digits_or_zero(pa.array(lists, pa.list_(pa.binary())).flatten()) - 1
    if len(targets) not in allowed:
        why = f"declares {edges} edges, so {2 * edges} METIS neighbours, but {len(targets)} follow"
        raise header.refused(why, f"{RECOUNT} For an edge list, give --format edges.")
    is_right = np.isin(targets * nodes + sources, sources * nodes + targets) & (sources < nodes)
    if not (is_right := is_right & (targets >= 0) & (targets < nodes)).all():
        why = f"has a neighbour outside 1 to {nodes}, or one that does not list it in return"
        raise rows[sources[is_right.argmin()]].refused(why, _FIX)
    return ids, np.column_stack([sources, targets]), False
