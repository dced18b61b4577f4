"""The operators that change a value's type."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from vyre_core import DataType
from vyre_reference.values import Values, canonical


def _cast(target: DataType, x: Values) -> Values:
    if x.dtype.kind == "f" and target.is_integer:
        return _saturated(target, x)
    # This is C's conversion: low bits between integers, and a single rounding to a float.
    return x.astype(target.numpy, copy=False)


def _saturated(target: DataType, x: Values) -> Values:
    least, greatest = target.bounds
    # Zero and powers of two are exact as floats, which `greatest` itself may not be.
    too_high = x >= float(greatest + 1)
    convertible = np.where(too_high | np.isnan(x), 0, np.maximum(x, float(least)))
    return np.where(too_high, target.numpy.type(greatest), convertible.astype(target.numpy))


def _bitcast(target: DataType, x: Values) -> Values:
    return canonical(x).view(target.numpy)


MEANINGS: dict[str, Callable[[DataType, Values], Values]] = {"cast": _cast, "bitcast": _bitcast}
