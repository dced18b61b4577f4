"""On a CPU, has a span step over the lanes that a guard such as `(i + j) % 2 == colour` leaves idle.

Vectors of all the lanes would need masked stores, and each load would wait for the store before it.
"""

from __future__ import annotations

from dataclasses import replace

from vyre_core.analysis.propagation import propagated
from vyre_core.analysis.uniformity import sources
from vyre_core.ir.expr import Expr, walk
from vyre_core.ir.node import ROLLED, Node, declared_names, statements
from vyre_core.ir.rewrite import substituted, with_values
from vyre_core.ir.terms import BOOL, FALSE, I64, TRUE, apply, constant, number, variable

# Powers of two, so that a sum which wraps around keeps its remainder.
_PERIODS = (2, 4, 8)
# The low bits of each result follow from the low bits of the operands.
_ON_LOW_BITS = {"add", "sub", "mul", "neg", "bitand", "bitor", "bitxor", "bitnot", "cast"}


def by_colours(span: Node, prefix: str) -> Node | None:
    """A span of lanes as a loop for each busy phase of its guard, if it has such a guard."""
    (body,), at = span.blocks, variable(span.name, I64)
    own = {name for node in statements(body) for name in declared_names(node)}
    changing = own | {node.name for node in statements(body) if node.op == "assign"}
    conditions = walk([node.args[0] for node in body if node.op == "if"])
    for guard in reversed([each for each in conditions if each.dtype is BOOL]):
        found = sources(guard) or frozenset()
        if at not in found or any(each.op == "var" and each.name in changing for each in found):
            continue
        if not (periods := [period for period in _PERIODS if _repeats(guard, at, period)]):
            continue
        held, failed = (propagated(substituted(body, {guard: value})) for value in (TRUE, FALSE))
        for is_busy, busy, idle in ((guard, held, failed), (apply("not_", guard), failed, held)):
            if all(n.op in ("let", "if") or _assigns(n, own) for n in statements(idle)):
                return _in_phases(replace(span, blocks=(busy,)), is_busy, periods[0], prefix)
    return None


def _assigns(node: Node, names: set[str]) -> bool:
    return node.op == "assign" and node.name in names


def _in_phases(span: Node, is_busy: Expr, period: int, prefix: str) -> Node:
    (first, end), at, start = span.args, variable(span.name, I64), variable(f"{prefix}phase", I64)
    body = substituted(span.blocks[0], {at: apply("add", start, apply("mul", at, period))})
    steps = apply("div", apply("add", apply("sub", end, start), period - 1), period)
    loop = replace(span, args=(number(0, I64), steps), blocks=(body,))
    (test,) = with_values([is_busy], {at: start})
    phases = Node.loop(start.name, first, apply("add", first, period), [Node.if_then(test, [loop])])
    return replace(phases, mode=ROLLED)


def _repeats(expr: Expr, at: Expr, period: int) -> bool:
    """Whether the value is the same a `period` further along."""
    if expr is at:
        return False
    if expr.op == "bitand" and 0 <= (constant(expr.args[1]) or -1) < period:
        return _low_bits_repeat(expr.args[0], at, period)
    is_remainder = expr.op == "floor_mod" or (expr.op == "rem" and not expr.dtype.is_signed)
    if is_remainder and constant(expr.args[1]) in _PERIODS[: _PERIODS.index(period) + 1]:
        return _low_bits_repeat(expr.args[0], at, period)
    return all(_repeats(arg, at, period) for arg in expr.args)


def _low_bits_repeat(expr: Expr, at: Expr, period: int) -> bool:
    if expr.op in _ON_LOW_BITS and all(each.dtype.is_integer for each in (expr, *expr.args)):
        return all(_low_bits_repeat(arg, at, period) for arg in expr.args)
    return expr is at or _repeats(expr, at, period)
