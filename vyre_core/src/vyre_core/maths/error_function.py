"""erf and erfc."""

from __future__ import annotations

from typing import Any

from vyre_core.maths import language as vy
from vyre_core.maths.arithmetic import (
    Unary,
    make_exact_product,
    make_exact_sum,
    make_polynomial,
    make_quotient,
)
from vyre_core.maths.constants import Constants
from vyre_core.maths.exponential import make_scaled, make_unscaled_exp


def make_far_erfc(constants: Constants) -> Unary:
    """erfc, from `erfc_start` on."""
    real: Any = constants.real
    centre, limit = constants.erfc_centre, constants.erfc_limit
    exact_sum, exact_product = make_exact_sum(constants), make_exact_product(constants)
    quotient, series = make_quotient(constants), make_polynomial(constants, constants.erfc_series)
    unscaled_exp, scaled = make_unscaled_exp(constants), make_scaled(constants)

    @vy.func
    def far_erfc(x: real) -> real:
        x = min(x, limit)
        above, above_tail = exact_sum(1.0, series((x - centre) / (x + centre)))
        below, below_tail = exact_sum(x + x, 1.0)
        factor, factor_tail = quotient(above, above_tail, below, below_tail)
        square, square_tail = exact_product(x, x)
        near_one, exponent = unscaled_exp(-square, -square_tail)
        return scaled(vy.fma(near_one, factor, near_one * factor_tail), exponent)

    return far_erfc


def make_erf(constants: Constants) -> Unary:
    """The error function of `x`, within 2 ULP."""
    real: Any = constants.real
    series, far_erfc = make_polynomial(constants, constants.erf_series), make_far_erfc(constants)

    @vy.func
    def erf(x: real) -> real:
        if abs(x) < 1.0:
            return vy.fma(x, series(x * x), x)
        return vy.copysign(1.0 - far_erfc(abs(x)), x)

    return erf


def make_erfc(constants: Constants) -> Unary:
    """`1 - erf(x)`, within 4 ULP even where it is tiny."""
    real: Any = constants.real
    start = constants.erfc_start
    series, far_erfc = make_polynomial(constants, constants.erf_series), make_far_erfc(constants)

    @vy.func
    def erfc(x: real) -> real:
        if abs(x) < start:
            return vy.fma(-x, series(x * x), 1.0 - x)
        beyond = far_erfc(abs(x))
        return 2.0 - beyond if x < 0.0 else beyond

    return erfc
