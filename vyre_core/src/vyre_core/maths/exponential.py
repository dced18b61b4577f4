"""exp, and tanh, which is built on it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from vyre_core.maths import language as vy
from vyre_core.maths.arithmetic import Binary, Unary, make_nearest_whole, make_polynomial
from vyre_core.maths.constants import Constants


def make_power_of_two(constants: Constants) -> Callable[[int], float]:
    """2^n, which must be a normal float."""
    real: Any = constants.real
    whole: Any = constants.whole
    bias, fraction_bits = constants.bias, constants.fraction_bits

    @vy.func
    def power_of_two(n: vy.i32) -> real:
        return vy.bitcast(whole(n + bias) << fraction_bits, real)

    return power_of_two


def make_unscaled_exp(constants: Constants) -> Callable[[float, float], tuple[float, int]]:
    """`m` near 1 and `n` such that exp(x + tail) is m 2^n, for an x within `exp_limit`."""
    real: Any = constants.real
    ln2_head, ln2_tail = constants.ln2
    doublings_in = make_nearest_whole(constants, constants.log2_e)
    series = make_polynomial(constants, (*constants.exp_series, 1.0, 1.0))

    @vy.func
    def unscaled_exp(x: real, tail: real) -> tuple[real, vy.i32]:
        n, exponent = doublings_in(x)
        return series(vy.fma(n, -ln2_head, x) + vy.fma(n, -ln2_tail, tail)), exponent

    return unscaled_exp


def make_exp_of_pair(constants: Constants) -> Binary:
    """`exp(x + tail)` for any x."""
    real: Any = constants.real
    limit = constants.exp_limit
    unscaled_exp, power_of_two = make_unscaled_exp(constants), make_power_of_two(constants)

    @vy.func
    def exp_of_pair(x: real, tail: real) -> real:
        near_one, exponent = unscaled_exp(x, tail)
        # 2^exponent may not be a float, so it comes in two factors. Only the second rounds.
        half = exponent >> 1
        result = near_one * power_of_two(half) * power_of_two(exponent - half)
        result = vy.select(x > limit, math.inf, result)
        return vy.select(x < -limit, 0.0, result)

    return exp_of_pair


def make_exp(constants: Constants) -> Unary:
    """`vy.exp` for one type."""
    real: Any = constants.real
    exp_of_pair = make_exp_of_pair(constants)

    @vy.func
    def exp(x: real) -> real:
        """e to the power of `x`, within 2 ULP."""
        return exp_of_pair(x, 0.0)

    return exp


def make_tanh(constants: Constants) -> Unary:
    """`vy.tanh` for one type."""
    real: Any = constants.real
    series_limit, limit = constants.tanh_series_limit, constants.tanh_limit
    series = make_polynomial(constants, constants.tanh_series)
    unscaled_exp, power_of_two = make_unscaled_exp(constants), make_power_of_two(constants)

    @vy.func
    def tanh(x: real) -> real:
        """The hyperbolic tangent of `x`, within 2 ULP."""
        # Neighbouring lanes often need different forms, so computing both beats branching.
        size, square = abs(x), x * x
        small = vy.fma(size * square, series(square), size)
        near_one, exponent = unscaled_exp(vy.select(size > limit, 2.0 * limit, size + size), 0.0)
        reciprocal = 1.0 / vy.fma(near_one, power_of_two(exponent), 1.0)
        large = vy.fma(-2.0, reciprocal, 1.0)
        return vy.copysign(vy.select(size < series_limit, small, large), x)

    return tanh
