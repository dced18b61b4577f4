"""Checks a file against the sizes that its header declares, before they size any array."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from vyre_algorithms.graph.files.lines import Lines
from vyre_algorithms.graph.files.table import read_leading_ids

# Nodes without edges cost memory but no text, so only a limit stops a tiny file from taking it all.
MOST_UNUSED_NODES = 10_000_000

RECOUNT = "fetch the file again if it was cut short, or else correct that line."


def check_node_count(header: Lines, nodes: int, edges: int) -> None:
    """Refuse a graph without nodes, or with far more than its edges can mention."""
    if nodes < 1:
        raise header.refused(0, "declares no nodes", "give a graph with at least one node.")
    if nodes > 2 * edges + MOST_UNUSED_NODES:
        raise header.refused(
            0,
            f"declares {nodes} nodes, of which more than {MOST_UNUSED_NODES} have no edge",
            "correct that line, or give the edges alone as an edge list, where ids may have gaps.",
        )


def read_counted_edges(header: Lines, rows: Lines, nodes: int, edges: int) -> NDArray[np.int64]:
    """Read edges between nodes numbered from 1, and number them from 0."""
    check_node_count(header, nodes, len(rows))
    ends = read_leading_ids(rows)
    if len(ends) != edges:
        raise header.refused(0, f"declares {edges} edges, but {len(ends)} follow", RECOUNT)
    outside = ((ends < 1) | (ends > nodes)).any(axis=1)
    if outside.any():
        raise rows.refused(
            outside.argmax(),
            f"names a node outside 1 to {nodes}",
            "number the nodes from 1, up to the count in the header.",
        )
    return ends - 1
