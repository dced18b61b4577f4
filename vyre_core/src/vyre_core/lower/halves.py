"""Writes the atomics on accumulators with 32 bits, for a device that has no wider ones.

A word is not changed in one go, but it is whole by the end of the launch, in any order.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import count

from vyre_core.analysis.normal_form import unused_name
from vyre_core.ir.node import Node
from vyre_core.ir.program import Program, changed, per_program
from vyre_core.ir.rewrite import rewrite
from vyre_core.ir.terms import U32, apply, cast, variable
from vyre_core.ir.types import DataType


@per_program
def in_halves(program: Program) -> Program:
    """The program with its last buffer, whose u64s it adds to, ors and loads, as one of u32s."""
    *others, words = program.buffers
    names = (f"{unused_name(program, 'half')}{place}" for place in count())

    def on_node(node: Node) -> list[Node]:
        if node.name != words.name or not node.op.startswith("atomic_"):
            return [node]
        op, at = node.op.removeprefix("atomic_"), apply("mul", node.args[0], 2)
        above, old = apply("add", at, 1), variable(next(names))
        if node.result:
            top = variable(next(names))
            low, high = (cast(half, DataType.U64) for half in (old, top))
            return [
                Node.atomic(op, words.name, at, result=old.name),
                Node.atomic(op, words.name, above, result=top.name),
                Node.let(node.result, apply("bitor", low, apply("shl", high, 32))),
            ]
        low, high = cast(node.args[1], U32), cast(apply("shr", node.args[1], 32), U32)
        if op == "add":
            high = apply("add", high, cast(apply("lt", apply("add", old, low), low), U32))
        return [
            Node.atomic(op, words.name, at, low, result=old.name),
            Node.atomic(op, words.name, above, high),
        ]

    buffers = (*others, replace(words, dtype=U32))
    return changed(program, body=rewrite(program.body, None, on_node), buffers=buffers)
