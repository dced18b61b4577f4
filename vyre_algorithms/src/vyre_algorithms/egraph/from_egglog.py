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
_SAMPLES = (
    *("0", "0.0", "true", '""', "()", "(bigint 0)", "(bigrat (bigint 0) (bigint 1))"),
    *("(rational 0 1)", "(vec-empty)", "(set-empty)", "(map-empty)", "(multiset-of)"),
)


def document_of(egraph: Any) -> tuple[Document, dict[str, float], set[str]]:
    """An e-graph's rows and values, each constructor's cost, and the unextractable constructors."""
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
    extractable, functions, costs = _classify(egraph, tables, value_sorts)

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
    leaders = {eclass: eclass for eclass in class_data}
    return merged_document(document, kept, leaders), costs, set(costs) - extractable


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


def _classify(
    egraph: Any, tables: set[str], value_sorts: set[str]
) -> tuple[set[str], set[str], dict[str, float]]:
    """The constructors that egglog extracts, the functions, and each constructor's declared cost.

    `tables` have rows. egglog tells a cost only of a row, and its extractor asks for it only if it
    may extract the row, and the children have terms. A union may yet give them terms, and a rule
    may fill an empty table, so each other table is tried on children that have one.
    """
    bindings = import_module("egglog.bindings")
    extractable, functions = _priced(bindings, egraph), set[str]()
    schemas = {
        table: schema
        for table, schema in egraph.freeze().functions.items()
        if table in tables or not (schema.is_let_binding or table.startswith(_GENERATED_NAMES))
    }
    doubtful = schemas.keys() - extractable
    sorts = {sort for table in doubtful for sort in schemas[table].input_sorts}

    def runs(program: str) -> bool:
        try:
            _run(egraph, program)
        except bindings.EggSmolError:
            return False
        return True

    def sample(sort: str) -> str | None:
        """A term of a sort. Only a sort of classes can have a constructor."""
        name = f"{_PROBE}{sort}"
        if sort not in value_sorts and runs(f"(constructor {name} () {sort})"):
            return f"({name})"
        _run(egraph, f"(relation {name}-takes ({sort}))")
        return next((term for term in _SAMPLES if runs(f"({name}-takes {term})")), None)

    with _undone(egraph):
        _run(egraph, f"(ruleset {_PROBE})")
        samples = {sort: sample(sort) for sort in sorts}
        for table in doubtful:
            inputs = schemas[table].input_sorts
            old = [f"{_PROBE}-{place}" for place in range(len(inputs))]
            new = [samples[sort] or name for sort, name in zip(inputs, old, strict=True)]
            match, add = (f"({table} {' '.join(children)})" for children in (old, new))
            needs_row = not all(samples[sort] for sort in inputs)
            if not runs(f"(rule ({match * needs_row}) ({add}) :ruleset {_PROBE})"):
                functions.add(table)  # A rule may call only constructors.
        _run(egraph, f"(run {_PROBE} 1)")
        if doubtful != functions:
            extractable = _priced(bindings, egraph)
        nodes = json.loads(egraph.serialize([], max_calls_per_function=1).to_json())["nodes"]
    constructors = schemas.keys() - functions
    costs = {
        node["op"]: node["cost"]
        for name, node in nodes.items()
        if name.startswith("function-") and node["op"] in constructors
    }
    return extractable, functions, costs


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
