"""`a * b + c` rounded once, which NumPy does not offer.

Both widths rest on rounding to odd: an inexact result is given an odd last bit. It then cannot
pass for a tie, so rounding it again to at least two fewer bits is as good as rounding once.
"""

from __future__ import annotations

import numpy as np

from vyre_reference.values import Values, signed

# An addend this many binades from the product only decides which way the larger one rounds.
_FAR = 200
_LEAST_NORMAL = 2.0**-1022
_HALF_LEAST_SUBNORMAL_EXPONENT = -1075


def fma(a: Values, b: Values, c: Values) -> Values:
    """The exact `a * b + c`, rounded to nearest even."""
    if a.dtype == np.float64:
        return _fma_f64(a, b, c)
    exact_product = a.astype(np.float64) * b.astype(np.float64)
    return _sum_to_odd(exact_product, c.astype(np.float64)).astype(np.float32)


def _fma_f64(a: Values, b: Values, c: Values) -> Values:
    # Working on fractions near 1 keeps every intermediate clear of overflow and underflow.
    a_fraction, a_exponent = np.frexp(a)
    b_fraction, b_exponent = np.frexp(b)
    c_fraction, c_exponent = np.frexp(c)
    exponent = a_exponent + b_exponent
    gap = c_exponent - exponent
    addend = np.ldexp(c_fraction, np.clip(gap, -_FAR, _FAR))

    product, product_error = _two_product(a_fraction, b_fraction)
    head, head_error = _two_sum(addend, product)
    total, error = _two_sum(head, _sum_to_odd(head_error, product_error))
    result = _scaled(total, error, exponent)

    result = np.where((gap > _FAR) | ~np.isfinite(c), c, result)
    result = np.where(c == 0, a * b, result)
    has_plain_product = (a == 0) | (b == 0) | ~np.isfinite(a) | ~np.isfinite(b)
    return np.where(has_plain_product, a * b + c, result)


def _scaled(total: Values, error: Values, exponent: Values) -> Values:
    """`(total + error) * 2**exponent` rounded once, where `total` is the rounded sum."""
    result: Values = np.ldexp(total, exponent)
    if not np.count_nonzero(np.abs(result) <= _LEAST_NORMAL):
        return result
    # A subnormal is rounded a second time. That errs only at a tie, which `error` must break.
    lost = np.abs(total - np.ldexp(result, -exponent))
    half_step = np.ldexp(1.0, _HALF_LEAST_SUBNORMAL_EXPONENT - exponent)
    is_false_tie = (lost == half_step) & (lost != 0) & (error != 0)
    nudged = np.nextafter(total, np.copysign(np.inf, error))
    return np.where(is_false_tie, np.ldexp(nudged, exponent), result)


def _two_sum(a: Values, b: Values) -> tuple[Values, Values]:
    """The rounded sum, and exactly what the rounding lost (Knuth)."""
    total = a + b
    b_kept = total - a
    return total, (a - (total - b_kept)) + (b - b_kept)


def _two_product(a: Values, b: Values) -> tuple[Values, Values]:
    """The rounded product, and exactly what the rounding lost (Dekker)."""
    product = a * b
    a_high, a_low = _halves(a)
    b_high, b_low = _halves(b)
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def _halves(x: Values) -> tuple[Values, Values]:
    """Two floats of at most 26 bits each that add up to `x`."""
    lifted = x * (2.0**27 + 1)
    high = lifted - (lifted - x)
    return high, x - high


def _sum_to_odd(a: Values, b: Values) -> Values:
    total, error = _two_sum(a, b)
    is_inexact = np.abs(error) > 0  # False also for the NaN that an infinite sum leaves.
    overshot = is_inexact & (np.signbit(error) != np.signbit(total))
    bits: Values = (signed(total) - overshot) | is_inexact
    return bits.view(np.float64)
