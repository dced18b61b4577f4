"""GraphML, GEXF and GML. NetworkX parses them."""

import io

import vyre_core as vy
from vyre_algorithms.graph.files.ids import number_or_name
from vyre_algorithms.graph.files.lines import Parsed, Text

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
    numbers = {number_or_name(name): None for name in names}
    is_text = as_text or len(numbers) < len(names) or any(isinstance(n, str) for n in numbers)
    ids = dict(zip(graph, names if is_text else numbers, strict=True))
    places = {id: place for place, id in enumerate(sorted(ids.values()))}
    edges = [(places[ids[source]], places[ids[target]]) for source, target in graph.edges()]
    return list(places), edges, not graph.is_directed()
