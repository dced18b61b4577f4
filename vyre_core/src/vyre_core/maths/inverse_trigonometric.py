"""atan2, and on it atan, asin and acos."""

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
    make_quotient,
)
from vyre_core.maths.constants import Constants


def make_angle(constants: Constants) -> Callable[[float, float, float, float, bool], float]:
    """The angle of the point (x, y), or of (-x, y) if `is_left`. Both are pairs, not below 0."""
    real: Any = constants.real
    quarter_pi, quarter_pi_tail, _ = (part / 2 for part in constants.half_pi)
    exact_sum, exact_product = make_exact_sum(constants), make_exact_product(constants)
    quotient, series = make_quotient(constants), make_polynomial(constants, constants.atan_series)

    @vy.func
    def angle(y: real, y_tail: real, x: real, x_tail: real, is_left: bool) -> real:
        # The angle is a whole number of eighths of a turn, plus or minus atan(q).
        is_steep = y > x
        if is_steep:
            y, y_tail, x, x_tail = x, x_tail, y, y_tail
        q, tail = quotient(y, y_tail, x, x_tail)
        eighths = real(0)
        if q > 0.5:
            above, lost = exact_sum(1.0, q)
            q, tail = quotient(q - 1.0, tail, above, lost + tail)
            eighths = 1.0
        square = q * q
        tail = vy.fma(q * square, series(square), vy.fma(-square, tail, tail))
        if is_steep:
            eighths, q, tail = 2.0 - eighths, -q, -tail
        if is_left:
            eighths, q, tail = 4.0 - eighths, -q, -tail
        head, lost = exact_product(eighths, quarter_pi)
        head, also_lost = exact_sum(head, q)
        return head + (tail + vy.fma(eighths, quarter_pi_tail, lost + also_lost))

    return angle


def make_atan2(constants: Constants) -> Binary:
    """The angle of the point (x, y), from -pi to pi, within 2 ULP."""
    real: Any = constants.real
    enlargement = 4.0**constants.fraction_bits
    angle = make_angle(constants)

    @vy.func
    def atan2(y: real, x: real) -> real:
        up, across = abs(y), abs(x)
        larger = max(up, across)
        if larger == math.inf:
            up, across = real(up == larger), real(across == larger)
        elif larger == 0.0:
            across = 1.0
        elif larger < 1.0:  # The remainder of the division must not underflow.
            up, across = up * enlargement, across * enlargement
        return vy.copysign(angle(up, 0.0, across, 0.0, vy.copysign(1.0, x) < 0.0), y)

    return atan2


def make_atan(constants: Constants) -> Unary:
    """The angle whose tangent is `x`, within 2 ULP."""
    real: Any = constants.real
    vertical = 4.0**constants.fraction_bits
    angle = make_angle(constants)

    @vy.func
    def atan(x: real) -> real:
        return vy.copysign(angle(min(abs(x), vertical), 0.0, 1.0, 0.0, False), x)

    return atan


def make_other_side(constants: Constants) -> Callable[[float], tuple[float, float]]:
    """`sqrt(1 - x^2)` as a pair."""
    real: Any = constants.real
    exact_sum, exact_product = make_exact_sum(constants), make_exact_product(constants)

    @vy.func
    def other_side(x: real) -> tuple[real, real]:
        square, square_tail = exact_product(x, x)
        rest, tail = exact_sum(1.0, -square)
        rest, tail = exact_sum(rest, tail - square_tail)
        root = vy.sqrt(rest)
        return root, 0.0 if root == 0.0 else (vy.fma(-root, root, rest) + tail) / (root + root)

    return other_side


def make_asin(constants: Constants) -> Unary:
    """The angle whose sine is `x`, within 2 ULP."""
    real: Any = constants.real
    angle, other_side = make_angle(constants), make_other_side(constants)

    @vy.func
    def asin(x: real) -> real:
        side, tail = other_side(x)
        return vy.copysign(angle(abs(x), 0.0, side, tail, False), x)

    return asin


def make_acos(constants: Constants) -> Unary:
    """The angle whose cosine is `x`, within 2 ULP."""
    real: Any = constants.real
    angle, other_side = make_angle(constants), make_other_side(constants)

    @vy.func
    def acos(x: real) -> real:
        side, tail = other_side(x)
        return angle(side, tail, abs(x), 0.0, x < 0.0)

    return acos
