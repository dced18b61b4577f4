"""Finds the region in which some statements meet no edge, and writes them as they are there."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from vyre_core.analysis.region import Region
from vyre_core.ir.expr import Expr, typed, walk
from vyre_core.ir.node import (
    STORES,
    SUMS,
    TOTALS,
    UNCHECKED,
    Node,
    indices,
    memory_accesses,
    statements,
)
from vyre_core.ir.operators import ATOMICS
from vyre_core.ir.program import Program
from vyre_core.ir.rewrite import Body, rewrite
from vyre_core.ir.terms import COMPARISONS, I64, TRUE

_WRITES = {*STORES, *ATOMICS}


def narrow(region: Region, program: Program, body: Sequence[Node], is_all: bool = True) -> None:
    """Narrow the region to where the body's guards go one way, and its accesses are inside.

    `is_all` says that the body holds all that the lanes do.
    """
    writers = [node for node in body if _writes([node])]
    for node in body:
        arms, holds_all = list(node.blocks), False
        if node.op == "if":
            # A guard around all of the work is taken to hold, whatever it compares.
            busy = [_writes(arm) for arm in arms]
            is_only = is_all and writers == [node] and busy[0] is not busy[1]
            holds = _decided(region, node.args[0], busy[0] if is_only else None)
            arms = arms if holds is None else [arms[not holds]]
            holds_all = is_only or (is_all and writers == [node] and holds is not None)
        for expr in walk(node.args):
            if expr.op == "likely" or (expr.op == "select" and not expr.dtype.is_integer):
                _decided(region, expr if expr.op == "likely" else expr.args[0], None)
            elif expr.op == "load":
                region.assume(region.inside(expr.args, program._sizes(expr.name)))
        if node.op in _WRITES and not node.width:
            region.assume(region.inside(indices(node), program._sizes(node.name)))
        for arm in arms:
            narrow(region, program, arm, holds_all)


def _writes(body: Sequence[Node]) -> bool:
    return any(node.op in (*_WRITES, *SUMS, *TOTALS) for node in statements(body))


def _decided(region: Region, condition: Expr, want: bool | None) -> bool | None:
    """Assume what can be of a condition, and give its value if that settles it."""
    op, args = condition.op, condition.args
    if op == "likely":
        return _decided(region, args[0], True)
    if op == "not_":
        holds = _decided(region, args[0], None if want is None else not want)
        return None if holds is None else not holds
    if op in ("and_", "or_"):
        neutral = op == "and_"
        first = _decided(region, args[0], want if want is neutral else None)
        if first is (not neutral):
            return first
        second = _decided(region, args[1], want if want is neutral else None)
        return second if first is neutral or second is (not neutral) else None
    if op in COMPARISONS and (known := region.simplified(condition)).op == "literal":
        return known is TRUE
    found = region.positions.decide(condition, want)
    return found[0] if found and region.assume(found[1]) else None


def within(
    region: Region, program: Program, body: Sequence[Node], wide: Mapping[Expr, Expr] | None = None
) -> Body:
    """The body as it is in the region: without the guards, the edges and the checks that it has.

    With `wide`, which replaces some atoms, unchecked indices are in i64.
    """

    def unchecked(access: Node | Expr) -> tuple[Expr, ...] | None:
        index = indices(access)
        if not region.implies(region.inside(index, program._sizes(access.name))):
            return None
        found = [region.positions.linear(part) for part in index]
        values = [each.value for each in found if each]
        if wide is None:
            return tuple(
                [value.expression(part.dtype) for value, part in zip(values, index, strict=True)]
            )
        return tuple([value.expression(I64, wide) for value in values])

    def on_expr(expr: Expr) -> Expr:
        if expr.op == "load" and (index := unchecked(expr)):
            return typed("masked_load", expr.dtype, (*index, TRUE), expr.name)
        return region.simplified(expr)

    def on_node(node: Node) -> list[Node]:
        if node.op in _WRITES and not (node.width or node.mode) and (index := unchecked(node)):
            return [replace(node, args=(*index, *node.args[len(index) :]), mode=UNCHECKED)]
        return [node]

    return rewrite(body, on_expr, on_node)


def note(interiors: Sequence[Node]) -> str:
    """What `explain` says of the statements that `within` has made."""
    has_checks = any(
        access.op == "load" if isinstance(access, Expr) else not (access.mode or access.width)
        for access in memory_accesses(interiors)
        if access.op not in TOTALS
    )
    return f"{'fewer' if has_checks else 'no'} checks in the interior"
