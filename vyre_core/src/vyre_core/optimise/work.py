"""Bounds one lane's work, so that a launch of many rounds can be kept short."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from vyre_core.ir import limits
from vyre_core.ir.node import Node
from vyre_core.ir.program import Program

# A loop whose length is not a constant is taken to be as long as any counted loop can be.
_MOST_TURNS = 1 << 64


@lru_cache(1024)
def most_work(program: Program) -> int:
    """The most nodes that one lane can run."""
    return _work(program.body)


def _work(body: Sequence[Node]) -> int:
    return sum(
        limits.measure([replace(node, blocks=())]) + _turns(node) * sum(map(_work, node.blocks))
        for node in body
    )


def _turns(node: Node) -> int:
    if node.op == "loop" and all(bound.op == "literal" for bound in node.args):
        start, stop = (int(bound.value) for bound in node.args)
        return max(0, stop - start)
    return _MOST_TURNS if node.op in ("loop", "while") else 1
