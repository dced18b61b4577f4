"""Turns a statement's operands into a flat list of array operations."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from vyre_core import Expr
from vyre_core.plugin import walk
from vyre_reference.buffers import with_zeros_outside
from vyre_reference.lanes import Lanes
from vyre_reference.machine import Machine
from vyre_reference.operators import meaning, subgroups
from vyre_reference.values import Values, per_lane, subset

# Computes one expression. The last argument is the registers, which hold its operands.
Instruction: TypeAlias = Callable[[Machine, Lanes, dict[int, Values]], Values]


class Operands:
    """The expressions of one statement. A shared one is computed once, and nothing recurses.

    A register is used again after its value's last use, so `registers` is the most values that
    are alive at a time. `slots` says where the machine keeps each variable, and
    each parameter of a function under `("scalar", name)`. If it is `checked`, a load fails outside.
    """

    def __init__(
        self, roots: Sequence[Expr], site: int, slots: Mapping[object, int], checked: bool
    ) -> None:
        self._site = site
        self._code: list[tuple[int, Instruction]] = []
        self.registers = 0
        order = list(walk(roots))
        last_user = {arg: expr for expr in order for arg in expr.args if arg not in roots}
        register: dict[Expr, int] = {}
        free: list[int] = []
        for expr in order:
            free += {register[arg] for arg in expr.args if last_user.get(arg) is expr}
            if not free:
                free.append(self.registers)
                self.registers += 1
            register[expr] = free.pop()
            sources = [register[arg] for arg in expr.args]
            instruction = _operation(expr, sources, checked) if sources else _leaf(expr, slots)
            self._code.append((register[expr], instruction))
        self._results = [register[root] for root in roots]

    def evaluate(self, machine: Machine, lanes: Lanes) -> list[Values]:
        """Enter the statement, and compute each of its operands in these lanes."""
        machine.site = self._site
        registers: dict[int, Values] = {}
        for target, instruction in self._code:
            registers[target] = instruction(machine, lanes, registers)
        return [registers[result] for result in self._results]


def _leaf(expr: Expr, slots: Mapping[object, int]) -> Instruction:
    op, name = expr.op, expr.name
    match op:
        case "literal":
            constant = np.array([expr.value])
            return lambda machine, lanes, _: constant
        case "var" | "scalar" if (key := name if op == "var" else (op, name)) in slots:
            slot = slots[key]
            return lambda machine, lanes, _: machine.variables[slot].read(lanes)
        case "scalar":
            return lambda machine, lanes, _: machine.scalars[name]
        case "buffer_len":
            return lambda machine, lanes, _: np.array([machine.buffers[name].length], np.uint32)
        case "shape":
            axis = slice(expr.bits, expr.bits + 1)
            return lambda machine, lanes, _: np.array(machine.buffers[name].shape[axis], np.uint32)
        case "round_index":
            return lambda machine, lanes, _: np.array([machine.launch.round_index], np.uint32)
        case _:
            return lambda machine, lanes, _: machine.chunk.lane_value(op, lanes)


def _operation(expr: Expr, sources: Sequence[int], checked: bool) -> Instruction:
    first, last = sources[0], sources[-1]
    if expr.op == "load":
        return partial(_load, expr.name, sources, checked)
    if expr.op == "masked_load":
        return lambda machine, lanes, registers: masked_load(
            machine, expr.name, lanes, [registers[s] for s in sources]
        )[0]
    if expr.op in subgroups.MEANINGS:
        return _collective(expr.op, sources)
    compute = meaning(expr)
    if len(sources) == 1:
        return lambda machine, lanes, registers: compute(registers[first])
    if len(sources) == 2:
        return lambda machine, lanes, registers: compute(registers[first], registers[last])
    return lambda machine, lanes, registers: compute(*[registers[source] for source in sources])


def _load(
    buffer: str,
    sources: Sequence[int],
    checked: bool,
    machine: Machine,
    lanes: Lanes,
    registers: dict[int, Values],
) -> Values:
    index = machine.element(buffer, lanes, [registers[source] for source in sources], checked)
    return machine.load(buffer, lanes, index)


def masked_load(
    machine: Machine,
    buffer: str,
    lanes: Lanes,
    operands: Sequence[Values],
    width: int = 1,
    is_aligned: bool = False,
) -> list[Values]:
    """`width` elements, unchecked, in the lanes where the last operand holds, and 0 in the rest."""
    *indices, mask = operands
    loading = lanes.where(mask)
    if loading is None:
        return [np.zeros(1, machine.buffers[buffer].dtype.numpy)] * width
    inside = None if loading is lanes else mask
    given = indices if inside is None else [subset(index, inside) for index in indices]
    first = machine.unchecked(buffer, given, width, is_aligned)
    return [
        with_zeros_outside(machine.load(buffer, loading, first + k), inside) for k in range(width)
    ]


def _collective(op: str, sources: Sequence[int]) -> Instruction:
    compute = subgroups.MEANINGS[op]

    def run(machine: Machine, lanes: Lanes, registers: dict[int, Values]) -> Values:
        machine.require_whole_subgroups(op, lanes)
        size = machine.geometry.subgroup_size
        tables = [per_lane(registers[source], lanes.count).reshape(-1, size) for source in sources]
        return compute(*tables)

    return run
