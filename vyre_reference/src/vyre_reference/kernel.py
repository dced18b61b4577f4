"""Compiles a program into statements, and runs them over chunks that fit a memory budget."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from vyre_core import Node, Program
from vyre_core.plugin import OPERATORS, declared_names, walk
from vyre_reference import statements
from vyre_reference.checker import nans
from vyre_reference.expressions import Operands
from vyre_reference.grid import MAX_CHUNK_LANES, chunks
from vyre_reference.loops import Loop
from vyre_reference.machine import Machine
from vyre_reference.statements import Block, Statement

_CHUNK_BYTES = 96 << 20

# The most that one lane needs for each of these.
_REGISTER_BYTES = 8
_VARIABLE_BYTES = 24  # Packed values, spread values, and the positions of their lanes.
_NESTING_BYTES = 96  # A loop's bounds and its sets of lanes.
_OPERATOR_BYTES = 256  # The temporaries within one fma or atomic, and the lane values.

_BARRIERS = ("barrier", "grid_barrier", "next_round")
_COLLECTIVES = frozenset(name for name, row in OPERATORS.items() if row.collective)


class Kernel:
    """A program that is ready to run. It holds no source locations, since those may differ."""

    def __init__(self, program: Program, watches_nans: bool) -> None:
        compiler, self._watches_nans = _Compiler(program, watches_nans), watches_nans
        self._body = compiler.block(program.body, nesting=0)
        local_bytes = sum(
            (buffer.count or 0) * buffer.dtype.itemsize
            for buffer in program.buffers
            if buffer.kind == "local"
        )
        lanes = math.prod(program.workgroup)
        workgroup_bytes = program.workgroup_bytes + lanes * (local_bytes + compiler.lane_bytes)
        fitting = min(_CHUNK_BYTES // workgroup_bytes, MAX_CHUNK_LANES // lanes)
        self._chunk_workgroups = max(fitting, 1)

    def run(self, machine: Machine) -> None:
        """Run every lane of the machine's launch."""
        for chunk in chunks(machine.geometry, self._chunk_workgroups):
            machine.begin(chunk)
            self._body.run(machine, chunk.running)
        for each in machine.sums.values():
            each.finish()
            if each.has_made_nan and self._watches_nans:
                nans.report_sum(machine, each.site)


class _Compiler:
    """Numbers statements and variables, and notes how much a lane keeps alive at most."""

    def __init__(self, program: Program, watches_nans: bool) -> None:
        self._watches_nans = watches_nans
        self._functions = {function.name: function for function in program.functions}
        self._in_function = False
        self._slots: dict[object, int] = {}
        self._sites = 0
        self._collectives = 0
        self._most_slots = 0
        self._most_registers = 0
        self._most_nesting = 0

    @property
    def lane_bytes(self) -> int:
        return (
            self._most_registers * _REGISTER_BYTES
            + self._most_slots * _VARIABLE_BYTES
            + self._most_nesting * _NESTING_BYTES
            + _OPERATOR_BYTES
        )

    def block(self, nodes: Sequence[Node], nesting: int) -> Block:
        self._most_nesting = max(self._most_nesting, nesting)
        outer = len(self._slots)
        body = [self._statement(node, nesting) for node in nodes]
        while len(self._slots) > outer:
            self._slots.popitem()
        return Block(body)

    def _declare(self, name: object) -> int:
        self._slots[name] = len(self._slots)
        self._most_slots = max(self._most_slots, len(self._slots))
        return self._slots[name]

    def _statement(self, node: Node, nesting: int) -> Statement:
        # A function's statements have the site of its call.
        self._sites += not self._in_function
        site, collectives_before = self._sites - 1, self._collectives
        if node.op in _BARRIERS or any(expr.op in _COLLECTIVES for expr in walk(node.args)):
            self._collectives += 1
        kind = nans.WatchedOperands if self._watches_nans and not self._in_function else Operands
        operands = kind(node.args, site, self._slots, node.checked)
        self._most_registers = max(self._most_registers, operands.registers)
        if node.op == "if":
            then, otherwise = [self.block(arm, nesting + 1) for arm in node.blocks]
            return partial(statements.branch, operands, then, otherwise)
        if node.op == "call":
            return self._call(node, operands, nesting)
        if not node.blocks:
            return self._simple(node, site, operands)
        counter = self._declare(node.name) if node.op == "loop" else None
        body = self.block(node.blocks[0], nesting + 1)
        loop = Loop(operands, body, is_collective=self._collectives > collectives_before)
        if counter is None:
            return loop.run_while
        del self._slots[node.name]
        return partial(loop.run_counted, counter)

    def _call(self, node: Node, operands: Operands, nesting: int) -> Statement:
        function, result = self._functions[node.name], self._declare(node.result)
        # The function's variables take the slots after the caller's, whose names it cannot see.
        outer, self._slots = self._slots, {slot: slot for slot in self._slots.values()}
        parameters = [self._declare(("scalar", scalar.name)) for scalar in function.scalars]
        self._in_function = True
        body = Block([self._statement(inner, nesting) for inner in function.body])
        value = self._slots[function.body[-1].name]
        self._slots, self._in_function = outer, False
        compiled = statements.Function(parameters, body, value)
        if isinstance(operands, nans.WatchedOperands):
            return partial(nans.call, operands, node.name, compiled, result)
        return partial(statements.call, operands, compiled, result)

    def _simple(self, node: Node, site: int, operands: Operands) -> Statement:
        match node.op:
            case "let" if isinstance(operands, nans.WatchedOperands):
                return partial(nans.let, operands, self._declare(node.name))
            case "assign" if isinstance(operands, nans.WatchedOperands):
                return partial(nans.assign, operands, self._slots[node.name])
            case "let":
                return partial(statements.let, operands, self._declare(node.name))
            case "assign":
                return partial(statements.assign, operands, self._slots[node.name])
            case "store" | "vector_store":
                return partial(statements.store, operands, node)
            case "barrier" | "grid_barrier":
                return partial(statements.barrier, site, node.op != "barrier")
            case "fail" | "fail_index":
                return partial(statements.fail, operands)
            case "sum" | "total":
                return partial(statements.add, operands, node)
            case "total_min" | "total_max":
                node = replace(node, op=node.op.replace("total", "atomic"))
            case "break":
                return statements.break_
            case "continue":
                return statements.continue_
            case "return":
                return statements.return_
        slots = [*map(self._declare, declared_names(node))]
        if node.op == "next_round":
            return partial(statements.next_round, operands, node.name, slots)
        if isinstance(operands, nans.WatchedOperands) and _adds_floats(node):
            return partial(nans.atomic_add, operands, node, slots)
        run = statements.vector_load if node.op == "vector_load" else statements.atomic
        return partial(run, operands, node, slots)


def _adds_floats(node: Node) -> bool:
    return node.op == "atomic_add" and node.args[-1].dtype.is_float
