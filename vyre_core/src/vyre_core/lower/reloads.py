"""On a CPU, keeps a loop scalar if it may load as a float what it has just had as a word.

A float is stored as a word. Vectorised, a store in a branch and a later load are masked accesses
of two types. LLVM 15, on which PoCL is built, passes the one's value to the other without
converting it, and then ends the process. With `bitcast`, two loads of integers can do the same.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from vyre_core.ir.expr import LOADS, walk
from vyre_core.ir.node import LOOPS, SCALAR, Node, statements
from vyre_core.ir.program import Program, changed, per_program
from vyre_core.ir.rewrite import rewrite
from vyre_core.ir.terms import TRUE
from vyre_core.plan.device import DeviceInfo
from vyre_core.plan.plan import Dispatch


def keep_reloads_scalar(step: Dispatch, device: DeviceInfo) -> Dispatch:
    """The launch with such loops marked. Its bounds checks must have been written out."""
    return replace(step, program=_marked(step.program))


@per_program
def _marked(program: Program) -> Program:
    floats = {buffer.name for buffer in program.buffers if buffer.dtype.is_float}
    words = {*program.buffers_by_name} - floats if "bitcast" in program.ops else set()

    def on_node(node: Node) -> list[Node]:
        if node.op != "loop" or any(inner.op in LOOPS for inner in statements(node.blocks[0])):
            return [node]
        return [replace(node, mode=SCALAR) if _reloads(node.blocks[0], floats, words) else node]

    return (
        changed(program, body=rewrite(program.body, None, on_node)) if floats or words else program
    )


def _reloads(body: Sequence[Node], floats: set[str], words: set[str]) -> bool:
    """Whether a load follows a masked store to its buffer or, among `words`, a masked load."""
    masked, may_skip = set[str](), False
    for outer in body:
        for node in statements([outer]):
            may_skip |= node.op == "continue"
            is_in_branch = may_skip or node is not outer
            for load in (expr for expr in walk(node.args) if expr.op in LOADS):
                if load.name in masked:
                    return True
                if load.name in words and (is_in_branch or load.args[-1] is not TRUE):
                    masked.add(load.name)
            if node.op == "store" and is_in_branch and node.name in floats | words:
                masked.add(node.name)
    return False
