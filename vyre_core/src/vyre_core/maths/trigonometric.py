"""sin, cos and tan."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from vyre_core.maths import language as vy
from vyre_core.maths.angles import make_reduce
from vyre_core.maths.arithmetic import (
    Unary,
    make_exact_product,
    make_exact_sum,
    make_polynomial,
    make_quotient,
)
from vyre_core.maths.constants import Constants


def make_turned_sine(constants: Constants) -> Callable[[float, int], float]:
    """`sin(x + right_angles * pi/2)`, for an x that is not negative."""
    real: Any = constants.real
    reduce = make_reduce(constants)
    sin_series = make_polynomial(constants, constants.sin_series)
    cos_series = make_polynomial(constants, constants.cos_series)

    @vy.func
    def turned_sine(x: real, right_angles: vy.i32) -> real:
        quadrant, r, tail = reduce(x)
        quadrant += right_angles
        square = r * r
        sine = r + vy.fma(r * square, sin_series(square), tail)
        cosine = 1.0 + vy.fma(square, cos_series(square), -r * tail)
        result = vy.select((quadrant & 1) == 0, sine, cosine)
        return vy.select((quadrant & 2) == 0, result, -result)

    return turned_sine


def make_sin(constants: Constants) -> Unary:
    """The sine of `x` radians, within 2 ULP however large `x` is."""
    real: Any = constants.real
    turned_sine = make_turned_sine(constants)

    @vy.func
    def sin(x: real) -> real:
        return vy.copysign(1.0, x) * turned_sine(abs(x), 0)

    return sin


def make_cos(constants: Constants) -> Unary:
    """The cosine of `x` radians, within 2 ULP however large `x` is."""
    real: Any = constants.real
    turned_sine = make_turned_sine(constants)

    @vy.func
    def cos(x: real) -> real:
        return turned_sine(abs(x), 1)

    return cos


def make_tan(constants: Constants) -> Unary:
    """The tangent of `x` radians, within 2 ULP however large `x` is."""
    real: Any = constants.real
    reduce, quotient = make_reduce(constants), make_quotient(constants)
    exact_sum, exact_product = make_exact_sum(constants), make_exact_product(constants)
    sin_series = make_polynomial(constants, constants.sin_series)
    rest_of_cos = make_polynomial(constants, constants.cos_series[:-1])  # The last is -1/2.

    @vy.func
    def tan(x: real) -> real:
        quadrant, r, tail = reduce(abs(x))
        square, square_tail = exact_product(r, r)
        rough, lost = exact_sum(1.0, -0.5 * square)
        lost = vy.fma(-r, tail, vy.fma(-0.5, square_tail, lost))
        below, below_tail = exact_sum(rough, vy.fma(square * square, rest_of_cos(square), lost))
        above, above_tail = exact_sum(r, vy.fma(r * square, sin_series(square), tail * rough))
        if quadrant & 1:
            above, above_tail, below, below_tail = -below, -below_tail, above, above_tail
        head, tail = quotient(above, above_tail, below, below_tail)
        return vy.copysign(1.0, x) * (head + tail)

    return tan
