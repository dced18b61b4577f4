"""GraphML, GEXF and GML. NetworkX parses them."""

import io
from typing import Any

import pyarrow as pa

import vyre_core as vy
from vyre_algorithms.graph.files.lines import Parsed, Text
from vyre_algorithms.graph.numerals import whole_numbers_among

HEADERS = {"graphml": r"(<.*)?<graphml\b", "gexf": r"(<.*)?<gexf\b", "gml": r"graph\s*\["}


def parse(data: Text, format: str, as_text: bool) -> Parsed:
    """Nodes go by their ids, but in GML by their labels if each has its own."""
    import networkx as nx  # Other formats need not wait for it.

    try:
        text, read = str(data, "utf-8"), getattr(nx, f"read_{format}")
        graph = nx.parse_gml(text, label=None) if format == "gml" else read(io.StringIO(text))
    except Exception as error:  # NetworkX lets many kinds through.
        fix = f"check that the file is whole {format}, or give --format or --encoding."
        raise vy.InvalidInput(f"NetworkX cannot parse it: {str(error)[:200]}.", fix) from None
    labels = [str(label) for _, label in graph.nodes("label") if label is not None]
    names = labels if format == "gml" and len(set(labels)) == len(graph) else list(map(str, graph))
    numbers = {} if as_text else whole_numbers_among(pa.array(names, "string"))
    ids: list[Any] = list(numbers.values()) if len(set(numbers.values())) == len(names) else names
    places = {node: place for place, (_, node) in enumerate(sorted(zip(ids, graph, strict=True)))}
    edges = [(places[source], places[target]) for source, target in graph.edges()]
    return sorted(ids), edges, not graph.is_directed()
