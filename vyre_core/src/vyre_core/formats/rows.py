"""Reads the table of rows in which a program's JSON holds its statements."""

from __future__ import annotations

from collections.abc import Sequence

from vyre_core.errors import InvalidInput
from vyre_core.ir.expr import Expr
from vyre_core.ir.node import Node
from vyre_core.ir.table import STATES_TYPE, Row
from vyre_core.ir.types import DataType

RESAVE = "restore the file, or write it again with program.to_json()."

_MARKS = ("mode", "width", "checked")
_KEYS = {
    "expr": {"expr", "name", "args", "type", "bits", "axis", "levels"},
    "node": {"node", "name", "args", "blocks", "result", "file", "line", *_MARKS},
}


def unflatten(rows: Sequence[Row], body: Sequence[int]) -> list[Node]:
    """The statements that a table describes. They have yet to be validated."""
    exprs: dict[int, Expr] = {}
    # A statement is used once. If it were shared, a small file could repeat a long name for ever.
    nodes: dict[int, Node] = {}
    where = ""
    try:
        for place, row in enumerate(rows):
            where = f"Node {place}"
            args = tuple([exprs[arg] for arg in row.get("args", ())])
            if ("expr" in row) == ("node" in row):
                raise ValueError('it needs either "expr" or "node"')
            if stray := row.keys() - _KEYS["expr" if "expr" in row else "node"]:
                raise ValueError(f'"{min(stray)}" does not belong in it')
            if "expr" in row:
                exprs[place] = _expression(row, args)
            else:
                nodes[place] = _statement(row, args, nodes)
        where = "The body"
        return [nodes.pop(place) for place in body]
    except KeyError as error:
        cause = f"it refers to node {error}, which is not an earlier node of the right kind"
        cause += ", or is a statement that has its place already"
    except ValueError as error:
        cause = str(error)
    raise InvalidInput(f"{where} of the program's JSON is damaged: {cause}.", RESAVE)


def _expression(row: Row, args: tuple[Expr, ...]) -> Expr:
    stated = DataType(row["type"]) if "type" in row else None
    if stated and row["expr"] not in STATES_TYPE:
        raise ValueError('only a literal, a cast or a bitcast has a "type"')
    if ("bits" in row) != (row["expr"] == "literal"):
        raise ValueError('a literal, and nothing else, has "bits"')
    if ("axis" in row) != (row["expr"] == "shape"):
        raise ValueError('a shape, and nothing else, has an "axis"')
    if ("levels" in row) != (row["expr"] == "outer_round"):
        raise ValueError('an outer_round, and nothing else, has "levels"')
    bits = row.get("axis", row.get("levels", int(row.get("bits", "0"), 16)))
    return Expr(row["expr"], args, row.get("name", ""), bits, stated)


def _statement(row: Row, args: tuple[Expr, ...], nodes: dict[int, Node]) -> Node:
    blocks = tuple(tuple(map(nodes.pop, nested)) for nested in row.get("blocks", ()))
    rest = row.get("mode", ""), row.get("width", 0), row.get("checked", False)
    node = Node(row["node"], row.get("name", ""), args, blocks, row.get("result"), None, *rest)
    if ("file" in row) != ("line" in row) or not 0 <= row.get("line", 0) < 1 << 32:
        raise ValueError('a location is a "file" and a "line" number together')
    return node.at(row["file"], row["line"]) if "file" in row else node
