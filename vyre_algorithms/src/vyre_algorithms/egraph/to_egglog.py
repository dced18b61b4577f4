"""An extracted term as an expression of the egglog e-graph that it came from."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, NamedTuple

import vyre_core as vy
from vyre_algorithms.egraph.syntax import literal_sort
from vyre_algorithms.egraph.terms import Dag
from vyre_core.plugin import shown

_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "0": "\0"}


class EgglogSource(NamedTuple):
    """An `egglog.EGraph` or `egglog.bindings.EGraph`, and the sort of each operator that it had."""

    egraph: Any
    sorts: Sequence[str]

    def expression(
        self, top: int, dag: Dag, op_of: Callable[[int], int], operators: Sequence[str]
    ) -> Any:
        """The term at `top`: an `Expr` of the layer of egglog that the e-graph belongs to."""
        bindings = import_module("egglog.bindings")
        termdag = bindings.TermDag()
        terms: dict[int, int] = {}
        for node, children in dag.items():
            op = op_of(node)
            name = operators[op]
            sort = self.sorts[op] if op < len(self.sorts) else literal_sort(name)
            terms[node] = _term(bindings, termdag, name, sort, [terms[child] for child in children])
        if not hasattr(self.egraph, "_egraph"):
            return termdag.term_to_expr(terms[top], bindings.RustSpan("vyre", 0, 0))
        if sort is None:  # The top comes last, and the e-graph had no row of its constructor.
            constructors = self.egraph._egraph.freeze().functions
            if name not in constructors:
                raise _refused(name, "is not a constructor of egglog's e-graph")
            sort = constructors[name].output_sort
        try:
            return self.egraph._from_termdag(
                termdag, terms[top], self.egraph._state.egg_sort_to_type_ref[sort]
            )
        except (KeyError, ValueError) as error:
            raise _refused(name, "heads a term that does not fit egglog's declarations") from error


def _term(bindings: Any, termdag: Any, name: str, sort: str | None, children: list[int]) -> Any:
    """egglog shows values in one way and writes them as terms in another."""

    def big(digits: str) -> Any:
        return termdag.app("from-string", [termdag.lit(bindings.String(digits))])

    match sort:
        case "i64":
            return termdag.lit(bindings.Int(int(name)))
        case "f64":
            return termdag.lit(bindings.Float(float(name)))
        case "bool":
            return termdag.lit(bindings.Bool(name == "true"))
        case "Unit":
            return termdag.lit(bindings.Unit())
        case "String":
            return termdag.lit(
                bindings.String(re.sub(r"\\(?:u\{(\w+)\}|(.))", _unescaped, name[1:-1]))
            )
        case "BigInt":
            return big(name)
        case "BigRat":
            return termdag.app("bigrat", [*map(big, re.findall(r"-?\d+", name))])
        case "Rational":
            parts = (bindings.Int(int(part)) for part in re.findall(r"-?\d+", name))
            return termdag.app("rational", [*map(termdag.lit, parts)])
        case "PyObject":
            raise _refused(name, "is a Python object, of which egglog gave only the text")
    if name == sort and len(children) % 2 == 0:  # A map goes by the name of its sort.
        term = termdag.app("map-empty", [])
        for key, value in zip(children[::2], children[1::2], strict=True):
            term = termdag.app("map-insert", [term, key, value])
        return term
    is_empty = name in ("vec-of", "set-of") and not children
    return termdag.app(name.replace("-of", "-empty") if is_empty else name, children)


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)) if escape[1] else _ESCAPES.get(escape[2], escape[2])


def _refused(name: str, why: str) -> vy.InvalidInput:
    return vy.InvalidInput(f"{shown(name)} {why}.", "use term(), which gives the term as text.")
