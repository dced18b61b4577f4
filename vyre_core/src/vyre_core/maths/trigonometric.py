"""sin and cos."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from vyre_core.maths import language as vy
from vyre_core.maths.angles import make_reduce_far, make_reduce_near
from vyre_core.maths.arithmetic import Unary, make_polynomial
from vyre_core.maths.constants import Constants


def make_turned_sine(constants: Constants) -> Callable[[float, int], float]:
    """`sin(x + right_angles * pi/2)`, for an x that is not negative."""
    real: Any = constants.real
    near_limit = constants.near_limit
    reduce_near, reduce_far = make_reduce_near(constants), make_reduce_far(constants)
    sin_series = make_polynomial(constants, constants.sin_series)
    cos_series = make_polynomial(constants, constants.cos_series)

    @vy.func
    def turned_sine(x: real, right_angles: vy.i32) -> real:
        quadrant, r, tail = reduce_near(x)
        # Infinity and NaN have already made r a NaN.
        if near_limit <= x < math.inf:
            quadrant, r, tail = reduce_far(x)
        quadrant += right_angles
        square = r * r
        sine = r + vy.fma(r * square, sin_series(square), tail)
        cosine = 1.0 + vy.fma(square, cos_series(square), -r * tail)
        result = vy.select((quadrant & 1) == 0, sine, cosine)
        return vy.select((quadrant & 2) == 0, result, -result)

    return turned_sine


def make_sin(constants: Constants) -> Unary:
    """`vy.sin` for one type."""
    real: Any = constants.real
    turned_sine = make_turned_sine(constants)

    @vy.func
    def sin(x: real) -> real:
        """The sine of `x` radians, within 2 ULP however large `x` is."""
        return vy.copysign(1.0, x) * turned_sine(abs(x), 0)

    return sin


def make_cos(constants: Constants) -> Unary:
    """`vy.cos` for one type."""
    real: Any = constants.real
    turned_sine = make_turned_sine(constants)

    @vy.func
    def cos(x: real) -> real:
        """The cosine of `x` radians, within 2 ULP however large `x` is."""
        return turned_sine(abs(x), 1)

    return cos
