"""From a JSON document to columns, and back to a document after classes have merged."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from vyre_algorithms.egraph.columns import Columns
from vyre_algorithms.egraph.document import Document
from vyre_algorithms.egraph.names import class_order


def columns_of(document: Document) -> tuple[Columns, tuple[str, ...], tuple[str, ...]]:
    """A checked document's columns, and the class ids and the operators that they number.

    An operator has a number for each type of class that it is in, so a rebuild keeps types apart.
    """
    nodes = document["nodes"].values()
    class_ids = tuple(sorted({node["eclass"] for node in nodes}, key=class_order))
    data = document.get("class_data", {})
    types = {name: repr(data.get(name, {}).get("type")) for name in class_ids}
    typed_ops = [(node["op"], types[node["eclass"]]) for node in nodes]
    class_numbers = {name: number for number, name in enumerate(class_ids)}
    op_numbers = {typed: number for number, typed in enumerate(dict.fromkeys(typed_ops))}
    class_of = {name: class_numbers[node["eclass"]] for name, node in document["nodes"].items()}
    children = [node.get("children", ()) for node in nodes]
    columns = Columns(
        np.array(list(class_of.values()), np.uint32),
        np.array([op_numbers[typed] for typed in typed_ops], np.uint32),
        np.cumsum([0, *map(len, children)], dtype=np.uint32),
        np.array([class_of[child] for names in children for child in names], np.uint32),
        np.array([node.get("cost", 1.0) for node in nodes], np.float64),
        np.array([node.get("subsumed", False) for node in nodes], np.bool_),
    )
    return columns, class_ids, tuple(op for op, _ in op_numbers)


def nodes_of(
    columns: Columns,
    node_ids: Sequence[str],
    class_ids: Sequence[str],
    operators: Sequence[str],
    first_row: int = 0,
) -> Document:
    """The nodes of rows that no document has. A child is its class's first node."""
    classes, names = columns.classes.tolist(), list(node_ids)
    firsts = dict(zip(reversed(classes), reversed(names), strict=True))
    return {
        name: {
            "op": operators[columns.ops[row]],
            "children": [firsts[child] for child in columns.children_of(row)],
            "eclass": class_ids[classes[row]],
            "cost": float(columns.costs[row]),
            "subsumed": bool(columns.subsumed[row]),
        }
        for row, name in enumerate(names[first_row:], first_row)
    }


def merged_document(
    document: Document, kept: Sequence[str], leaders: Mapping[str, str]
) -> Document:
    """The document with only the `kept` nodes, and with each class named by its leader."""
    merged = {**document, "nodes": _merged_nodes(document["nodes"], kept, leaders)}
    if "root_eclasses" in document:
        merged["root_eclasses"] = [leaders.get(root, root) for root in document["root_eclasses"]]
    if "class_data" in document:
        merged["class_data"] = _merged_data(document["class_data"], leaders)
    return merged


def grown_document(document: Document, added: Document) -> Document:
    """The document with more nodes. A new class gets the type that its operators have elsewhere.

    Otherwise those would be different operators when the document is read again.
    """
    grown = {**document, "nodes": {**document["nodes"], **added}}
    class_data = document.get("class_data", {})
    types = {name: data["type"] for name, data in class_data.items() if "type" in data}
    if not types:
        return grown
    known = {node["eclass"] for node in document["nodes"].values()}
    neighbours: dict[object, list[object]] = defaultdict(list)
    for node in grown["nodes"].values():
        symbol = node["op"], len(node.get("children", ()))
        neighbours[node["eclass"]].append(symbol)
        neighbours[symbol] += [node["eclass"]] * (node["eclass"] not in known)
    queue: list[object] = list(types)
    for each in queue:
        for other in neighbours[each]:
            if other not in types:
                types[other] = types[each]
                queue.append(other)
    new = {name: {"type": types[name]} for name in queue if isinstance(name, str)}
    return {**grown, "class_data": {**new, **class_data}}


def _merged_nodes(nodes: Document, kept: Sequence[str], leaders: Mapping[str, str]) -> Document:
    merged = {name: {**nodes[name], "eclass": leaders[nodes[name]["eclass"]]} for name in kept}
    # A child stands for its class, so the class's first node can take a dropped one's place.
    firsts = {node["eclass"]: name for name, node in reversed(merged.items())}
    for node in merged.values():
        if "children" in node:
            node["children"] = [
                child if child in merged else firsts[leaders[nodes[child]["eclass"]]]
                for child in node["children"]
            ]
    return merged


def _merged_data(class_data: Document, leaders: Mapping[str, str]) -> Document:
    """A leader gains the keys that it lacks. An entry that disagrees with it stays as well."""
    merged = {name: dict(data) for name, data in class_data.items()}
    for name, data in class_data.items():
        leader = leaders.get(name, name)
        if leader != name:
            pooled = merged.setdefault(leader, {})
            pooled.update({key: value for key, value in data.items() if key not in pooled})
            if all(pooled[key] == value for key, value in data.items()):
                del merged[name]
    return merged
