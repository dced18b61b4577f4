"""On a CPU, steps over the lanes that a guard such as `(i + j) % 2 == colour` leaves idle.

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

# The low bit of each result follows from the low bits of the operands.
_ON_LOW_BITS = {"add", "sub", "mul", "neg", "bitand", "bitor", "bitxor", "bitnot", "cast"}


def by_colours(span: Node, prefix: str) -> Node | None:
    """A span of lanes as loops over its even and its odd ones, if it has such a guard."""
    (body,), at = span.blocks, variable(span.name, I64)
    own = {name for node in statements(body) for name in declared_names(node)}
    changing = own | {node.name for node in statements(body) if node.op == "assign"}
    conditions = walk([arg for node in body for arg in node.args])
    for guard in reversed([each for each in conditions if each.dtype is BOOL]):
        found = sources(guard) or frozenset()
        if at not in found or any(each.op == "var" and each.name in changing for each in found):
            continue
        if not _alternates(guard, at):
            continue
        held, failed = (propagated(substituted(body, {guard: value})) for value in (TRUE, FALSE))
        for is_busy, busy, idle in ((guard, held, failed), (apply("not_", guard), failed, held)):
            if all(n.op in ("let", "if") or _assigns(n, own) for n in statements(idle)):
                return _in_phases(replace(span, blocks=(busy,)), is_busy, prefix)
    return None


def _assigns(node: Node, names: set[str]) -> bool:
    return node.op == "assign" and node.name in names


def _in_phases(span: Node, is_busy: Expr, prefix: str) -> Node:
    (first, end), at, start = span.args, variable(span.name, I64), variable(f"{prefix}phase", I64)
    body = substituted(span.blocks[0], {at: apply("add", start, apply("mul", at, 2))})
    steps = apply("div", apply("add", apply("sub", end, start), 1), 2)
    loop = replace(span, args=(number(0, I64), steps), blocks=(body,))
    phase = Node.if_then(with_values([is_busy], {at: start})[0], [loop])
    return replace(Node.loop(start.name, first, apply("add", first, 2), [phase]), mode=ROLLED)


def _alternates(expr: Expr, at: Expr) -> bool:
    """Whether the value is the same two lanes further along, even where a sum wraps around."""
    is_remainder = expr.op == "floor_mod" or (expr.op == "rem" and not expr.dtype.is_signed)
    if (is_remainder or expr.op == "bitand") and constant(expr.args[1]) == 1 + is_remainder:
        return _low_bit_alternates(expr.args[0], at)
    return expr is not at and all(_alternates(arg, at) for arg in expr.args)


def _low_bit_alternates(expr: Expr, at: Expr) -> bool:
    if expr.op in _ON_LOW_BITS and all(each.dtype.is_integer for each in (expr, *expr.args)):
        return all(_low_bit_alternates(arg, at) for arg in expr.args)
    return expr is at or _alternates(expr, at)
