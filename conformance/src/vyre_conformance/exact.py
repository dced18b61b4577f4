"""Floating-point results from exact arithmetic, for what NumPy cannot round once."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any

import numpy as np

from vyre_conformance.values import Values


def fma(a: Values, b: Values | float, c: Values | float) -> Values:
    """`a * b + c`, rounded once to the type of `a`. Operands and results must be finite."""
    info = np.finfo(a.dtype)
    results = []
    for x, y, z in zip(*(part.tolist() for part in np.broadcast_arrays(a, b, c)), strict=True):
        exact = Fraction(x) * Fraction(y) + Fraction(z)
        # Fractions have no -0, but where the result is zero the floats are exact too.
        results.append(nearest(exact, info) if exact else x * y + z)
    return np.array(results, a.dtype)


def nearest(exact: Fraction, info: np.finfo[Any]) -> float:
    """The float nearest to a number other than 0, ties to even. It may be infinite or a zero."""
    size = abs(exact)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= size < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    rounded = round(size / unit) * unit
    magnitude = math.inf if rounded >= 2**info.maxexp else float(rounded)
    return magnitude if exact > 0 else -magnitude
