"""Works out, through all of a kernel's loops, what values each plain integer can have."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from vyre_core.lang import intervals
from vyre_core.lang.flow import COUNTED, Flow, Step, operands, produced
from vyre_core.lang.intervals import ANY, Interval, spanning, union
from vyre_core.lang.values import Statement, Term

_ROUNDS_BEFORE_WIDENING = 3


class Bounds:
    """An interval for each plain integer. Those in `given` are taken on trust.

    Conditions are not looked at, so an interval may have values that no lane sees.
    """

    def __init__(self, flow: Flow, given: Mapping[Term, Interval]) -> None:
        self._found = dict(given)
        self._steps = [
            step
            for step in flow.steps
            if produced(step).type.plain is int
            and produced(step) not in given
            and step.op not in ("var", "literal")
        ]
        rounds = 0
        while self._grow(widens=rounds >= _ROUNDS_BEFORE_WIDENING):
            rounds += 1
        if rounds >= _ROUNDS_BEFORE_WIDENING:
            self._tighten(flow)

    def __getitem__(self, term: Term) -> Interval:
        if term.op == "literal":
            return spanning(int(term.number))
        return self._found.get(term, ANY)

    def _grow(self, widens: bool) -> bool:
        """Go through the steps once. Gives whether a variable gained a value."""
        has_grown = False
        for step in self._steps:
            term, new = produced(step), self._given_by(step)
            if isinstance(step, Statement) and (old := self._found.get(term)):
                new = union(old, new)
                new = intervals.widened(old, new) if widens else new
                has_grown |= new != old
            self._found[term] = new
        return has_grown

    def _tighten(self, flow: Flow) -> None:
        """Take back what widening guessed too high, as for `k = (k + 1) % 8`."""
        for step in self._steps:
            term = produced(step)
            if step.op != "set":
                self._found[term] = self._given_by(step)
            elif step.args[0] is flow.sources[term][0]:
                self._found[term] = union(*(self[source] for source in flow.sources[term]))

    def _given_by(self, step: Step) -> Interval:
        values = [self[operand] for operand in operands(step)]
        if step.op == "set":
            return values[0]
        if step.op == "range":
            return _counted(*values)
        if step.op in COUNTED:
            count = step.args[1]
            is_known = count.type.plain or count.op == "literal"
            values.append(self[count] if is_known else ANY)
        return intervals.OPERATORS[step.op](*values)


def repeated_products(flow: Flow) -> Iterator[tuple[Statement, Term, int]]:
    """Each `variable *= factor` in a loop of a known length, with that factor and that length."""
    for loop in (step for step in flow.steps if isinstance(step, Statement)):
        if loop.op != "range" or any(bound.op != "literal" for bound in loop.args):
            continue
        start, stop, step = (bound.number for bound in loop.args)
        for statement in loop.blocks[0]:
            if statement.op == "set" and statement.args[0].op == "mul":
                factors = [arg for arg in statement.args[0].args if arg is not statement.variable]
                if len(factors) == 1 and factors[0].type.plain is int:
                    yield statement, factors[0], max(0, -((start - stop) // step))


def _counted(start: Interval, stop: Interval, step: Interval) -> Interval:
    low = start.low if step.low >= 0 else min(start.low, stop.low + 1)
    return Interval(low, start.high if step.high <= 0 else max(start.high, stop.high - 1))
