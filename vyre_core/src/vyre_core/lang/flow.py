"""Where each plain number of a kernel comes from, and where it goes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from vyre_core.ir.operators import ALL_OPERATORS
from vyre_core.ir.types import DataType
from vyre_core.lang.values import Statement, Term

CONVERSIONS = ("meet", "fit", "cast")
COUNTED = frozenset(name for name, row in ALL_OPERATORS.items() if "integer" in row.operands)
"""The operators whose second operand is a count, of any integer type."""

_SETTERS = ("set", "range", "call")

Step = Term | Statement


def operands(step: Step) -> tuple[Term, ...]:
    """The arguments that must have one type: the result's, or the variable's, if that is plain."""
    if step.op in CONVERSIONS or not (step.op in ALL_OPERATORS or step.op in (*_SETTERS, "pick")):
        return ()
    if step.op in ("select", "pick"):
        return step.args[1:]
    return step.args[:1] if step.op in COUNTED else step.args


def produced(step: Step) -> Term:
    """The term whose value a step gives."""
    term = step if isinstance(step, Term) else step.variable
    assert term is not None
    return term


class Flow:
    """The `steps` that make or use a plain number, in order.

    Plain numbers are also used as `indices`, and `shown` in messages. The rest is worked out on
    first use, which must follow the last `note`.
    """

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.indices: list[Term] = []
        self.shown: list[Term] = []

    def note(self, step: Step) -> None:
        """Add a term, or a statement that sets a variable, if it has to do with plain numbers."""
        if isinstance(step, Term):
            is_plain = step.type.plain is not None
        else:
            if step.op in ("print", "fail"):
                self.shown += [arg for arg in step.args if arg.type.plain]
            if step.op not in _SETTERS:
                return
            is_plain = step.variable is not None and step.variable.type.plain is not None
        if is_plain or any(arg.type.plain or arg.op == "meet" for arg in step.args):
            self.steps.append(step)

    @cached_property
    def sources(self) -> dict[Term, list[Term]]:
        """Each plain term, and each test of some, with the plain terms that it is made from."""
        sources: dict[Term, list[Term]] = {}
        for step in self.steps:
            sources.update({arg: [] for arg in step.args if arg.type.plain and arg not in sources})
            plain = [operand for operand in operands(step) if operand.type.plain]
            if plain or produced(step).type.plain:
                sources.setdefault(produced(step), []).extend(plain)
        return sources | {term: [] for term in self.indices + self.shown if term not in sources}

    @cached_property
    def readers(self) -> dict[Term, list[Term]]:
        """The reverse of `sources`."""
        readers: dict[Term, list[Term]] = {term: [] for term in self.sources}
        for term, sources in self.sources.items():
            for source in sources:
                readers[source].append(term)
        return readers

    @cached_property
    def groups(self) -> dict[Term, Term]:
        """For each term, one that stands for all those that it is connected with."""
        links = {term: sources + self.readers[term] for term, sources in self.sources.items()}
        groups: dict[Term, Term] = {}
        for term in links:
            if term not in groups:
                groups |= dict.fromkeys(reached([term], links), term)
        return groups

    def conversions(self) -> Iterator[Term]:
        """The terms that give a plain number another type."""
        for step in self.steps:
            if isinstance(step, Term) and step.op in CONVERSIONS and step.args[0].type.plain:
                yield step

    def upstream(
        self, meetings: Iterable[tuple[Term, DataType]]
    ) -> defaultdict[Term, set[DataType]]:
        """For each term, the types that it meets, and those that all that is made from it meets."""
        by_type = defaultdict(list)
        for term, dtype in meetings:
            by_type[dtype].append(term)
        found = defaultdict(set)
        for dtype, terms in by_type.items():
            for term in reached(terms, self.sources):
                found[term].add(dtype)
        return found


def reached(starts: Iterable[Term], links: Mapping[Term, list[Term]]) -> set[Term]:
    """The terms, and all that the links lead to from them."""
    seen = set(starts)
    stack = list(seen)
    while stack:
        for term in links[stack.pop()]:
            if term not in seen:
                seen.add(term)
                stack.append(term)
    return seen
