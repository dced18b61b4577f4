"""Prints a term as an s-expression, without recursion and in space linear in its distinct nodes."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

# Each node's children. A node comes after all of its own.
Dag = Mapping[int, Sequence[int]]

BINDER = "let*"
_BARE = re.compile(r"""[^\s()\[\]{}"'`,;|\\#$?][^\s()\[\]{}"'`,;|\\]*""")


def reachable(roots: Iterable[int], children_of: Callable[[int], Sequence[int]]) -> Dag:
    """The nodes under some roots, which must not lead into a cycle."""
    dag: dict[int, Sequence[int]] = {}
    stack: list[tuple[int, Sequence[int] | None]] = [(root, None) for root in roots]
    while stack:
        node, children = stack.pop()
        if children is not None:
            dag[node] = children
        elif node not in dag:
            children = children_of(node)
            stack.append((node, children))
            stack += [(child, None) for child in reversed(children)]
    return dag


def s_expression(root: int, dag: Dag, operator_of: Callable[[int], str]) -> str:
    """The term at `root`. A `let*` names each subterm, leaves aside, that has several uses."""
    uses = Counter(child for children in dag.values() for child in children)
    shared = [node for node, children in dag.items() if children and uses[node] > 1]
    names = {node: f"${number}" for number, node in enumerate(shared)}

    def spell(top: int) -> str:
        pieces: list[str] = []
        stack: list[int | str] = [top]
        while stack:
            item = stack.pop()
            if isinstance(item, str):
                pieces.append(item)
            elif item in names and item != top:
                pieces.append(names[item])
            elif not dag[item]:
                pieces.append(atom(operator_of(item)))
            else:
                pieces.append(f"({atom(operator_of(item))}")
                stack.append(")")
                for child in reversed(dag[item]):
                    stack += (child, " ")
        return "".join(pieces)

    bindings = " ".join(f"({name} {spell(node)})" for node, name in names.items())
    return f"({BINDER} ({bindings}) {spell(root)})" if names else spell(root)


def atom(text: str) -> str:
    """Text as one token: bare if it cannot be taken for syntax, or else a JSON string."""
    if not text.isprintable():
        return json.dumps(text)
    is_bare = _BARE.fullmatch(text) and text not in (BINDER, ".")
    return text if is_bare else json.dumps(text, ensure_ascii=False)
