"""C's fmod, and on it Python's `%` and `//` for floats. A zero divisor gives NumPy's results."""

from __future__ import annotations

import math
from typing import Any

from vyre_core.maths import language as vy
from vyre_core.maths.arithmetic import Binary
from vyre_core.maths.constants import Constants


def make_fmod(constants: Constants) -> Binary:
    """The exact remainder of `x / y`, with the sign of `x`."""
    real: Any = constants.real
    base = 2.0**constants.fraction_bits

    @vy.func
    def reduced(rest: real, step: real) -> real:
        # The quotient is below `base`, so it is right or 1 too large, and the fma is exact.
        rest = vy.fma(-vy.trunc(rest / step), step, rest)
        return rest + step if rest < 0.0 else rest

    @vy.func
    def fmod(x: real, y: real) -> real:
        rest, divisor = abs(x), abs(y)
        if not (rest < math.inf and divisor > 0.0):
            return math.nan
        # Long division, with a digit in `base` at a time. Most quotients have only one.
        step = divisor
        while rest >= step * base:
            step *= base
        while step > divisor:
            rest = reduced(rest, step)
            step *= 1.0 / base
        return vy.copysign(rest if rest < divisor else reduced(rest, divisor), x)

    return fmod


def make_modulo(constants: Constants) -> Binary:
    """`x % y`, which has the sign of `y`."""
    real: Any = constants.real
    fmod = make_fmod(constants)

    @vy.func
    def modulo(x: real, y: real) -> real:
        rest = fmod(x, y)
        return vy.copysign(rest + y if rest != 0.0 and (rest < 0.0) != (y < 0.0) else rest, y)

    return modulo


def make_floor_quotient(constants: Constants) -> Binary:
    """`x // y`, which goes with `x % y`: `1.0 // 0.1` is 9."""
    real: Any = constants.real
    fmod = make_fmod(constants)

    @vy.func
    def floor_quotient(x: real, y: real) -> real:
        rest = fmod(x, y)
        nearly = (x - rest) / y
        if rest != 0.0 and (rest < 0.0) != (y < 0.0):
            nearly -= 1.0
        whole = vy.floor(nearly)
        if nearly - whole > 0.5:
            whole += 1.0
        return x / y if y == 0.0 else vy.copysign(0.0, x / y) if whole == 0.0 else whole

    return floor_quotient
