"""Finds the operator that a symbol of a term or a rule stands for, and numbers new ones."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import vyre_core as vy
from vyre_algorithms.egraph.columns import COST_FIX, Columns, checked_costs, is_cost
from vyre_algorithms.egraph.names import Numerals
from vyre_algorithms.egraph.syntax import Term, literal_sort
from vyre_algorithms.egraph.terms import atom
from vyre_core.plugin import shown


class Symbol(NamedTuple):
    """An operator's number at one arity, and what a new row of it is like."""

    op: int
    arity: int
    cost: float = 1.0
    is_unextractable: bool = False


class Vocabulary:
    """An e-graph's `operators`, and those that have come since.

    A new row costs what `costs` says of its operator, or else what is usual. If the language
    `is_closed`, an operator with neither rows nor a cost is refused, since its cost is not known.
    """

    def __init__(
        self,
        columns: Columns,
        operators: Sequence[str],
        costs: Mapping[str, float],
        unextractable: Iterable[str] = (),
        is_closed: bool = False,
    ) -> None:
        self.costs, self._is_closed = dict(costs), is_closed
        self.operators = operators if isinstance(operators, Numerals) else list(operators)
        self._unextractable = set(unextractable)
        self._symbols: dict[tuple[str, int], list[Symbol]] = defaultdict(list)
        self._numbers: dict[str, int] = {}
        keys = columns.ops.astype(np.uint64) << 32 | np.diff(columns.child_offsets)
        order = np.lexsort((columns.costs, keys))
        kinds, starts, counts = np.unique(keys[order], return_index=True, return_counts=True)
        medians = columns.costs[order[starts + (counts - 1) // 2]]
        for kind, cost in zip(kinds.tolist(), medians.tolist(), strict=True):
            op, arity = divmod(kind, 1 << 32)
            name = operators[op]
            self._symbols[name, arity].append(Symbol(op, arity, cost, name in self._unextractable))
        if isinstance(self.operators, list):
            self._numbers = {name: op for op, name in enumerate(operators)}
        self._has_strings = any(literal_sort(name) == "String" for name in self._numbers)

    def symbol(self, name: str, arity: int, costs: Mapping[str, float]) -> Symbol:
        """The symbol with this text and arity. `costs` has the last word on what its rows cost."""
        quoted = json.dumps(name, ensure_ascii=False)
        if self._has_strings and not arity and name not in self._numbers and atom(name) != name:
            name = name if literal_sort(name) == "String" else quoted  # as egglog spells them
        found, cost = self._symbols[name, arity], costs.get(name, self.costs.get(name))
        if not found:
            if self._is_closed and cost is None and not literal_sort(name):
                self._check_known(name)
            found.append(Symbol(self._number(name), arity, 1.0, name in self._unextractable))
        if len(found) > 1:
            raise vy.InvalidInput(
                f"The operator {shown(name)} is in classes of {len(found)} types.",
                "give it a name for each type, so that a term or a rule can say which it means.",
            )
        return found[0] if cost is None else found[0]._replace(cost=float(cost))

    def rows(
        self, terms: Iterable[Term], first_class: int, costs: Mapping[str, float]
    ) -> tuple[Columns, list[int]]:
        """A row in a class of its own for each distinct subterm, and the row of each term."""
        rows: dict[tuple[Symbol, tuple[int, ...]], int] = {}
        tops = []
        for term in terms:
            places: list[int] = []
            for node in term:
                symbol = self.symbol(node.name, len(node.children), costs)
                children = tuple(first_class + places[child] for child in node.children)
                places.append(rows.setdefault((symbol, children), len(rows)))
            tops.append(places[-1])
        columns = Columns(
            np.arange(first_class, first_class + len(rows), dtype=np.uint32),
            np.array([symbol.op for symbol, _ in rows], np.uint32),
            np.cumsum([0, *(symbol.arity for symbol, _ in rows)], dtype=np.uint32),
            np.array([child for _, children in rows for child in children], np.uint32),
            np.array([symbol.cost for symbol, _ in rows], np.float64),
            np.array([symbol.is_unextractable for symbol, _ in rows], np.bool_),
        )
        return columns, tops

    def _check_known(self, name: str) -> None:
        if name not in self._numbers:
            known = [each for each in {*self._numbers, *self.costs} if not literal_sort(each)]
            near = ", ".join(map(repr, get_close_matches(name, known, cutoff=0)))
            raise vy.InvalidInput(
                f"egglog has no constructor {shown(name)}. The nearest names are: {near}.",
                "use egglog's own name. Its Python layer declares a method only once a term uses "
                "it, so register one before from_egglog. For a new operator, give it in costs=.",
            )

    def _number(self, name: str) -> int:
        if isinstance(self.operators, list):
            if name not in self._numbers:
                self._numbers[name] = len(self.operators)
                self.operators.append(name)
            return self._numbers[name]
        is_numeral = name.isdecimal() and len(name) <= 10 and name == str(int(name))
        if is_numeral and int(name) < len(self.operators):
            return int(name)
        raise vy.InvalidInput(
            f"The e-graph's operators are numbers, and {shown(name)} is not one.",
            "write the numbers, or give from_arrays the names of the operators.",
        )


def checked_operator_costs(costs: object) -> Mapping[str, float]:
    """A cost for each of some operators. None gives none."""
    if costs is None:
        return {}
    if not isinstance(costs, Mapping) or not all(isinstance(name, str) for name in costs):
        raise vy.InvalidInput(f"costs is {shown(costs)}.", 'give a dict, such as {"*": 4}.')
    for name, cost in costs.items():
        if not is_cost(cost):
            raise vy.InvalidInput(f"costs[{shown(name)}] is {shown(cost)}.", COST_FIX)
    return costs


def row_costs(columns: Columns, operators: Sequence[str], costs: object) -> NDArray[np.float64]:
    """Each row's cost, from an array of them, or from its own and a mapping by operator."""
    if callable(costs):
        fix = 'give a dict, such as {"*": 4}, or a number for each row.'
        raise vy.InvalidInput("costs is a function.", fix)
    if not isinstance(costs, Mapping):
        given = checked_costs(costs)
        if len(given) != len(columns.costs):
            raise vy.InvalidInput(
                f"costs has {len(given)} entries, but there are {len(columns.costs)} nodes.",
                "give one for each row of host or, if the e-graph has grown, of download().",
            )
        return given
    by_name = checked_operator_costs(costs)
    ops, places = np.unique(columns.ops, return_inverse=True)
    by_op = np.array([by_name.get(operators[op], np.nan) for op in ops.tolist()], np.float64)
    return np.where(np.isnan(by_op)[places], columns.costs, by_op[places])
