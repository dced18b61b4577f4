"""sinh and cosh."""

from __future__ import annotations

from typing import Any

from vyre_core.maths import language as vy
from vyre_core.maths.arithmetic import Binary, Unary, make_exact_sum
from vyre_core.maths.constants import Constants
from vyre_core.maths.exponential import (
    make_exp_rest,
    make_power_of_two,
    make_reduce_exp,
    make_scaled,
)


def make_half_sum(constants: Constants) -> Binary:
    """`(exp(x) + sign * exp(-x)) / 2`, for an x that is not negative."""
    real: Any = constants.real
    limit, negligible = constants.exp_limit, 2 * constants.fraction_bits
    reduce_exp, exp_rest = make_reduce_exp(constants), make_exp_rest(constants)
    power_of_two, scaled = make_power_of_two(constants), make_scaled(constants)
    exact_sum = make_exact_sum(constants)

    @vy.func
    def half_sum(x: real, sign: real) -> real:
        # This is 2^(n - 1) (exp(r) + weight exp(-r)), summed from the largest terms down.
        n, r, tail = reduce_exp(min(x, limit))
        weight = sign * power_of_two(-min(2 * n, negligible))
        head, lost = exact_sum(1.0, weight)
        head, also_lost = exact_sum(head, r)
        rest = vy.fma(weight, exp_rest(-r, -tail), exp_rest(r, tail)) + (lost + also_lost)
        return scaled(head + vy.fma(weight, -r, rest), n - 1)

    return half_sum


def make_sinh(constants: Constants) -> Unary:
    """The hyperbolic sine of `x`, within 2 ULP."""
    real: Any = constants.real
    half_sum = make_half_sum(constants)

    @vy.func
    def sinh(x: real) -> real:
        return vy.copysign(half_sum(abs(x), -1.0), x)

    return sinh


def make_cosh(constants: Constants) -> Unary:
    """The hyperbolic cosine of `x`, within 2 ULP."""
    real: Any = constants.real
    half_sum = make_half_sum(constants)

    @vy.func
    def cosh(x: real) -> real:
        return half_sum(abs(x), 1.0)

    return cosh
