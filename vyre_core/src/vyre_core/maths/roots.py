"""hypot and cbrt. Each takes out a power of two, so that nothing overflows or underflows."""

from __future__ import annotations

import math
from typing import Any

from vyre_core.maths import language as vy
from vyre_core.maths.arithmetic import (
    Binary,
    Unary,
    make_exact_product,
    make_nearest_whole,
    make_polynomial,
)
from vyre_core.maths.constants import Constants
from vyre_core.maths.exponential import make_power_of_two
from vyre_core.maths.logarithm import make_decompose


def make_hypot(constants: Constants) -> Binary:
    """`sqrt(x^2 + y^2)`, within 2 ULP, even where the squares would overflow."""
    real: Any = constants.real
    whole: Any = constants.whole
    bias, fraction_bits = constants.bias, constants.fraction_bits
    power_of_two = make_power_of_two(constants)

    @vy.func
    def hypot(x: real, y: real) -> real:
        larger, smaller = max(abs(x), abs(y)), min(abs(x), abs(y))
        exponent = vy.i32(vy.bitcast(larger, whole) >> fraction_bits) - bias
        exponent = min(max(exponent, 1 - bias), bias - 1)
        a, b = larger * power_of_two(-exponent), smaller * power_of_two(-exponent)
        length = vy.sqrt(vy.fma(a, a, b * b)) * power_of_two(exponent)
        return math.inf if vy.is_inf(x) or vy.is_inf(y) else length

    return hypot


def make_cbrt(constants: Constants) -> Unary:
    """The cube root of `x`, within 2 ULP, and exact for a cube."""
    real: Any = constants.real
    rough_steps = tuple(range(constants.bits // 32))
    decompose, third_of = make_decompose(constants), make_nearest_whole(constants, 1 / 3)
    power_of_two, exact_product = make_power_of_two(constants), make_exact_product(constants)
    guess = make_polynomial(constants, constants.cbrt_series)

    @vy.func
    def cbrt(x: real) -> real:
        n, f = decompose(abs(x))
        _, exponent = third_of(n)
        m = (1.0 + f) * power_of_two(vy.i32(n) - 3 * exponent)
        # Each of Newton's steps doubles the bits. The last has an exact residual.
        root = guess(m)
        for _step in rough_steps:
            root = (root + root + m / (root * root)) * (1 / 3)
        square, tail = exact_product(root, root)
        root += vy.fma(-tail, root, vy.fma(-square, root, m)) / (3.0 * square)
        return vy.copysign(root * power_of_two(exponent), x) if 0.0 < abs(x) < math.inf else x

    return cbrt
