"""Replaces calls, and Python's `//` and `%`, with the operators that every driver has."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from vyre_core.analysis.normal_form import unused_name
from vyre_core.ir.expr import Expr, typed
from vyre_core.ir.node import Node
from vyre_core.ir.operators import HALF_CONVERSIONS
from vyre_core.ir.program import Program, changed, per_program
from vyre_core.ir.rewrite import renamed, rewrite, substituted
from vyre_core.ir.terms import apply, cast, constant, number, scalar, variable
from vyre_core.lang.helpers import LIBRARY
from vyre_core.lang.inlining import compiled
from vyre_core.plan.device import DeviceInfo
from vyre_core.plan.plan import Dispatch


def inline(step: Dispatch, device: DeviceInfo) -> Dispatch:
    """The launch with each library function's statements in place of its calls."""
    if not step.program.functions:
        return step
    return replace(step, program=inlined(step.program, device.converts_halves))


def expand(step: Dispatch, device: DeviceInfo) -> Dispatch:
    """The launch without `floor_div`, `floor_mod` and `likely`, which only analysis needs."""
    program = expanded(step.program)
    return step if program is step.program else replace(step, program=program)


@per_program
def inlined(program: Program, converts_halves: bool = False) -> Program:
    """See `inline`."""
    functions = {function.name: function for function in program.functions}
    calls = iter(range(1 << 62))
    native = {name: _conversion(each) for name, each in functions.items() if converts_halves}

    def on_node(node: Node) -> list[Node]:
        if node.op != "call":
            return [node]
        if op := native.get(node.name):
            return [Node.let(str(node.result), typed(op, HALF_CONVERSIONS[op][1], node.args))]
        function, prefix = functions[node.name], f"{unused_name(program, 'call')}{next(calls)}."
        # A parameter and a variable of a function may have one name.
        parameters = {
            scalar(each.name, each.dtype): variable(f"{prefix}{place}", each.dtype)
            for place, each in enumerate(function.scalars)
        }
        *body, last = substituted(renamed(function.body, {}, f"{prefix}.", scalars=""), parameters)
        given = map(Node.let, (each.name for each in parameters.values()), node.args)
        return [*given, *body, Node.let(str(node.result), last.args[0])]

    return (
        changed(program, body=rewrite(program.body, None, on_node), functions=())
        if functions
        else program
    )


def _conversion(function: Program) -> str | None:
    """The expression that a function is. A stored program may have another of the same name."""
    op = function.name.rpartition("_")[0]
    library: Any = LIBRARY.get(op)
    is_it = op in HALF_CONVERSIONS and function == compiled(library, HALF_CONVERSIONS[op][0])
    return op if is_it else None


@per_program
def expanded(program: Program) -> Program:
    """See `expand`."""
    if program.ops.isdisjoint(("floor_div", "floor_mod", "likely")):
        return program
    return changed(program, body=rewrite(program.body, _expanded))


def _expanded(expr: Expr) -> Expr:
    if expr.op == "likely":
        return expr.args[0]
    return (
        {"floor_div": _floor_div, "floor_mod": _floor_mod}[expr.op](*expr.args)
        if expr.op[:6] == "floor_"
        else expr
    )


def _floor_div(a: Expr, b: Expr) -> Expr:
    dtype, divisor = a.dtype, constant(b) or 0
    if divisor > 0 and divisor.bit_count() == 1:
        return apply("shr", a, number(divisor.bit_length() - 1))
    if not dtype.is_signed:
        return apply("div", a, b)
    if divisor > 0:
        # For a negative a, a // b is ~(~a // b), and ~a is not negative.
        sign = apply("shr", a, number(dtype.bits - 1))
        quotient = apply("div", cast(apply("bitxor", a, sign), dtype.unsigned), divisor)
        return apply("bitxor", cast(quotient, dtype), sign)
    return apply("sub", apply("div", a, b), cast(_is_rounded_up(apply("rem", a, b), b), dtype))


def _floor_mod(a: Expr, b: Expr) -> Expr:
    divisor = constant(b) or 0
    if divisor > 0 and divisor.bit_count() == 1:
        return apply("bitand", a, divisor - 1)
    if not a.dtype.is_signed:
        return apply("rem", a, b)
    if divisor > 0:
        return apply("sub", a, apply("mul", _floor_div(a, b), b))
    remainder = apply("rem", a, b)
    return apply("select", _is_rounded_up(remainder, b), apply("add", remainder, b), remainder)


def _is_rounded_up(remainder: Expr, divisor: Expr) -> Expr:
    return apply(
        "and_", apply("ne", remainder, 0), apply("lt", apply("bitxor", remainder, divisor), 0)
    )
