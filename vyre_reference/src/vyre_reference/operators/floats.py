"""The operators on floats."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from vyre_reference.operators.fma import fma
from vyre_reference.values import Values, canonical, unsigned


def _min(a: Values, b: Values) -> Values:
    # Equal floats differ at most in a zero's sign, and NumPy may pick either.
    return np.where(a == b, (unsigned(a) | unsigned(b)).view(a.dtype), np.minimum(a, b))


def _max(a: Values, b: Values) -> Values:
    return np.where(a == b, (unsigned(a) & unsigned(b)).view(a.dtype), np.maximum(a, b))


def _copysign(magnitude: Values, sign: Values) -> Values:
    result: Values = np.copysign(magnitude, canonical(sign))
    return result


MEANINGS: dict[str, Callable[..., Values]] = {
    "div": np.divide,
    "min": _min,
    "max": _max,
    "sqrt": np.sqrt,
    "fma": fma,
    "copysign": _copysign,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "round": np.rint,
    "is_nan": np.isnan,
    "is_inf": np.isinf,
    "is_finite": np.isfinite,
}
