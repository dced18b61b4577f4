"""Finds the operation that made a NaN.

The front end computes both sides of a choice where that is harmless, helpers' variables included.
So a NaN is not reported where it is made. Its `Cause` goes with each value that depends on it, but
for the side that a choice drops, and is reported when a statement uses such a value.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NoReturn, TypeAlias

import numpy as np

from vyre_core import CheckFailed, Expr, Node
from vyre_core.plugin import walk
from vyre_reference import statements
from vyre_reference.expressions import Operands
from vyre_reference.lanes import Lanes
from vyre_reference.machine import Machine
from vyre_reference.operators import subgroups
from vyre_reference.sources import quoted
from vyre_reference.values import Values
from vyre_reference.variables import Variable

# A `Cause` or None for each lane, or just None if no lane has one.
Causes: TypeAlias = Values | None

_NO_CAUSE = np.array([None])
_SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/"}


@dataclass(frozen=True)
class Cause:
    """An operation that gave NaN in some of `lanes`, though none of its operands was NaN."""

    site: int
    op: str
    operands: Sequence[Values]
    lanes: Lanes


class WatchedOperands(Operands):
    """Operands that raise `CheckFailed` if they depend on a NaN that the launch has made."""

    def __init__(
        self, roots: Sequence[Expr], site: int, slots: Mapping[object, int], checked: bool
    ) -> None:
        super().__init__(roots, site, slots, checked)
        self._roots, self._order, self._is_checked = roots, list(walk(roots)), checked
        self._variables = {expr: slots[expr.name] for expr in self._order if expr.op == "var"}
        self.registers = 2 * len(self._order)

    def evaluate(self, machine: Machine, lanes: Lanes) -> list[Values]:
        """The values, for a statement that uses them."""
        values, causes = self.traced(machine, lanes)
        _refuse(machine, lanes, causes)
        return values

    def traced(self, machine: Machine, lanes: Lanes) -> tuple[list[Values], Causes]:
        """The values, and the causes that they depend on."""
        machine.site = self._site
        registers: dict[int, Values] = {}
        values: dict[Expr, Values] = {}
        causes: dict[Expr, Causes] = {}
        for expr, (target, instruction) in zip(self._order, self._code, strict=True):
            operands = [values[arg] for arg in expr.args]
            found = _inherited(expr.op, operands, [causes[arg] for arg in expr.args])
            if expr.op in subgroups.MEANINGS or (expr.op == "load" and self._is_checked):
                _refuse(machine, lanes, found)
            values[expr] = registers[target] = instruction(machine, lanes, registers)
            if expr.op == "var":
                kept = _causes_of(machine, self._variables[expr])
                found = kept.read(lanes) if kept else None
            elif operands and expr.op not in ("load", "bitcast", *subgroups.MEANINGS):
                cause = Cause(self._site, expr.op, operands, lanes)
                found = _either(found, _made(cause, values[expr]))
            causes[expr] = found
        every = reduce(_either, [causes[root] for root in self._roots], None)
        return [values[root] for root in self._roots], every


def let(operands: WatchedOperands, slot: int, machine: Machine, lanes: Lanes) -> Lanes:
    """Declare a variable, with the causes of its value."""
    (values,), causes = operands.traced(machine, lanes)
    machine.variables[slot] = Variable(lanes, values)
    _keep(machine, slot, lanes, causes)
    return lanes


def assign(operands: WatchedOperands, slot: int, machine: Machine, lanes: Lanes) -> Lanes:
    """Change a variable, and the causes of its value."""
    (values,), causes = operands.traced(machine, lanes)
    machine.variables[slot].write(lanes, values)
    _keep(machine, slot, lanes, causes)
    return lanes


def call(
    operands: WatchedOperands,
    name: str,
    function: statements.Function,
    slot: int,
    machine: Machine,
    lanes: Lanes,
) -> Lanes:
    """Call a function, which counts as one operation."""
    arguments, causes = operands.traced(machine, lanes)
    cause, result = Cause(machine.site, name, arguments, lanes), function(machine, lanes, arguments)
    machine.variables[slot] = Variable(lanes, result)
    _keep(machine, slot, lanes, _either(causes, _made(cause, result)))
    return lanes


def atomic_add(
    operands: WatchedOperands, node: Node, slots: Sequence[int], machine: Machine, lanes: Lanes
) -> Lanes:
    """Add floats atomically. The sum goes straight to memory, so a NaN is reported at once."""
    values = operands.evaluate(machine, lanes)
    index = statements.element(node, machine, lanes, values)
    old = machine.atomic(node.op, node.name, lanes, index, values, wants_old=True)
    assert old is not None
    cause = Cause(machine.site, node.op, [old, *values], lanes)
    _refuse(machine, lanes, _made(cause, old + values[0]))
    machine.variables.update((slot, Variable(lanes, old)) for slot in slots)
    return lanes


def report_sum(machine: Machine, site: int) -> NoReturn:
    """Raise for a sum whose terms have met as a NaN. No one lane has made that."""
    launch = machine.launch
    raise CheckFailed(
        f"inf + -inf gives NaN.\nIn a sum of {launch.label}, round {launch.round_index}, at "
        f"{quoted(launch, site)}",
        "keep infinite terms from the sum, or mend the step that made them.",
    )


def _made(cause: Cause, result: Values) -> Causes:
    if result.dtype.kind != "f" or not (is_new := np.isnan(result)).any():
        return None
    for operand in cause.operands:
        is_new = is_new & ~np.isnan(operand)
    return np.where(is_new, np.array([cause]), _NO_CAUSE) if is_new.any() else None


def _inherited(op: str, operands: Sequence[Values], causes: list[Causes]) -> Causes:
    if op == "select":
        causes[1:] = _only(operands[0], causes[1]), _only(~operands[0], causes[2])
    elif op in ("and_", "or_"):
        causes[1] = _only(operands[0] == (op == "and_"), causes[1])
    return reduce(_either, causes, None)


def _only(where: Values, causes: Causes) -> Causes:
    return None if causes is None else np.where(where, causes, _NO_CAUSE)


def _either(first: Causes, second: Causes) -> Causes:
    if first is None or second is None:
        return second if first is None else first
    return np.where(first.astype(bool), first, second)


def _causes_of(machine: Machine, slot: int) -> Variable | None:
    """A slot is used again, so causes are kept with the variable that they belong to."""
    owner, causes = machine.causes.get(slot, (None, None))
    return causes if owner is machine.variables[slot] else None


def _keep(machine: Machine, slot: int, lanes: Lanes, causes: Causes) -> None:
    kept = _causes_of(machine, slot)
    if kept is None and causes is not None and causes.astype(bool).any():
        kept = Variable(machine.chunk.running, _NO_CAUSE)
        machine.causes[slot] = machine.variables[slot], kept
    if kept:
        kept.write(lanes, _NO_CAUSE if causes is None else causes)


def _refuse(machine: Machine, lanes: Lanes, causes: Causes) -> None:
    if causes is not None and (places := np.flatnonzero(causes.astype(bool))).size:
        _report(machine, causes[places[0]], lanes.positions[places[0]])


def _report(machine: Machine, cause: Cause, position: int) -> NoReturn:
    place = int(np.searchsorted(cause.lanes.positions, position))
    shown = [str(operand[place % operand.size]) for operand in cause.operands]
    sign = _SIGNS.get(cause.op)
    operation = f" {sign} ".join(shown) if sign else f"{cause.op}({', '.join(shown)})"
    raise CheckFailed(
        f"{operation} gives NaN.\nIn {machine.lane(cause.lanes, place)}, at "
        f"{quoted(machine.launch, cause.site)}",
        "keep those operands from the operation, as in `vy.sqrt(x) if x >= 0 else 0.0`, or "
        "mend the step that made them.",
    )
