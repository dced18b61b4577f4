"""Finds the programs in which each lane keeps to its own element of whatever is written."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

from vyre_core.ir.expr import Expr, walk
from vyre_core.ir.node import Node, statements
from vyre_core.ir.operators import ATOMICS
from vyre_core.ir.program import Program


@dataclass(frozen=True)
class LaneWise:
    """How a lane-wise program uses its bound buffers.

    Each of `own_indices` equals `gid_x` in the lanes below `reach`. `loaded` and `stored` name
    the buffers that are accessed there, and `gathered` the read-only ones accessed elsewhere.
    """

    own_indices: frozenset[Expr]
    loaded: frozenset[str]
    stored: frozenset[str]
    gathered: frozenset[str]
    reach: int


def lanewise(program: Program) -> LaneWise | None:
    """The program's accesses, if every access to a written buffer is at the lane's own index."""
    if program.runs_whole_workgroups or program.workgroup_bytes or program.ops & ATOMICS.keys():
        return None
    own = _own_indices(program)
    bound = {buffer.name for buffer in program.bound_buffers}
    found: dict[tuple[str, bool], set[str]] = defaultdict(set)
    for node in statements(program.body):
        items: list[Node | Expr] = [node, *walk(node.args)]
        for item in items:
            if item.op in ("load", "store") and item.name in bound:
                found[item.op, item.args[0] in own].add(item.name)
    if found["store", False] or found["load", False] & program.written:
        return None
    return LaneWise(
        frozenset(own),
        frozenset(found["load", True]),
        frozenset(found["store", True]),
        frozenset(found["load", False]),
        min([1 << 32, *(index.dtype.bounds[1] + 1 for index in own)]),
    )


@lru_cache(1024)
def is_lanewise(program: Program) -> bool:
    """Whether `lanewise` finds anything. Its result holds one program's own expressions."""
    return lanewise(program) is not None


def _own_indices(program: Program) -> set[Expr]:
    """`gid_x`, its casts to 32 bits or more, and the variables that only ever hold one."""
    definitions: dict[str, set[Expr | None]] = defaultdict(set)
    for node in statements(program.body):
        if node.op in ("let", "assign", "loop"):
            definitions[node.name].add(node.args[0] if node.op == "let" else None)
    own: set[Expr] = set()
    for expr in walk(arg for node in statements(program.body) for arg in node.args):
        match expr.op:
            case "gid_x":
                own.add(expr)
            case "cast" if expr.dtype.is_integer and expr.dtype.bits >= 32 and expr.args[0] in own:
                own.add(expr)
            case "var" if len(definitions[expr.name]) == 1 and definitions[expr.name] <= own:
                own.add(expr)
    return own
