"""An e-graph of egglog's, as a document from which extraction gives what egglog's own does.

What egglog serialises is made for drawing. It does not tell constructors from functions, or say
which are unextractable, and its costs are not all those that egglog extracts by.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import vyre_core as vy
from vyre_algorithms.egraph.convert import merged_document
from vyre_algorithms.egraph.document import Document

# A value of any other built-in sort is a container, which costs only what its elements do.
_BASE_SORTS = {"i64", "f64", "bool", "String", "Unit", "BigInt", "BigRat", "Rational", "PyObject"}
_COST_TABLE = "cost_table_"
_GENERATED_NAMES = ("@", "$__expr_")
_PROBE = "__vyre_probe"


def document_of(egraph: Any) -> tuple[Document, set[str]]:
    """The constructors' rows and the values in an e-graph, and the unextractable constructors."""
    # egglog's Python layer gives operators names that clash, so this asks the layer below.
    egraph = getattr(egraph, "_egraph", egraph)
    if not hasattr(egraph, "serialize"):
        raise vy.InvalidInput(
            f"A {type(egraph).__name__} is not an e-graph of egglog's.",
            "give an egglog.EGraph or an egglog.bindings.EGraph.",
        )
    document: Document = json.loads(egraph.serialize([]).to_json())
    nodes, class_data = document["nodes"], document.setdefault("class_data", {})
    rows = {name: node for name, node in nodes.items() if name.startswith("function-")}
    values = {node["eclass"]: node for name, node in nodes.items() if name.startswith("primitive-")}
    value_sorts = {class_data[eclass]["type"] for eclass in values}
    tables = {row["op"] for row in rows.values()}
    extractable, functions = _classify(egraph, tables, value_sorts)

    for eclass, value in values.items():
        value["cost"] = float(class_data[eclass]["type"] in _BASE_SORTS)
    _apply_set_costs(rows, nodes, values)
    for row in rows.values():
        row["subsumed"] |= row["op"] not in extractable

    # A rebuild would merge the results of a function's equal rows, even two different numbers.
    kept = [name for name in nodes if name not in rows or rows[name]["op"] not in functions]
    filled = {nodes[name]["eclass"] for name in kept}
    kept += [name for name, row in rows.items() if row["eclass"] not in filled]
    for name in kept:
        if name.startswith("dummy-") or nodes[name]["eclass"] not in filled:
            # The class's rows were deleted. What stands in for them must equal no other row.
            nodes[name].update(op=f"[{name}]", cost=1.0, subsumed=True)

    document["root_eclasses"] = [
        eclass
        for eclass, data in class_data.items()
        if "let" in data
        and not all(name.startswith(_GENERATED_NAMES) for name in data["let"].split(", "))
    ]
    unextractable = tables - extractable - functions
    return merged_document(document, kept, {eclass: eclass for eclass in class_data}), unextractable


def _apply_set_costs(rows: Document, nodes: Document, values: Document) -> None:
    """`set_cost` on `F(x)` is stored as the row `cost_table_F(x)`."""

    def key(op: str, row: Document) -> tuple[str, ...]:
        return op, *(nodes[child]["eclass"] for child in row["children"])

    costs = {
        key(row["op"].removeprefix(_COST_TABLE), row): float(values[row["eclass"]]["op"])
        for row in rows.values()
        if row["op"].startswith(_COST_TABLE) and row["eclass"].startswith("i64-")
    }
    if costs:
        for row in rows.values():
            row["cost"] = costs.get(key(row["op"], row), row["cost"])


def _classify(egraph: Any, tables: set[str], value_sorts: set[str]) -> tuple[set[str], set[str]]:
    """Which of the tables are constructors that egglog extracts, and which are functions.

    Its extractor asks for the cost of a row only if it may extract it, and the children have terms.
    A union may yet give them terms, so each other table is tried on children that have one.
    """
    bindings = import_module("egglog.bindings")
    extractable, functions = _priced(bindings, egraph), set[str]()
    if not (doubtful := tables - extractable):
        return extractable, functions
    schemas = egraph.freeze().functions
    sorts = {sort for table in doubtful for sort in schemas[table].input_sorts} - value_sorts
    with _undone(egraph):
        _run(egraph, f"(ruleset {_PROBE})")
        for sort in sorts:
            _run(egraph, f"(constructor {_PROBE}{sort} () {sort})")
        for table in doubtful:
            inputs = schemas[table].input_sorts
            old = [f"{_PROBE}-{place}" for place in range(len(inputs))]
            new = [f"({_PROBE}{s})" if s in sorts else x for s, x in zip(inputs, old, strict=True)]
            match, add = (f"({table} {' '.join(children)})" for children in (old, new))
            try:
                _run(egraph, f"(rule ({match}) ({add}) :ruleset {_PROBE})")
            except bindings.EggSmolError:  # A rule may call only constructors.
                functions.add(table)
        _run(egraph, f"(run {_PROBE} 1)")
        return (extractable if doubtful == functions else _priced(bindings, egraph)), functions


def _priced(bindings: Any, egraph: Any) -> set[str]:
    """The tables for which egglog's extractor asks a cost."""
    tables: set[str] = set()

    def row_cost(table: str, _: object) -> int:
        tables.add(table)
        return 0

    def free(*_: object) -> int:
        return 0

    bindings.Extractor(None, egraph, bindings.CostModel(free, row_cost, free, free))
    return tables


@contextmanager
def _undone(egraph: Any) -> Iterator[None]:
    _run(egraph, "(push)")
    try:
        yield
    finally:
        _run(egraph, "(pop)")


def _run(egraph: Any, program: str) -> None:
    egraph.run_program(*egraph.parse_program(program))
