"""pow, with the special cases of C99."""

from __future__ import annotations

import math
from typing import Any

from vyre_core.maths import language as vy
from vyre_core.maths.arithmetic import Binary, make_exact_product
from vyre_core.maths.constants import Constants
from vyre_core.maths.exponential import make_exp_of_pair
from vyre_core.maths.logarithm import make_log_as_pair


def make_pow(constants: Constants) -> Binary:
    """`x` to the power of `y`, within 4 ULP."""
    real: Any = constants.real
    exact_product = make_exact_product(constants)
    exp_of_pair, log_as_pair = make_exp_of_pair(constants), make_log_as_pair(constants)

    @vy.func
    def special_case(x: real, y: real, magnitude: real) -> real:
        """`magnitude` is |x|^y if both are finite and x is not 0, and else means nothing."""
        if x == 1.0 or y == 0.0 or (x == -1.0 and vy.is_inf(y)):
            return 1.0
        if vy.is_nan(x) or vy.is_nan(y):
            return math.nan
        is_whole = vy.trunc(y) == y
        if x == 0.0 or vy.is_inf(x) or vy.is_inf(y):
            magnitude = math.inf if (abs(x) > 1.0) == (y > 0.0) else 0.0
        elif not is_whole:
            return math.nan
        is_odd = is_whole and vy.trunc(0.5 * y) != 0.5 * y
        return vy.copysign(magnitude, x) if is_odd else magnitude

    @vy.func
    def pow(x: real, y: real) -> real:
        log, log_tail = log_as_pair(abs(x))
        product, tail = exact_product(y, log)
        magnitude = exp_of_pair(product, vy.fma(y, log_tail, tail))
        if 0.0 < x < math.inf and vy.is_finite(y):
            return magnitude
        return special_case(x, y, magnitude)

    return pow
