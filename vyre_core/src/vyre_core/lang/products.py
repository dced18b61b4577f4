"""Computes products of lane values in 64 bits, where 32 would show. docs/types.md has the rule.

Lane values and lengths are i32 without anyone having written that, and so is all that is made of
them. An i32 that is needed in full is computed a second time, so its other uses stay as cheap as
they were. The first is dead code if it has no other.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from vyre_core.ir.operators import LANE_VALUES
from vyre_core.ir.types import DataType
from vyre_core.lang import intervals
from vyre_core.lang.flow import operands, reached
from vyre_core.lang.values import Statement, Term, Type, whole_constant

_I32, _WIDE = DataType.I32, Type(DataType.I64)
_SIZES = (*LANE_VALUES, "buffer_len", "shape")


def widen(body: list[Statement], written: Collection[Term], indices: Collection[Term]) -> None:
    """Change a body whose types are settled. The source gives the `written` terms their type."""
    blocks = list(_blocks(body))
    setters: defaultdict[Term, list[Statement]] = defaultdict(list)
    inputs: dict[Term, list[Term]] = {}
    stack = [*indices]
    for statement in (statement for block in blocks for statement in block):
        stack += statement.args
        if statement.variable:
            setters[statement.variable].append(statement)
    while stack:
        if (term := stack.pop()) not in inputs:
            inputs[term] = [*term.args, *(arg for each in setters[term] for arg in each.args)]
            stack += inputs[term]
    floats = [term for term in inputs if term.op == "cast" and term.type.plain is float]
    floats = [term for term in floats if term.args[0].type == Type(_I32)]
    divisions = [term for term in inputs if _divides(term)]
    if not (floats or divisions):
        return

    twins = _Twins(inputs, setters, written)
    changes = {term: (twins.of(term.args[0]),) for term in floats if term.args[0] in twins.needed}
    indexed = reached(indices, inputs)
    for term in divisions:
        if term.args[0] in twins.of_parameters and term not in indexed:
            changes[term] = (Term(term.op, _WIDE, term.site, tuple(map(twins.of, term.args))),)
    added = twins.statements()
    for term, args in changes.items():
        term.op, term.args = "cast", args
    for block in blocks:
        block[:] = [each for old in block for each in (added.get(old), old) if each]


class _Twins:
    """Each term once more as an i64. Those that are `needed` so hold a product that may wrap."""

    def __init__(
        self,
        terms: Collection[Term],
        setters: Mapping[Term, list[Statement]],
        written: Collection[Term],
    ) -> None:
        self._setters = setters
        self._made: dict[Term, Term] = {}
        self._variables: list[Term] = []
        users: defaultdict[Term, list[Term]] = defaultdict(list)
        computed: defaultdict[Term, list[Term]] = defaultdict(list)
        typed, products = [], []
        for term in terms:
            parts = self._parts(term)
            is_counter = any(each.op == "range" for each in setters[term])
            is_computed = term.type.known is _I32 and term not in written and not is_counter
            if parts is None and not term.type.plain:
                typed.append(term)
            if is_computed and term.op in ("mul", "shl"):
                products.append(term)
            for part in parts or ():
                users[part].append(term)
                computed[part] += [term] * is_computed
        self.needed = reached(products, computed) - reached(typed, users)
        given = reached([term for term in terms if term.op == "scalar"], users)
        self.of_parameters = self.needed & reached(given.intersection(products), computed)

    def _parts(self, term: Term) -> tuple[Term, ...] | None:
        """The integers that a term is made of, or None if it has a type of its own."""
        if term.op == "var":
            setters = self._setters[term]
            is_set = all(each.op in ("set", "range") for each in setters)
            return tuple([arg for each in setters for arg in each.args]) if is_set else None
        if term.op == "literal" or (term.op == "cast" and term.args[0].op in _SIZES):
            return ()
        if term.op == "cast":
            return term.args if term.args[0].type.plain is int else None
        return operands(term) if term.op in intervals.OPERATORS else None

    def of(self, term: Term) -> Term:
        """The term's value as an i64."""
        if term not in self._made:
            if term not in self.needed:
                twin = Term("cast", _WIDE, term.site, (term,))
            elif term.op == "cast":
                twin = self.of(term.args[0])
            else:
                parts = operands(term)
                args = tuple([self.of(arg) if arg in parts else arg for arg in term.args])
                twin = Term(term.op, _WIDE, term.site, args, term.name, mutable=term.mutable)
                self._variables += [term] * (term.op == "var")
            self._made[term] = twin
        return self._made[term]

    def statements(self) -> dict[Statement, Statement]:
        """For each statement that sets a variable with a twin, the one that must come before it."""
        added = {}
        while self._variables:
            variable = self._variables.pop()
            for old in self._setters[variable]:
                value = self.of(old.args[0])
                added[old] = Statement("set", old.site, (value,), variable=self.of(variable))
        return added


def _blocks(block: list[Statement]) -> Iterator[list[Statement]]:
    yield block
    for statement in block:
        for inner in statement.blocks:
            yield from _blocks(inner)


def _divides(term: Term) -> bool:
    """Whether it divides an i32, and needs more than the low bits of that."""
    if term.op not in ("floor_div", "floor_mod") or term.type != Type(_I32):
        return False
    return term.op == "floor_div" or (whole_constant(term.args[1]) or 0).bit_count() != 1
