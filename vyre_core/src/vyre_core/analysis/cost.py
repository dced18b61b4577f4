"""What a lane costs, in the nodes that it runs."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from vyre_core.ir.expr import walk
from vyre_core.ir.node import LOOPS, Node
from vyre_core.ir.operators import ATOMICS
from vyre_core.ir.program import Program, per_program
from vyre_core.ir.terms import constant

# A loop of unknown length is taken to have the first many iterations, and can have the second.
_TYPICAL_ITERATIONS = 64
MOST_ITERATIONS = 1 << 64

# The length of a loop: a number, the name of the scalar that gives it, or None if it is unknown.
_Length = int | str | None


class LaneCost(NamedTuple):
    """The `most` nodes that a lane can run, how many it runs in a `typical` case, and how many
    of those are `atomics`."""

    most: int
    typical: int
    atomics: int


def lane_cost(program: Program, scalars: Mapping[str, int]) -> LaneCost:
    """A lane's cost, given the values of those scalars that are known."""
    most = typical = atomics = 0
    for (loops, is_atomic), nodes in _by_loops(program).items():
        lengths = [scalars.get(length) if isinstance(length, str) else length for length in loops]
        known = nodes * math.prod(length for length in lengths if length is not None)
        unknown = lengths.count(None)
        most += known * MOST_ITERATIONS**unknown
        typical += (usual := known * (_TYPICAL_ITERATIONS if unknown else 1))
        atomics += usual * is_atomic
    return LaneCost(most, typical, atomics)


def most_nodes(body: Sequence[Node]) -> int:
    """The most nodes that a lane can run in some statements, with a call counted as one."""
    return sum(
        nodes * math.prod(n if isinstance(n, int) else MOST_ITERATIONS for n in loops)
        for (loops, _), nodes in _counted(body, {}).items()
    )


@per_program
def _by_loops(program: Program) -> Counter[tuple[tuple[_Length, ...], bool]]:
    return _counted(program.body, {function.name: function.size for function in program.functions})


def _counted(
    body: Sequence[Node], functions: Mapping[str, int]
) -> Counter[tuple[tuple[_Length, ...], bool]]:
    """The nodes, by the lengths of the loops around them and by whether they are atomics."""
    counts: Counter[tuple[tuple[_Length, ...], bool]] = Counter()

    def count(nodes: Sequence[Node], loops: tuple[_Length, ...]) -> None:
        for node in nodes:
            counts[loops, node.op in ATOMICS or node.op == "sum"] += 1
            counts[loops, False] += sum(1 for _ in walk(node.args))
            counts[loops, False] += functions.get(node.name, 0) if node.op == "call" else 0
            for nested in node.blocks:
                count(nested, (*loops, _length(node)) if node.op in LOOPS else loops)

    count(body, ())
    return counts


def _length(loop: Node) -> _Length:
    if loop.op == "while" or (start := constant(loop.args[0])) is None:
        return None
    if (stop := constant(loop.args[1])) is not None:
        return max(0, stop - start)
    return loop.args[1].name if loop.args[1].op == "scalar" and start >= 0 else None
