"""Dot products, norms and the sum of floats: plain kernels that add with `+=`."""

from __future__ import annotations

from functools import cache
from typing import Any

import vyre_core as vy
from vyre_algorithms.primitives._checks import check_array, flat_numbers, overlap
from vyre_algorithms.primitives._operators import check_result_type, result_type
from vyre_core.plugin import uncleared


def dot(a: vy.Array, b: vy.Array) -> Any:
    """The sum of the products of two arrays of one shape and type, as a NumPy scalar.

    Each product of floats is rounded, and their sum is rounded once. Integers get 64 bits.
    """
    out = uncleared(flat_numbers("a", a).backend, 1, result_type("add", a.dtype))
    return a.backend.run(dot_steps(a, b, out), read=[out])[0][0]


def dot_steps(a: vy.Array, b: vy.Array, out: vy.Array) -> list[vy.Step]:
    """Steps that store `dot(a, b)` in the one-element array `out`, working in its type."""
    first, second = flat_numbers("a", a), flat_numbers("b", b)
    check_array("b", second, beside=first, dtype=a.dtype)
    if a.shape != b.shape:
        raise vy.InvalidResource(
            f"a has the shape {a.shape}, and b has {b.shape}.", "give arrays of one shape."
        )
    check_array("out", out, beside=first, length=1)
    check_result_type(out, "add", a.dtype)
    return sum_steps(out, first, second)


def norm(values: vy.Array) -> Any:
    """The square root of the sum of the squares, as a NumPy scalar. That of integers is an f64."""
    dtype = flat_numbers("values", values).dtype
    out = uncleared(values.backend, 1, dtype if dtype.is_float else vy.f64)
    return values.backend.run(norm_steps(values, out), read=[out])[0][0]


def norm_steps(values: vy.Array, out: vy.Array) -> list[vy.Step]:
    """Steps that store `norm(values)` in the one-element array `out`, of their type or of f64."""
    flat = flat_numbers("values", values)
    check_array("out", out, beside=flat, length=1)
    if not (flat.dtype.is_float and out.dtype is flat.dtype):
        check_array("out", out, dtype=vy.DataType.F64)
    return [*sum_steps(out, flat, flat), _root(out.dtype).step(out)]


def sum_steps(out: vy.Array, *factors: vy.Array) -> list[vy.Step]:
    """Steps that store the sum of one array's elements, or of the products of two."""
    if any(overlap(out, each) for each in factors):
        total = uncleared(out.backend, 1, out.dtype)
        return [*sum_steps(total, *factors), vy.copy(total, out)]
    kernel = _kernels(factors[0].dtype, out.dtype)[len(factors) - 1]
    return [vy.fill(out, 0), kernel.step(*factors, out, over=factors[0])]


@cache
def _kernels(source: Any, dtype: Any) -> tuple[vy.Kernel, vy.Kernel]:
    @vy.kernel(index=vy.u32)
    def add_up(values: vy.Read[source], total: vy.ReadWrite[dtype]) -> None:
        total[0] += vy.cast(values[vy.index()], dtype)

    @vy.kernel(index=vy.u32)
    def add_products(a: vy.Read[source], b: vy.Read[source], total: vy.ReadWrite[dtype]) -> None:
        i = vy.index()
        total[0] += vy.cast(a[i], dtype) * vy.cast(b[i], dtype)

    return add_up, add_products


@cache
def _root(dtype: Any) -> vy.Kernel:
    @vy.kernel
    def root(total: vy.ReadWrite[dtype]) -> None:
        total[0] = vy.sqrt(total[0])

    return root
