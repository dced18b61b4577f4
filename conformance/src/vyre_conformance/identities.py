"""Expressions that algebra would simplify, but whose value on a machine would then change."""

from __future__ import annotations

from collections.abc import Iterator

from vyre_conformance.build import BOOL, F32, I8, I32, I64, u32
from vyre_core import DataType, Expr

# Each is its text for a report, its type, and itself.
Tempting = Iterator[tuple[str, DataType, Expr]]


def tempting(dtype: DataType, a: Expr, b: Expr, c: Expr) -> Tempting:
    """The expressions on three operands of a numeric type."""
    return _on_floats(dtype, a, b, c) if dtype.is_float else _on_integers(dtype, a, b)


def _on_integers(dtype: DataType, a: Expr, b: Expr) -> Tempting:
    zero, one, six = (Expr.literal(value, dtype) for value in (0, 1, 6))
    yield "a + 1 > a", BOOL, Expr.gt(Expr.add(a, one), a)
    yield "a - b < 0", BOOL, Expr.lt(Expr.sub(a, b), zero)
    yield "abs(a) >= 0", BOOL, Expr.ge(Expr.abs(a), zero)
    yield "-a < -b", BOOL, Expr.lt(Expr.neg(a), Expr.neg(b))
    yield "a * 6 / 6", dtype, Expr.div(Expr.mul(a, six), six)
    yield "a / a", dtype, Expr.div(a, a)
    yield "a / b * b + rem(a, b)", dtype, Expr.add(Expr.mul(Expr.div(a, b), b), Expr.rem(a, b))
    yield "a << 3 >> 3", dtype, Expr.shr(Expr.shl(a, u32(3)), u32(3))
    yield "a << b << 1", dtype, Expr.shl(Expr.shl(a, b), u32(1))
    yield "i64(a + 1)", I64, Expr.cast(Expr.add(a, one), I64)
    yield "i32(-a)", I32, Expr.cast(Expr.neg(a), I32)
    yield "i32(-b as u16)", I32, Expr.cast(Expr.cast(Expr.neg(b), DataType.U16), I32)
    yield "min(min(-a, b), 6)", dtype, Expr.min(Expr.min(Expr.neg(a), b), six)
    yield "a through i8", dtype, Expr.cast(Expr.cast(a, I8), dtype)


def _on_floats(dtype: DataType, a: Expr, b: Expr, c: Expr) -> Tempting:
    zero, tenth, three = (Expr.literal(value, dtype) for value in (0, 0.1, 3))
    # Each product has its own operands, since a compiler may contract only one with a single use.
    yield "c + a * b", dtype, Expr.add(c, Expr.mul(a, b))
    yield "a * c - b", dtype, Expr.sub(Expr.mul(a, c), b)
    yield "a - b * c", dtype, Expr.sub(a, Expr.mul(b, c))
    yield "a + 0.1 + 3", dtype, Expr.add(Expr.add(a, tenth), three)
    yield "a * 0.1 * 3", dtype, Expr.mul(Expr.mul(a, tenth), three)
    yield "a + b - b", dtype, Expr.sub(Expr.add(a, b), b)
    yield "-(a - b)", dtype, Expr.neg(Expr.sub(a, b))
    yield "0 - a", dtype, Expr.sub(zero, a)
    yield "a - a", dtype, Expr.sub(a, a)
    yield "a / a", dtype, Expr.div(a, a)
    yield "3 / sqrt(a)", dtype, Expr.div(three, Expr.sqrt(a))
    yield "sqrt(a * a)", dtype, Expr.sqrt(Expr.mul(a, a))
    yield "a == a", BOOL, Expr.eq(a, a)
    yield "not a < b", BOOL, Expr.not_(Expr.lt(a, b))
    yield "a if a < b else b", dtype, Expr.select(Expr.lt(a, b), a, b)
    yield "-a if a < 0 else a", dtype, Expr.select(Expr.lt(a, zero), Expr.neg(a), a)
    yield "a through f32", dtype, Expr.cast(Expr.cast(a, F32), dtype)
    yield "a through i32", dtype, Expr.cast(Expr.cast(a, I32), dtype)
