"""What the tests of graph files share."""

from pathlib import Path

TABLES = Path(__file__).parent / "data" / "tables"


def edges_of(graph):
    offsets = graph.edge_offsets
    return [
        (source, graph.ids[target])
        for node, source in enumerate(graph.ids)
        for target in graph.edge_targets[offsets[node] : offsets[node + 1]]
    ]
