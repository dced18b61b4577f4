"""Finds the programs in which each lane keeps to its own element of whatever is written."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from vyre_core.ir.expr import Expr, walk
from vyre_core.ir.node import Node, statements
from vyre_core.ir.operators import ATOMICS
from vyre_core.ir.program import Program

# How far from its own element a lane may look and still be expected to find it in a register.
_NEAR = 4


class LaneWise(NamedTuple):
    """How a lane-wise program uses its bound buffers, by name.

    `fetched` buffers are first loaded at or near the lane's own index, and `stored` ones are
    stored at it. `gathered` ones are read-only, and loaded somewhere else as well or instead.
    `flags` are only stored to, at constant indices, as in `moved[0] = 1`.
    """

    fetched: frozenset[str]
    stored: frozenset[str]
    gathered: frozenset[str]
    flags: frozenset[str]


@lru_cache(1024)
def lanewise(program: Program) -> LaneWise | None:
    """The program's accesses, if all to a written buffer, flags aside, are at the lane's index."""
    if program.runs_whole_workgroups or program.workgroup_bytes or program.ops & ATOMICS.keys():
        return None
    offsets = lane_offsets(program)
    kinds: dict[str, list[str]] = defaultdict(list)
    for access in _accesses(program):
        offset = offsets.get(access.args[0])
        if access.op == "load":
            kind = "load" if offset == 0 else "far" if offset is None else "near"
        else:
            kind = "store" if offset == 0 else "flag" if access.args[0].op == "literal" else "far"
        kinds[access.name].append(kind)
    uses = LaneWise(
        fetched=frozenset(
            n for n, k in kinds.items() if k[0] != "store" and {"load", "near"} & {*k}
        ),
        stored=frozenset(n for n, k in kinds.items() if "store" in k and {*k} <= {"load", "store"}),
        gathered=frozenset(n for n, k in kinds.items() if {"near", "far"} & {*k}),
        flags=frozenset(n for n, k in kinds.items() if {*k} == {"flag"}),
    )
    return uses if program.written & kinds.keys() == uses.stored | uses.flags else None


def _accesses(program: Program) -> Iterator[Node | Expr]:
    """The loads and stores of bound buffers, in the order written."""
    bound = {buffer.name for buffer in program.bound_buffers}
    for node in statements(program.body):
        yield from (expr for expr in walk(node.args) if expr.op == "load" and expr.name in bound)
        if node.op == "store" and node.name in bound:
            yield node


def lane_offsets(program: Program) -> Mapping[Expr, int]:
    """The expressions that are `gid_x` plus a small constant, wherever their types hold that."""
    definitions: dict[str, set[Expr | None]] = defaultdict(set)
    for node in statements(program.body):
        if node.op in ("let", "assign", "loop"):
            definitions[node.name].add(node.args[0] if node.op == "let" else None)
    offsets: dict[Expr, int] = {}
    for expr in walk(arg for node in statements(program.body) for arg in node.args):
        offset: int | None = None
        match expr.op, expr.args:
            case "gid_x", _:
                offset = 0
            case "cast", (value,) if expr.dtype.is_integer and expr.dtype.bits >= 32:
                offset = 0 if offsets.get(value) == 0 else None
            case "var", _ if len(definitions[expr.name]) == 1:
                (definition,) = definitions[expr.name]
                offset = offsets.get(definition) if definition else None
            case (("add" | "sub"), (base, Expr("literal") as step)) if base in offsets:
                offset = offsets[base] + (_signed(step) if expr.op == "add" else -_signed(step))
            case "add", (Expr("literal") as step, base) if base in offsets:
                offset = offsets[base] + _signed(step)
        if offset is not None and abs(offset) <= _NEAR:
            offsets[expr] = offset
    return offsets


def _signed(literal: Expr) -> int:
    """Adding all ones to an unsigned index subtracts one."""
    half = 1 << (literal.dtype.bits - 1)
    return (literal.bits ^ half) - half
