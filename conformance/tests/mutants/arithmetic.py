"""Operators, casts and collectives that are wrong whatever their operands come from."""

import numpy as np

from vyre_conformance.build import BOOL, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, u32
from vyre_core import Expr

from .wrappers import like, miscompiles


def buffers(dtype):
    return rf"operators.*buffers\[{dtype}"


@miscompiles("shl", buffers(U32), [U32])
def unmasked_shift(expr, x, count):
    return Expr.select(Expr.lt(Expr.cast(count, U64), Expr.u64(32)), expr, u32(0))


@miscompiles("shr", buffers(U16), [U16])
def narrow_shift_masked_as_an_int(expr, x, count):
    return Expr.cast(Expr.shr(Expr.cast(x, U32), count), U16)


@miscompiles("rotr", buffers(I64), [I64])
def rotation_drags_the_sign_in(expr, x, count):
    return Expr.bitor(expr, Expr.shr(x, count))


@miscompiles("ctz", buffers(U8), [U8])
def ctz_of_a_narrow_zero_is_32(expr, x):
    return Expr.cast(Expr.ctz(Expr.cast(x, U32)), U8)


@miscompiles("div", buffers(I32), [I32])
def least_over_minus_one_saturates(expr, a, b):
    overflows = Expr.and_(Expr.eq(a, like(a, -(2**31))), Expr.eq(b, like(b, -1)))
    return Expr.select(overflows, like(a, 2**31 - 1), expr)


@miscompiles("rem", buffers(U64), [U64])
def remainder_by_zero_is_the_dividend(expr, a, b):
    return Expr.select(Expr.eq(b, like(b, 0)), a, expr)


@miscompiles("mulhi", buffers(I64), [I64])
def signed_mulhi_is_unsigned(expr, a, b):
    return Expr.cast(Expr.mulhi(Expr.cast(a, U64), Expr.cast(b, U64)), I64)


@miscompiles("cast", "operators.narrow", [I16])
def narrow_product_keeps_its_high_bits(expr, x):
    if x.op == "mul" and expr.dtype.is_integer:
        return Expr.cast(Expr.mul(*(Expr.cast(arg, I32) for arg in x.args)), expr.dtype)


@miscompiles("mul", buffers(F32), [F32])
def flushed_subnormals(expr, a, b):
    subnormal = Expr.lt(Expr.abs(expr), like(expr, np.finfo("f4").tiny))
    return Expr.select(subnormal, Expr.copysign(like(expr, 0), expr), expr)


@miscompiles("fma", buffers(F64), [F64])
def unfused_fma(expr, a, b, c):
    return Expr.add(Expr.mul(a, b), c)


@miscompiles("fma", "numerics.fma", [F32])
def fma_through_f64(expr, *operands):
    return Expr.cast(Expr.fma(*(Expr.cast(x, F64) for x in operands)), F32)


@miscompiles("round", buffers(F64), [F64])
def ties_rounded_away(expr, x):
    tie = Expr.eq(Expr.abs(Expr.sub(x, Expr.trunc(x))), like(x, 0.5))
    return Expr.select(tie, Expr.add(x, Expr.copysign(like(x, 0.5), x)), expr)


@miscompiles("ceil", buffers(F32), [F32])
def ceil_loses_the_sign_of_zero(expr, x):
    return Expr.add(expr, like(x, 0))


@miscompiles("min", buffers(F32), [F32, F64])
def min_by_select(expr, a, b):
    return Expr.select(Expr.lt(a, b), a, b)


@miscompiles("max", buffers(F64), [F64])
def max_ignores_nan(expr, a, b):
    return Expr.select(Expr.is_nan(a), b, Expr.select(Expr.is_nan(b), a, expr))


@miscompiles("ne", buffers(F32), [F32])
def ne_is_false_with_a_nan(expr, a, b):
    return Expr.or_(Expr.lt(a, b), Expr.gt(a, b))


@miscompiles("bitcast", buffers(F32), [F32])
def bitcast_shows_the_devices_own_nan(expr, x):
    if expr.dtype.is_integer:
        return Expr.select(Expr.is_nan(x), like(expr, 0x7FFFFFFF), expr)


@miscompiles("cast", buffers(F32), [U64])
def u64_to_f32_rounds_twice(expr, x):
    if expr.dtype is F32:
        return Expr.cast(Expr.cast(x, F64), F32)


@miscompiles("cast", buffers(F64), [F64])
def nan_converts_to_the_least_integer(expr, x):
    if expr.dtype is I64:
        return Expr.select(Expr.is_nan(x), like(expr, -(2**63)), expr)


@miscompiles("cast", buffers(F32), [F32])
def float_to_byte_wraps(expr, x):
    if expr.dtype is U8:
        return Expr.cast(Expr.cast(x, U32), U8)


@miscompiles("cast", buffers(I8), [I8])
def cast_extends_by_the_targets_sign(expr, x):
    if expr.dtype is U64:
        return Expr.cast(Expr.cast(x, U8), U64)


@miscompiles("cast", buffers(U64), [U64])
def cast_to_bool_tests_the_low_word(expr, x):
    if expr.dtype is BOOL:
        return Expr.cast(Expr.cast(x, U32), BOOL)


@miscompiles("subgroup_shuffle", "subgroups")
def shuffle_past_the_subgroup_gives_the_own_value(expr, x, lane):
    return Expr.select(Expr.lt(Expr.cast(lane, U32), Expr.subgroup_size()), expr, x)


@miscompiles("subgroup_add", "subgroups", [U64])
def subgroup_sum_drops_the_carry_between_words(expr, x):
    low, high = (Expr.subgroup_add(Expr.cast(Expr.shr(x, u32(by)), U32)) for by in (0, 32))
    return Expr.bitor(Expr.cast(low, U64), Expr.shl(Expr.cast(high, U64), u32(32)))


@miscompiles("subgroup_min", "subgroups", [I16])
def narrow_subgroup_min_is_unsigned(expr, x):
    return Expr.cast(Expr.subgroup_min(Expr.cast(x, U16)), I16)


@miscompiles("subgroup_ballot", "subgroups")
def ballot_is_sign_extended(expr, x):
    return Expr.cast(Expr.cast(expr, I32), U64)


@miscompiles("subgroup_lane", "geometry")
def subgroup_lane_ignores_y_and_z(expr):
    return Expr.rem(Expr.local_id_x(), Expr.subgroup_size())


@miscompiles("gid_z", "geometry")
def gid_z_uses_the_height_of_the_workgroup(expr):
    return Expr.add(Expr.mul(Expr.workgroup_id_z(), Expr.workgroup_size_y()), Expr.local_id_z())


@miscompiles("lanes_y", "geometry")
def lanes_y_is_rounded_up(expr):
    return Expr.mul(Expr.num_workgroups_y(), Expr.workgroup_size_y())
