"""Optimisers that go too far, and literals that are printed badly."""

import numpy as np

from vyre_conformance.build import F32, F64, I32, I64, U32, U64, u32
from vyre_core import Expr

from .wrappers import like, miscompiles

FLOATS = (F32, F64)
ALGEBRA = "operators.*algebra"


def is_literal(*exprs):
    return all(expr.op == "literal" for expr in exprs)


@miscompiles("add", "numerics", FLOATS)
def contracted_multiply_add(expr, a, b):
    if a.op == "mul":
        return Expr.fma(*a.args, b)


@miscompiles("sub", ALGEBRA, FLOATS)
def contracted_multiply_subtract(expr, a, b):
    if b.op == "mul":
        return Expr.fma(Expr.neg(b.args[0]), b.args[1], a)


@miscompiles("div", r"operators.*literals\[i32", [I32])
def constant_division_floors(expr, a, b):
    if is_literal(a, b) and b.value not in (0, -1):
        return like(expr, int(a.value) // int(b.value))


@miscompiles("min", r"operators.*literals\[f32", [F32])
def constant_min_is_pythons(expr, a, b):
    if is_literal(a, b):
        return like(expr, min(a.value, b.value))


@miscompiles("shl", r"operators.*literals\[u64", [U64])
def constant_shift_is_not_masked(expr, a, count):
    if is_literal(a, count) and count.value >= 64:
        return like(expr, 0)


@miscompiles("literal", r"operators.*literals\[f32", [F32])
def minus_zero_is_printed_as_zero(expr):
    if expr.value == 0:
        return like(expr, 0)


@miscompiles("literal", r"operators.*literals\[f64", [F64])
def f64_literal_is_printed_with_16_digits(expr):
    if abs(expr.value) < 1e300:
        return like(expr, float(f"{expr.value:.16g}"))


@miscompiles("literal", r"operators.*literals\[i64", [I64])
def i64_literal_passes_through_a_double(expr):
    return like(expr, min(int(float(expr.value)), 2**63 - 1))


@miscompiles("div", r"operators.*one_operand.*\[i32", [I32])
def signed_division_by_a_power_of_two_is_a_shift(expr, a, b):
    if is_literal(b) and b.value > 0 and int(b.value).bit_count() == 1:
        return Expr.shr(a, u32(int(b.value).bit_length() - 1))


@miscompiles("div", r"operators.*one_operand.*\[u32", [U32])
def magic_divisor_is_one_bit_short(expr, a, b):
    if is_literal(b) and int(b.value).bit_count() > 1:
        shift = int(b.value).bit_length() - 1
        return Expr.shr(Expr.mulhi(a, u32(2 ** (32 + shift) // int(b.value) + 1)), u32(shift))


@miscompiles("div", r"operators.*one_operand.*\[f32", [F32])
def division_by_a_constant_multiplies(expr, a, b):
    if is_literal(b) and 1e-30 < abs(b.value) < 1e30:
        return Expr.mul(a, like(b, np.float32(1) / b.value))


@miscompiles("add", r"operators.*one_operand.*\[f64", [F64])
def adding_zero_is_dropped(expr, a, b):
    if is_literal(b) and b.bits == 0:
        return a


@miscompiles("eq", ALGEBRA, FLOATS)
def a_value_always_equals_itself(expr, a, b):
    if a.op == b.op == "load" and a.name == b.name:
        return Expr.bool(True)


@miscompiles("not_", ALGEBRA)
def negated_comparison_forgets_nan(expr, x):
    if x.op == "lt":
        return Expr.ge(*x.args)


@miscompiles("add", ALGEBRA, FLOATS)
def constants_are_added_first(expr, a, b):
    if a.op == "add" and is_literal(a.args[1], b):
        return Expr.add(a.args[0], Expr.add(a.args[1], b))


@miscompiles("gt", ALGEBRA, [I32, I64])
def signed_overflow_is_assumed_away(expr, a, b):
    if a.op == "add" and is_literal(a.args[1]) and a.args[0].name == b.name != "":
        return Expr.bool(bool(a.args[1].value > 0))


@miscompiles("cast", ALGEBRA, FLOATS)
def round_trip_through_a_float_is_dropped(expr, x):
    if x.op == "cast" and x.args[0].dtype is expr.dtype and expr.dtype is not x.dtype:
        return x.args[0]
