"""log, and the more precise logarithm that pow, log2, log10 and log1p are built on.

Both write x as 2^n (1 + f) with f small, and use log(1 + f) = 2 atanh(s) where s = f / (2 + f).
"""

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
    make_polynomial,
)
from vyre_core.maths.constants import Constants


def make_split(constants: Constants) -> Callable[[float], tuple[float, float]]:
    """`n` and `f` for a positive, normal x, with sqrt(1/2) <= 1 + f < sqrt(2)."""
    real: Any = constants.real
    whole: Any = constants.whole
    fraction_bits, sqrt_half_bits = constants.fraction_bits, constants.sqrt_half_bits

    @vy.func
    def split(x: real) -> tuple[real, real]:
        bits = vy.bitcast(x, whole)
        exponent = (bits - sqrt_half_bits) >> fraction_bits
        near_one = vy.bitcast(bits - (exponent << fraction_bits), real)
        return real(vy.i32(exponent)), near_one - 1.0

    return split


def make_decompose(constants: Constants) -> Callable[[float], tuple[float, float]]:
    """The same for any positive, finite x."""
    real: Any = constants.real
    fraction_bits, least_normal = constants.fraction_bits, 2.0 ** (1 - constants.bias)
    split = make_split(constants)

    @vy.func
    def decompose(x: real) -> tuple[real, real]:
        is_subnormal = x < least_normal
        n, f = split(vy.select(is_subnormal, x * 2.0**fraction_bits, x))
        return vy.select(is_subnormal, n - fraction_bits, n), f

    return decompose


def make_log_of_parts(constants: Constants) -> Binary:
    """The natural logarithm of 2^n (1 + f)."""
    real: Any = constants.real
    ln2_head, ln2_tail = constants.ln2
    series = make_polynomial(constants, constants.log_series)

    @vy.func
    def log_of_parts(n: real, f: real) -> real:
        s = f / (2.0 + f)
        square = s * s
        # Writing 2s as f - sf leaves the exact f in the lead, and the error of s in a small term.
        correction = vy.fma(s, vy.fma(square, series(square), -f), n * ln2_tail)
        return vy.fma(n, ln2_head, f) + correction

    return log_of_parts


def make_log(constants: Constants) -> Unary:
    """The natural logarithm of `x`, within 2 ULP."""
    real: Any = constants.real
    decompose, log_of_parts = make_decompose(constants), make_log_of_parts(constants)

    @vy.func
    def log(x: real) -> real:
        if not 0.0 < x < math.inf:
            return -math.inf if x == 0.0 else x if x > 0.0 else math.nan
        return log_of_parts(*decompose(x))

    return log


def make_log_as_pair(constants: Constants) -> Callable[[float], tuple[float, float]]:
    """The logarithm of a positive, finite x, with as many extra bits as an exponent has."""
    real: Any = constants.real
    ln2_head, ln2_tail = constants.ln2
    two_thirds, two_thirds_tail = constants.two_thirds
    decompose = make_decompose(constants)
    exact_sum, exact_product = make_exact_sum(constants), make_exact_product(constants)
    rest_of_series = make_polynomial(constants, (*constants.precise_log_series, two_thirds_tail))

    @vy.func
    def log_as_pair(x: real) -> tuple[real, real]:
        n, f = decompose(x)
        reciprocal = 1.0 / (2.0 + f)
        s = f * reciprocal
        s_tail = vy.fma(-s, f, vy.fma(-2.0, s, f)) * reciprocal

        square, square_tail = exact_product(s, s)
        cube, cube_tail = exact_product(square, s)
        cube_tail = vy.fma(square_tail, s, cube_tail)
        term, tail = exact_product(cube, two_thirds)
        tail = vy.fma(cube_tail, two_thirds, tail)
        tail = vy.fma(cube, rest_of_series(square), tail)
        # The slope of 2 atanh(s) is 2 (1 + s^2 + s^4 + ...).
        tail = vy.fma(s_tail + s_tail, 1.0 + vy.fma(square, square, square), tail)

        head, lost = exact_sum(s + s, term)
        head, also_lost = exact_sum(n * ln2_head, head)
        return exact_sum(head, vy.fma(n, ln2_tail, tail + lost + also_lost))

    return log_as_pair


def make_log_times(constants: Constants, factor: tuple[float, float]) -> Unary:
    """The logarithm of any x, times a positive pair."""
    real: Any = constants.real
    factor_head, factor_tail = factor
    log_as_pair = make_log_as_pair(constants)

    @vy.func
    def log_times(x: real) -> real:
        if not 0.0 < x < math.inf:
            return -math.inf if x == 0.0 else x if x > 0.0 else math.nan
        head, tail = log_as_pair(x)
        return vy.fma(head, factor_head, vy.fma(head, factor_tail, tail * factor_head))

    return log_times


def make_log2(constants: Constants) -> Unary:
    """The logarithm of `x` to base 2, within 2 ULP, and exact for a power of 2."""
    return make_log_times(constants, constants.over_ln2)


def make_log10(constants: Constants) -> Unary:
    """The logarithm of `x` to base 10, within 2 ULP, and exact for a power of 10."""
    return make_log_times(constants, constants.over_ln10)


def make_log1p(constants: Constants) -> Unary:
    """`log(1 + x)`, within 2 ULP even near 0."""
    real: Any = constants.real
    exact_sum, log_as_pair = make_exact_sum(constants), make_log_as_pair(constants)

    @vy.func
    def log1p(x: real) -> real:
        if not -1.0 < x < math.inf:
            return -math.inf if x == -1.0 else x if x > 0.0 else math.nan
        rounded, lost = exact_sum(max(x, 1.0), min(x, 1.0))
        head, tail = log_as_pair(rounded)
        return vy.copysign(head + (tail + lost / rounded), x)

    return log1p
