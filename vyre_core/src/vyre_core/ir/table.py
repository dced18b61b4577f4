"""A body as a flat table in which rows refer to earlier rows: the form to hash and to store."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NotRequired

from pydantic import ConfigDict, with_config
from typing_extensions import TypedDict

from vyre_core.ir.expr import Expr, walk
from vyre_core.ir.node import Node

STATES_TYPE = ("literal", "cast", "bitcast")


@with_config(ConfigDict(strict=True, extra="forbid"))
class Row(TypedDict):
    """One expression (it has `expr`) or one statement (it has `node`)."""

    expr: NotRequired[str]
    node: NotRequired[str]
    name: NotRequired[str]
    args: NotRequired[list[int]]
    type: NotRequired[str]
    bits: NotRequired[str]
    blocks: NotRequired[list[list[int]]]
    result: NotRequired[str]
    file: NotRequired[str]
    line: NotRequired[int]
    axis: NotRequired[int]
    levels: NotRequired[int]
    mode: NotRequired[str]
    width: NotRequired[int]
    checked: NotRequired[bool]


def flatten(body: Sequence[Node], locations: bool) -> tuple[list[Row], list[int]]:
    """The rows of a typed body, and the row numbers of its top-level statements."""
    rows: list[Row] = []
    places: dict[Expr, int] = {}

    def add(row: Row, item: Expr | Node) -> int:
        if item.name:
            row["name"] = item.name
        if item.args:
            row["args"] = [places[arg] for arg in item.args]
        rows.append(row)
        return len(rows) - 1

    def add_statement(node: Node) -> int:
        for expr in walk(node.args):
            if expr not in places:
                places[expr] = add(_expression_row(expr), expr)
        row: Row = {"node": node.op}
        if node.blocks:
            row["blocks"] = [[add_statement(inner) for inner in nested] for nested in node.blocks]
        if node.result is not None:
            row["result"] = node.result
        if node.mode or node.width:
            row["mode"], row["width"] = node.mode, node.width
        if node.checked:
            row["checked"] = True
        if locations and node.location:
            row["file"], row["line"] = node.location
        return add(row, node)

    return rows, [add_statement(node) for node in body]


def _expression_row(expr: Expr) -> Row:
    row: Row = {"expr": expr.op}
    if expr.op in STATES_TYPE:
        row["type"] = expr.dtype.value
    if expr.op == "literal":
        row["bits"] = hex(expr.bits)  # Text, since many JSON tools round 64-bit integers.
    if expr.op == "shape":
        row["axis"] = expr.bits
    if expr.op == "outer_round":
        row["levels"] = expr.bits
    return row
