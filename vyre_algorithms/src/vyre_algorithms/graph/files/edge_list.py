"""Edge lists: SNAP, KONECT and CSV. The nodes are the ids that occur, which may have gaps."""

from __future__ import annotations

import re

import numpy as np
from numpy.typing import NDArray

import vyre_core as vy
from vyre_algorithms.graph.files.counts import RECOUNT
from vyre_algorithms.graph.files.heading import read_table
from vyre_algorithms.graph.files.lines import Lines, Parsed

_UNDIRECTED = r"%\s*sym\b|#\s*Undirected graph\b"
_BIPARTITE = r"%\s*bip\b"
_SNAP_COUNT = r"#\s*Nodes:\s*\d+\s+Edges:\s*(\d{1,30})\b"
_KONECT_KIND = r"%\s*a?sym\b"
_KONECT_COUNT = r"%\s*(\d{1,30})\s+\d+\s+\d+$"


def parse(lines: Lines) -> Parsed:
    """The graph in a file that is known to be an edge list."""
    content = lines.content()
    if not content:
        raise vy.InvalidInput("it holds no edges.", "give a file with two ids on each line.")
    preamble = lines.preamble()
    ends = read_table(content, preamble)
    _check_declared_count(preamble, len(ends))
    ids, edges = np.unique(ends, return_inverse=True)
    return Parsed(ids.tolist(), edges.reshape(-1, 2), preamble.find(_UNDIRECTED) is not None)


def parse_unless_ambiguous(lines: Lines) -> Parsed:
    """The same, for a file that is an edge list only by default."""
    preamble = lines.preamble()
    if (bipartite := preamble.find(_BIPARTITE)) is not None:
        raise lines.refused(
            bipartite,
            "declares a bipartite graph, in which an id means a different node in each column",
            "renumber one column, and give the format 'edges' (--format edges).",
        )
    parsed = parse(lines)
    rows = lines[len(preamble) :].content()
    if len(rows) == len(parsed.edges) and _may_be_counts(rows.texts[0], parsed.edges):
        raise rows.refused(
            0,
            "may be an edge, or a header that counts the lines below",
            "if it is an edge, give the format 'edges' (--format edges); if the file is METIS, "
            "give 'metis'; otherwise put # before the line.",
        )
    if set(parsed.ids[:3]) <= {0, 1} and _is_square(rows):
        raise rows.refused(
            0,
            "may be an edge, or a row of an adjacency matrix",
            "load a matrix with NumPy and use HostGraph.from_scipy; if it is an edge, give the "
            "format 'edges' (--format edges).",
        )
    return parsed


def _is_square(rows: Lines) -> bool:
    return len(rows) > 2 and len(re.split(r"[\s,;|]+", rows.texts[0])) == len(rows)


def _may_be_counts(first_row: str, edges: NDArray[np.int64]) -> bool:
    """Whether the first row reads as `NODES EDGES` or `NODES NODES EDGES` for the others."""
    rest = edges[1:]
    if len(rest) == 0 or edges[0, 0] < rest.max():
        return False
    counts = rf"(\d+)[\s,;|]+(\1[\s,;|]+)?{len(rest)}"
    return re.fullmatch(counts, first_row) is not None


def _check_declared_count(preamble: Lines, found: int) -> None:
    """Only a comment can show that an edge list was cut short.

    More lines are fine: some files count an undirected edge once, and list it both ways.
    """
    is_konect = preamble.find(_KONECT_KIND) is not None
    for place, text in enumerate(preamble.texts):
        declared = re.match(_KONECT_COUNT if is_konect else _SNAP_COUNT, text)
        if declared and found < int(declared[1]):
            why = f"declares {declared[1]} edges, but only {found} follow"
            raise preamble.refused(place, why, RECOUNT)
