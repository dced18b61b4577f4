"""Finds the statements that no effect depends on."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from vyre_core.ir.expr import Expr, walk
from vyre_core.ir.node import Node, declared_names
from vyre_core.ir.rewrite import Body, with_parts

_WITHOUT_EFFECT = ("let", "assign", "call", "vector_load", "if", "loop")


def without_dead_code(body: Sequence[Node]) -> Body:
    """The body with only what its effects need. No two of its variables may share a name."""
    # A statement may stand in several places, so each is known by its number in the order written.
    nodes: list[tuple[Node, int | None]] = []
    setters: dict[str, list[int]] = defaultdict(list)

    def survey(block: Sequence[Node], parent: int | None) -> None:
        for node in block:
            nodes.append((node, parent))
            place = len(nodes) - 1
            for name in (node.name,) if node.op == "assign" else declared_names(node):
                setters[name].append(place)
            for nested in node.blocks:
                survey(nested, place)

    survey(body, None)
    pending = [place for place, (node, _) in enumerate(nodes) if node.op not in _WITHOUT_EFFECT]
    # What is assigned to a variable from outside the body is an effect too.
    pending += [
        place
        for places in setters.values()
        if nodes[places[0]][0].op == "assign"
        for place in places
    ]
    needed: set[int] = set()
    seen: set[Expr] = set()
    while pending:
        if (place := pending.pop()) in needed:
            continue
        needed.add(place)
        node, parent = nodes[place]
        pending += () if parent is None else (parent,)
        for expr in walk(node.args, seen):
            seen.add(expr)
            pending += setters[expr.name] if expr.op == "var" else ()

    places = iter(range(len(nodes)))

    def kept(block: Sequence[Node]) -> Body:
        made = []
        for node in block:
            place, blocks = next(places), tuple(map(kept, node.blocks))
            if place in needed:
                made.append(with_parts(node, node.args, blocks))
        return tuple(made)

    return kept(body)
