"""exp, exp2, expm1 and tanh."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from vyre_core.maths import language as vy
from vyre_core.maths.arithmetic import (
    Binary,
    Unary,
    make_exact_product,
    make_exact_sum,
    make_nearest_whole,
    make_polynomial,
)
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


def make_scaled(constants: Constants) -> Callable[[float, int], float]:
    """`m 2^n`, for an m near 1 and an n of up to twice the largest exponent."""
    real: Any = constants.real
    power_of_two = make_power_of_two(constants)

    @vy.func
    def scaled(m: real, n: vy.i32) -> real:
        # 2^n may not be a float, so it comes in two factors. Only the second rounds.
        half = n >> 1
        return m * power_of_two(half) * power_of_two(n - half)

    return scaled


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
    unscaled_exp, scaled = make_unscaled_exp(constants), make_scaled(constants)

    @vy.func
    def exp_of_pair(x: real, tail: real) -> real:
        near_one, exponent = unscaled_exp(x, tail)
        result = vy.select(x > limit, math.inf, scaled(near_one, exponent))
        return vy.select(x < -limit, 0.0, result)

    return exp_of_pair


def make_exp(constants: Constants) -> Unary:
    """e to the power of `x`, within 2 ULP."""
    real: Any = constants.real
    exp_of_pair = make_exp_of_pair(constants)

    @vy.func
    def exp(x: real) -> real:
        return exp_of_pair(x, 0.0)

    return exp


def make_reduce_exp(constants: Constants) -> Callable[[float], tuple[int, float, float]]:
    """`n` and a small pair `r` such that x is n ln 2 + r, for an x within `exp_limit`."""
    real: Any = constants.real
    ln2_head, ln2_tail = constants.ln2
    doublings_in = make_nearest_whole(constants, constants.log2_e)
    exact_sum = make_exact_sum(constants)

    @vy.func
    def reduce_exp(x: real) -> tuple[vy.i32, real, real]:
        n, exponent = doublings_in(x)
        r, tail = exact_sum(vy.fma(n, -ln2_head, x), n * -ln2_tail)
        return exponent, r, tail

    return reduce_exp


def make_exp_rest(constants: Constants) -> Binary:
    """`exp(r + tail) - 1 - r`, for a reduced r."""
    real: Any = constants.real
    series = make_polynomial(constants, constants.expm1_series)

    @vy.func
    def exp_rest(r: real, tail: real) -> real:
        return vy.fma(r * r, series(r), vy.fma(r, tail, tail))

    return exp_rest


def make_exp2(constants: Constants) -> Unary:
    """2 to the power of `x`, within 2 ULP, and exact for a whole `x`."""
    real: Any = constants.real
    limit = constants.bias + constants.fraction_bits + 2
    ln2 = real.from_bits(real.to_bits(sum(constants.ln2)))
    ln2_tail = (constants.ln2[0] - ln2) + constants.ln2[1]
    nearest_whole, scaled = make_nearest_whole(constants, 1.0), make_scaled(constants)
    exact_sum, exact_product = make_exact_sum(constants), make_exact_product(constants)
    exp_rest = make_exp_rest(constants)

    @vy.func
    def exp2(x: real) -> real:
        x = min(max(x, -limit), limit)
        n, exponent = nearest_whole(x)
        r, tail = exact_product(x - n, ln2)
        head, lost = exact_sum(1.0, r)
        return scaled(head + (lost + exp_rest(r, vy.fma(x - n, ln2_tail, tail))), exponent)

    return exp2


def make_expm1(constants: Constants) -> Unary:
    """`exp(x) - 1`, within 2 ULP even near 0."""
    real: Any = constants.real
    lowest, highest = -2.0 * constants.tanh_limit, constants.exp_limit
    negligible = 2 * constants.fraction_bits
    reduce_exp, exp_rest = make_reduce_exp(constants), make_exp_rest(constants)
    power_of_two, scaled = make_power_of_two(constants), make_scaled(constants)
    exact_sum = make_exact_sum(constants)

    @vy.func
    def expm1(x: real) -> real:
        n, r, tail = reduce_exp(min(max(x, lowest), highest))
        head, lost = exact_sum(1.0, -power_of_two(-min(n, negligible)))
        head, also_lost = exact_sum(head, r)
        return vy.copysign(scaled(head + (exp_rest(r, tail) + (lost + also_lost)), n), x)

    return expm1


def make_tanh(constants: Constants) -> Unary:
    """The hyperbolic tangent of `x`, within 2 ULP."""
    real: Any = constants.real
    series_limit, limit = constants.tanh_series_limit, constants.tanh_limit
    series = make_polynomial(constants, constants.tanh_series)
    unscaled_exp, power_of_two = make_unscaled_exp(constants), make_power_of_two(constants)

    @vy.func
    def tanh(x: real) -> real:
        # Neighbouring lanes often need different forms, so computing both beats branching.
        size, square = abs(x), x * x
        small = vy.fma(size * square, series(square), size)
        near_one, exponent = unscaled_exp(vy.select(size > limit, 2.0 * limit, size + size), 0.0)
        reciprocal = 1.0 / vy.fma(near_one, power_of_two(exponent), 1.0)
        large = vy.fma(-2.0, reciprocal, 1.0)
        return vy.copysign(vy.select(size < series_limit, small, large), x)

    return tanh
