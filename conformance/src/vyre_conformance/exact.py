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


def sums(old: Values, cells: Values, terms: Values, is_scatter: bool = False) -> Values:
    """Each element of `old` with the `terms` whose `cells` name it, as docs/semantics.md says."""
    new = old.copy()
    if old.dtype.kind != "f":
        np.add.at(new, cells, terms)
        return new
    order = np.argsort(cells, kind="stable")
    used, starts = np.unique(cells[order], return_index=True)
    for cell, own in zip(used, np.split(terms[order], starts[1:]), strict=False):
        new[cell] = _sum(float(old[cell]), own.tolist(), np.finfo(old.dtype), is_scatter)
    return new


def _sum(old: float, terms: list[float], info: np.finfo[Any], is_scatter: bool) -> float:
    if specials := [value for value in (old, *terms) if not math.isfinite(value)]:
        return math.nan if math.isnan(sum(specials)) else specials[0]
    ratios = (value.as_integer_ratio() for value in (old, *terms))
    units = [above << 1075 - below.bit_length() for above, below in ratios]  # Of 2^-1074.
    if is_scatter and info.bits == 64:
        cut = max((max(map(abs, units)).bit_length() - 1) // 24 - 7, 0) * 24
        units = [abs(each) >> cut << cut if each > 0 else -(-each >> cut << cut) for each in units]
    if total := sum(units):
        return nearest(Fraction(total, 2**1074), info)
    is_minus = old == 0 and all(math.copysign(1, each) < 0 for each in (old, *terms) if each == 0)
    return -0.0 if is_minus else 0.0
