"""The statements, other than loops. Each runs for a set of lanes and returns those that go on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from vyre_reference.expressions import Operands
from vyre_reference.lanes import Lanes
from vyre_reference.machine import Machine
from vyre_reference.variables import Variable

Statement: TypeAlias = Callable[[Machine, Lanes], Lanes | None]


@dataclass(frozen=True, slots=True)
class Block:
    """Statements in order."""

    body: Sequence[Statement]

    def run(self, machine: Machine, lanes: Lanes | None) -> Lanes | None:
        """The lanes that reach the end."""
        for statement in self.body:
            if lanes is None:
                break
            lanes = statement(machine, lanes)
        return lanes


def let(operands: Operands, slot: int, machine: Machine, lanes: Lanes) -> Lanes:
    """Declare a variable."""
    (values,) = operands.evaluate(machine, lanes)
    machine.variables[slot] = Variable(lanes, values)
    return lanes


def assign(operands: Operands, slot: int, machine: Machine, lanes: Lanes) -> Lanes:
    """Change a variable."""
    (values,) = operands.evaluate(machine, lanes)
    machine.variables[slot].write(lanes, values)
    return lanes


def store(operands: Operands, buffer: str, machine: Machine, lanes: Lanes) -> Lanes:
    """Write to a buffer."""
    index, values = operands.evaluate(machine, lanes)
    machine.store(buffer, lanes, index, values)
    return lanes


def atomic(
    operands: Operands, op: str, buffer: str, slot: int | None, machine: Machine, lanes: Lanes
) -> Lanes:
    """Apply an atomic, and declare the old value in `slot` if there is one."""
    index, *values = operands.evaluate(machine, lanes)
    old = machine.atomic(op, buffer, lanes, index, values, wants_old=slot is not None)
    if slot is not None and old is not None:
        machine.variables[slot] = Variable(lanes, old)
    return lanes


def barrier(site: int, machine: Machine, lanes: Lanes) -> Lanes:
    """Meet the rest of the workgroup."""
    machine.site = site
    machine.barrier(lanes)
    return lanes


def branch(
    operands: Operands, then: Block, otherwise: Block, machine: Machine, lanes: Lanes
) -> Lanes | None:
    """Run each arm in its own lanes, and rejoin those that come out."""
    (condition,) = operands.evaluate(machine, lanes)
    taken = lanes.where(condition)
    if taken is None:
        return otherwise.run(machine, lanes)
    after_then = then.run(machine, taken)
    if taken is lanes:
        return after_then
    if after_then is taken and not otherwise.body:
        return lanes
    return lanes.rejoined([after_then, otherwise.run(machine, lanes.where(~condition))])


def break_(machine: Machine, lanes: Lanes) -> None:
    """Set the lanes aside until the innermost loop ends."""
    machine.broken.append(lanes)


def continue_(machine: Machine, lanes: Lanes) -> None:
    """Set the lanes aside until the innermost loop's next turn."""
    machine.continued.append(lanes)


def return_(machine: Machine, lanes: Lanes) -> None:
    """End the lanes: no set that runs later holds them."""
