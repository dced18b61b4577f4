"""The statements, other than loops. Each runs for a set of lanes and returns those that go on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from vyre_core import Node
from vyre_reference.expressions import Operands, masked_load
from vyre_reference.lanes import Lanes
from vyre_reference.machine import Machine
from vyre_reference.sources import statement_at
from vyre_reference.values import Values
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


def element(node: Node, machine: Machine, lanes: Lanes, operands: list[Values]) -> Values:
    """The flat index of a store or an atomic. Its other operands are left in the list."""
    given = [operands.pop(0) for _ in machine.buffers[node.name].shape]
    if node.mode or node.width:
        return machine.unchecked(node.name, given, node.width or 1, node.mode == "aligned")
    return machine.element(node.name, lanes, given, node.checked)


def store(operands: Operands, node: Node, machine: Machine, lanes: Lanes) -> Lanes:
    """Write to a buffer: one element, or a vector of them."""
    values = operands.evaluate(machine, lanes)
    index = element(node, machine, lanes, values)
    for place, value in enumerate(values):
        machine.store(node.name, lanes, index + place if place else index, value)
    return lanes


def add(operands: Operands, node: Node, machine: Machine, lanes: Lanes) -> Lanes:
    """Add a term to a sum."""
    values = operands.evaluate(machine, lanes)
    machine.add(node.op, node.name, lanes, element(node, machine, lanes, values), values[-1])
    return lanes


def vector_load(
    operands: Operands, node: Node, slots: Sequence[int], machine: Machine, lanes: Lanes
) -> Lanes:
    """Declare a variable for each of some neighbouring elements."""
    given = operands.evaluate(machine, lanes)
    loaded = masked_load(machine, node.name, lanes, given, node.width, node.mode == "aligned")
    machine.variables.update(zip(slots, (Variable(lanes, each) for each in loaded), strict=True))
    return lanes


def atomic(
    operands: Operands, node: Node, slots: Sequence[int], machine: Machine, lanes: Lanes
) -> Lanes:
    """Apply an atomic, and declare the old value if it has a slot."""
    values = operands.evaluate(machine, lanes)
    index = element(node, machine, lanes, values)
    old = machine.atomic(node.op, node.name, lanes, index, values, wants_old=bool(slots))
    if old is not None:
        machine.variables[slots[0]] = Variable(lanes, old)
    return lanes


@dataclass(frozen=True, slots=True)
class Function:
    """A function's body, which takes the slots `parameters` and leaves its result in `value`."""

    parameters: Sequence[int]
    body: Block
    value: int

    def __call__(self, machine: Machine, lanes: Lanes, arguments: Sequence[Values]) -> Values:
        for slot, values in zip(self.parameters, arguments, strict=True):
            machine.variables[slot] = Variable(lanes, values)
        self.body.run(machine, lanes)
        return machine.variables[self.value].read(lanes)


def call(
    operands: Operands, function: Function, slot: int, machine: Machine, lanes: Lanes
) -> Lanes:
    """Declare a variable for a function's result."""
    result = function(machine, lanes, operands.evaluate(machine, lanes))
    machine.variables[slot] = Variable(lanes, result)
    return lanes


def next_round(
    operands: Operands, flag: str, slots: Sequence[int], machine: Machine, lanes: Lanes
) -> Lanes:
    """Meet the whole launch. A flag that is set lets another round follow, and is cleared."""
    (again,) = operands.evaluate(machine, lanes)
    machine.grid_barrier(lanes)
    if flag and again.all():
        word = machine.buffers[flag].elements
        again, word[0] = word[:1] != 0, 0
    machine.variables[slots[0]] = Variable(lanes, again)
    return lanes


def fail(operands: Operands, machine: Machine, lanes: Lanes) -> None:
    """End the launch with the first lane's failure."""
    values = operands.evaluate(machine, lanes)
    machine.fail(statement_at(machine.launch, machine.site), lanes, 0, values)


def barrier(site: int, is_grid: bool, machine: Machine, lanes: Lanes) -> Lanes:
    """Meet the rest of the workgroup, or of the launch."""
    machine.site = site
    (machine.grid_barrier if is_grid else machine.barrier)(lanes)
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
    """Set the lanes aside until the innermost loop's next iteration."""
    machine.continued.append(lanes)


def return_(machine: Machine, lanes: Lanes) -> None:
    """End the lanes: no set that runs later holds them."""
