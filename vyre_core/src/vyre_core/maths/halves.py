"""Conversions between floats and the bits of `f16` and `bf16`. Each rounds once, ties to even.

A NaN becomes the one that NumPy's own `nan` does.
"""

from __future__ import annotations

from typing import Any

from vyre_core.ir.types import DataType
from vyre_core.lang.helpers import LIBRARY, LibraryFunction
from vyre_core.lang.scalars import f32, f64, u16, u32, u64
from vyre_core.maths import language as vy


@vy.func
def _from_f16(bits: u16) -> f32:
    moved = u32(bits & 0x7FFF) << 13
    # Subnormals count from 2^-14, so that no slow subnormal f32 is met.
    small = vy.bitcast(moved + 0x38800000, f32) - 2.0**-14
    large = vy.bitcast(moved + (0x70000000 if moved >= 0x0F800000 else u32(0x38000000)), f32)
    magnitude = small if moved < 0x00800000 else large
    return -magnitude if bits >= 0x8000 else magnitude


@vy.func
def _from_bf16(bits: u16) -> f32:
    return vy.bitcast(u32(bits) << 16, f32)


@vy.func
def _to_f16(x: f32) -> u16:
    bits = vy.bitcast(x, u32)
    magnitude = bits & 0x7FFFFFFF
    # Floats near 0.5 are as far apart as the subnormals of f16, so this sum rounds to one.
    small = vy.bitcast(abs(x) + 0.5, u32) - 0x3F000000
    normal = (magnitude - 0x38000000 + 0xFFF + (magnitude >> 13 & 1)) >> 13
    half = small if magnitude < 0x38800000 else min(normal, 0x7C00)
    return u16(0x7E00 if vy.is_nan(x) else half | bits >> 16 & 0x8000)


@vy.func
def _to_bf16(x: f32) -> u16:
    bits = vy.bitcast(x, u32)
    return u16(0x7FC0 if vy.is_nan(x) else (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)


@vy.func
def _to_odd(x: f64) -> f32:
    """Toward zero, with the last bit set if any are lost. Rounding that again is rounding `x`."""
    nearest = f32(x)
    bits = vy.bitcast(nearest, u32) - u32(abs(f64(nearest)) > abs(x))
    return vy.bitcast(bits | u32(f64(nearest) != x), f32)


@vy.func
def _f64_to_f16(x: f64) -> u16:
    return _to_f16(_to_odd(x))


@vy.func
def _f64_to_bf16(x: f64) -> u16:
    return _to_bf16(_to_odd(x))


@vy.func
def whole_as_odd(n: Any) -> f32:
    """As `_to_odd`, for an integer of any type."""
    size = u64(n) if n >= 1 else u64(-vy.i64(n))
    lost = max(40 - vy.i32(vy.clz(size)), 0)
    kept = size >> lost
    odd = f32((kept | u64(kept << lost != size)) << lost)
    return odd if n >= 1 or size == 0 else -odd


def _library(name: str, versions: dict[DataType, Any], result: DataType) -> None:
    LIBRARY[name] = LibraryFunction(name, None, lambda: versions, result)


_library("from_f16", {DataType.U16: _from_f16}, DataType.F32)
_library("from_bf16", {DataType.U16: _from_bf16}, DataType.F32)
_library("to_f16", {DataType.F32: _to_f16, DataType.F64: _f64_to_f16}, DataType.U16)
_library("to_bf16", {DataType.F32: _to_bf16, DataType.F64: _f64_to_bf16}, DataType.U16)
LIBRARY["whole_as_odd"] = whole_as_odd
