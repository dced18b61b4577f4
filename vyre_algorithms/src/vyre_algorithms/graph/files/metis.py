"""METIS: `N M [FORMAT [WEIGHTS]]`, then line i lists the neighbours of node i."""

from __future__ import annotations

import re

import numpy as np
from numpy.typing import NDArray

from vyre_algorithms.graph.files.counts import RECOUNT, check_node_count
from vyre_algorithms.graph.files.lines import STARTS_WITH_NUMBER, Lines, Parsed, is_comment

_HEADER = r"(\d{1,30})\s+(\d{1,30})(?:\s+([01]{1,3})(?:\s+(\d{1,9}))?)?"
_FIX = (
    "give a METIS file: 'NODES EDGES', then a line of neighbours for each node, blank if it has "
    "none. For an edge list, give the format 'edges' (--format edges)."
)


def parse(lines: Lines) -> Parsed:
    """Every edge is listed at both of its ends, which shows up lost and stray lines."""
    lines = lines[lines.find(STARTS_WITH_NUMBER) :]
    header = re.fullmatch(_HEADER, lines.texts[0])
    if not header:
        raise lines.refused(0, "is not a METIS header", _FIX)
    nodes, edges = int(header[1]), int(header[2])
    rows = _node_rows(lines[1:], nodes)
    check_node_count(lines, nodes, len(rows))
    has_size, has_weights, has_edge_weights = map(int, (header[3] or "").zfill(3))
    skipped = has_size + has_weights * int(header[4] or 1)
    pairs = _read_pairs(rows, nodes, slice(skipped, None, 1 + has_edge_weights))
    if len(pairs) != 2 * edges:
        why = f"declares {edges} edges, so {2 * edges} METIS neighbours, but {len(pairs)} follow"
        raise lines.refused(0, why, f"{RECOUNT} For an edge list, use --format edges.")
    _check_symmetry(rows, pairs, nodes)
    return Parsed(range(1, nodes + 1), pairs, undirected=False)


def _node_rows(body: Lines, nodes: int) -> Lines:
    """A blank line is a node without neighbours, unless every node has a line without it."""
    filled = body.content()
    if len(filled) == nodes:
        return filled
    rows = body.where(lambda text: not is_comment(text))
    if surplus := rows[nodes:].content():
        raise surplus.refused(0, f"comes after the lines of all {nodes} nodes", _FIX)
    return rows[:nodes]


def _read_pairs(rows: Lines, nodes: int, neighbours: slice) -> NDArray[np.int64]:
    targets: list[int] = []
    degrees = []
    for node, text in enumerate(rows.texts):
        try:
            listed = [int(field) for field in text.split()[neighbours]]
        except ValueError:
            raise rows.refused(node, "has an id that is not a whole number", _FIX) from None
        if listed and not 1 <= min(listed) <= max(listed) <= nodes:
            raise rows.refused(node, f"names a node outside 1 to {nodes}", _FIX)
        targets += listed
        degrees.append(len(listed))
    sources = np.repeat(np.arange(len(rows)), np.array(degrees, np.int64))
    return np.column_stack([sources, np.array(targets, np.int64) - 1])


def _check_symmetry(rows: Lines, pairs: NDArray[np.int64], nodes: int) -> None:
    sources, targets = pairs.T
    returned = np.isin(targets * nodes + sources, sources * nodes + targets)
    if not returned.all():
        source, target = pairs[returned.argmin()]
        why = f"gives node {source + 1} the neighbour {target + 1}, whose line does not list it"
        raise rows.refused(source, why, _FIX)
