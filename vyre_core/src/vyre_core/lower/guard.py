"""Writes out the check of each access that still has one, so that every access is unchecked."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import replace

from vyre_core.analysis.normal_form import unused_name
from vyre_core.ir.expr import Expr, typed
from vyre_core.ir.node import UNCHECKED, Node, declared_names, indices, statements
from vyre_core.ir.operators import ATOMICS
from vyre_core.ir.program import Program, changed, per_program
from vyre_core.ir.rewrite import rewrite
from vyre_core.ir.terms import TRUE, all_of, constant, is_below, number, variable
from vyre_core.plan.device import DeviceInfo
from vyre_core.plan.plan import Dispatch


def guard(step: Dispatch, device: DeviceInfo) -> Dispatch:
    """The launch with a mask on each load, and an `if` around each store and atomic."""
    return replace(step, program=guarded(step.program))


def is_inside(
    program: Program, name: str, index: Sequence[Expr], known: Container[tuple[Expr, Expr]] = ()
) -> Expr:
    """Whether indices lie inside the first axes of a buffer. `known` pairs of index and size do."""
    buffer, longest = program.buffers_by_name[name], program._assumed.longest
    bound = longest if buffer.count is None else buffer.count
    pairs = zip(index, program._sizes(name), strict=False)
    return all_of(is_below(*pair, bound) for pair in pairs if pair not in known)


def _counted(program: Program) -> set[tuple[Expr, Expr]]:
    """Each counter that runs within an axis, as in `for j in range(len(a))`, with that size."""
    nodes = list(statements(program.body))
    declared = Counter(name for node in nodes for name in declared_names(node))
    found = set()
    for loop in (node for node in nodes if node.op == "loop" and declared[node.name] == 1):
        start, stop = loop.args
        size = stop.args[0] if stop.op == "cast" else stop
        if (
            size.op in ("shape", "buffer_len")
            and (first := constant(start)) is not None
            and first >= 0
        ):
            found.add((variable(loop.name, start.dtype), size))
    return found


@per_program
def guarded(program: Program) -> Program:
    """See `guard`."""
    counted = _counted(program)

    def on_expr(expr: Expr) -> Expr:
        if expr.op != "load":
            return expr
        mask = is_inside(program, expr.name, expr.args, counted)
        return typed("masked_load", expr.dtype, (*expr.args, mask), expr.name)

    def on_node(node: Node) -> list[Node]:
        if (node.op != "store" and node.op not in ATOMICS) or node.mode:
            return [node]
        access, inside = replace(node, mode=UNCHECKED), is_inside(program, node.name, indices(node))
        if inside is TRUE:
            return [access]
        # Operands are evaluated in every lane: one may be a subgroup operation.
        before, args = [], node.args
        if program._uses_subgroups:
            names = [f"{unused_name(program, 'operand')}.{next(operands)}" for _ in args]
            before = [*map(Node.let, names, args)]
            args = tuple([variable(name, arg.dtype) for name, arg in zip(names, args, strict=True)])
            access = replace(access, args=args)
            inside = is_inside(program, node.name, indices(access))
        if node.result is None:
            return [*before, Node.if_then(inside, [access])]
        old = variable(unused_name(program, "old"), program.buffers_by_name[node.name].dtype)
        taken = [replace(access, result=old.name), Node.assign(node.result, old)]
        return [*before, Node.let(node.result, number(0, old.dtype)), Node.if_then(inside, taken)]

    operands = iter(range(1 << 62))
    body = rewrite(program.body, on_expr, on_node)
    return program if body == program.body else changed(program, body=body)
