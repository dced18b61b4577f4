"""Polynomials, and sums and products that keep what rounding loses.

A "pair" is a value held as a rounded head plus a much smaller tail, for twice the precision.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from vyre_core.maths import language as vy
from vyre_core.maths.constants import Constants

Unary: TypeAlias = Callable[[float], float]
Binary: TypeAlias = Callable[[float, float], float]
PairOfTwo: TypeAlias = Callable[[float, float], tuple[float, float]]


def make_polynomial(constants: Constants, series: tuple[float, ...]) -> Unary:
    """Horner's rule for `series`."""
    real: Any = constants.real
    leading, rest = series[0], series[1:]

    @vy.func
    def polynomial(x: real) -> real:
        total: real = leading
        for coefficient in rest:
            total = vy.fma(total, x, coefficient)
        return total

    return polynomial


def make_exact_sum(constants: Constants) -> PairOfTwo:
    """`a + b` as a pair. `a` must be a multiple of b's last place, as it is if it is larger."""
    real: Any = constants.real

    @vy.func
    def exact_sum(a: real, b: real) -> tuple[real, real]:
        head = a + b
        return head, (a - head) + b

    return exact_sum


def make_exact_product(constants: Constants) -> PairOfTwo:
    """`a * b` as a pair."""
    real: Any = constants.real

    @vy.func
    def exact_product(a: real, b: real) -> tuple[real, real]:
        head = a * b
        return head, vy.fma(a, b, -head)

    return exact_product


def make_quotient(
    constants: Constants,
) -> Callable[[float, float, float, float], tuple[float, float]]:
    """One pair over another, as a pair."""
    real: Any = constants.real

    @vy.func
    def quotient(a: real, a_tail: real, b: real, b_tail: real) -> tuple[real, real]:
        head = a / b
        return head, vy.fma(-head, b_tail, vy.fma(-head, b, a) + a_tail) / b

    return quotient


def make_nearest_whole(constants: Constants, factor: float) -> Callable[[float], tuple[float, int]]:
    """The whole number nearest to `x * factor`, as a float and as a wrapping `i32`.

    The product must be below a quarter of the size at which every float is whole.
    """
    real: Any = constants.real
    whole: Any = constants.whole
    # Floats near this one are 1 apart, so a sum with it is rounded to a whole number, which can
    # be read from the sum's low bits. That is cheaper than `round` and a saturating cast.
    anchor = 1.5 * 2.0**constants.fraction_bits
    anchor_bits = constants.real.to_bits(anchor)

    @vy.func
    def nearest_whole(x: real) -> tuple[real, vy.i32]:
        anchored = vy.fma(x, factor, anchor)
        return anchored - anchor, vy.i32(vy.bitcast(anchored, whole) - anchor_bits)

    return nearest_whole
