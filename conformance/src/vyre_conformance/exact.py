"""Floating-point results from exact arithmetic, for what NumPy cannot round once."""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from vyre_conformance.values import Values


def fma(a: Values, b: Values | float, c: Values | float) -> Values:
    """`a * b + c`, rounded once to the type of `a`. Operands and results must be finite."""
    info = np.finfo(a.dtype)
    results = []
    for x, y, z in zip(*(part.tolist() for part in np.broadcast_arrays(a, b, c)), strict=True):
        exact = Fraction(x) * Fraction(y) + Fraction(z)
        # Fractions have no -0, but where the result is zero the floats are exact too.
        results.append(_nearest(exact, info.nmant, info.minexp) if exact else x * y + z)
    return np.array(results, a.dtype)


def _nearest(exact: Fraction, mantissa_bits: int, least_exponent: int) -> float:
    size = abs(exact)
    # The denominator is a power of two, so this is the floor of the logarithm.
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    unit = Fraction(2) ** (max(exponent, least_exponent) - mantissa_bits)
    rounded = float(round(size / unit) * unit)
    return rounded if exact > 0 else -rounded
