"""How the values of an expression are held for a set of lanes.

`Values` is a flat array with an element for each lane, or with a single element that all the
lanes share. It is never changed once made and is never a view of a buffer, so it may be shared.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Values: TypeAlias = NDArray[Any]
Indices: TypeAlias = NDArray[np.int64]

_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
_SIGNED = {size: np.dtype(f"i{size}") for size in (1, 2, 4, 8)}
_CANONICAL_NAN: dict[int, Values] = {
    4: np.array([0x7FC00000], np.uint32).view(np.float32),
    8: np.array([0x7FF8000000000000], np.uint64).view(np.float64),
}


def unsigned(values: Values) -> Values:
    """The same bits as unsigned integers."""
    return values.view(_UNSIGNED[values.itemsize])


def signed(values: Values) -> Values:
    """The same bits as signed integers."""
    return values.view(_SIGNED[values.itemsize])


def width(values: Values) -> int:
    """The number of bits in each value."""
    return 8 * values.itemsize


def canonical(values: Values) -> Values:
    """The values with every NaN replaced by the one that programs may observe."""
    if values.dtype.kind != "f":
        return values
    is_nan = np.isnan(values)
    if not np.count_nonzero(is_nan):
        return values
    return np.where(is_nan, _CANONICAL_NAN[values.itemsize], values)


def per_lane(values: Values, count: int) -> Values:
    """The values with an element for each of `count` lanes."""
    return values if values.size == count else values.repeat(count)


def subset(values: Values, chosen: Values) -> Values:
    """The values of the lanes that a mask or a list of places picks."""
    return values if values.size == 1 else values[chosen]
