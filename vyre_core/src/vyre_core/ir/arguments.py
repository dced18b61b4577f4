"""Checks on what callers pass: counts, lists, names and sizes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from vyre_core.errors import BackendError, InvalidInput, InvalidLaunch, InvalidProgram, shown
from vyre_core.ir.types import Triple


def is_count(value: object, low: int, high: float) -> bool:
    """Whether `value` is an integer, and not a `bool`, with `low <= value < high`."""
    whole = type(value) is int or (
        isinstance(value, int | np.integer) and not isinstance(value, bool)
    )
    return whole and low <= int(value) < high  # type: ignore[call-overload]


def listed(
    items: Iterable[Any], what: str, error: type[BackendError] = InvalidLaunch
) -> tuple[Any, ...]:
    """`items`, frozen. A lone array is not taken apart, and a set has no order to keep."""
    if type(items) in (list, tuple) or (
        isinstance(items, Iterable)
        and not isinstance(items, str | bytes | bytearray | memoryview | Set | Mapping)
        and not hasattr(items, "dtype")
    ):
        return tuple(items)
    raise error(
        f"The {what} must be a list, not a {type(items).__name__}.",
        "give them in order in a list, even if there is only one.",
    )


def plain_name(name: object, error: type[BackendError] = InvalidProgram) -> str:
    """A name as an exact `str`: a subclass, such as NumPy's, would change a program's hash."""
    if not isinstance(name, str):
        raise error(f"The name {shown(name)} is not a string.", "give the name as text.")
    return str.__str__(name)


def triple(sizes: object, what: str, least: int, error: type[BackendError]) -> Triple:
    """One to three sizes, x first, padded with ones."""
    given = tuple(sizes) if isinstance(sizes, tuple | list) else (sizes,)
    if not 1 <= len(given) <= 3 or not all(is_count(size, least, 1 << 32) for size in given):
        raise error(
            f"{what} is {shown(sizes)}.",
            f"give one to three integers, x first, each at least {least} and below 2^32.",
        )
    x, y, z = (*map(int, given), 1, 1)[:3]
    return x, y, z


def array_shape(shape: object) -> tuple[int, ...]:
    """A length, or several, as a shape."""
    if type(shape) is int and 0 <= shape < 1 << 63:
        return (shape,)
    lengths = tuple(shape) if isinstance(shape, (tuple, list)) else (shape,)
    if len(lengths) > 32 or False in [is_count(length, 0, 1 << 63) for length in lengths]:
        raise InvalidInput(
            f"{shown(shape)} is not a shape.", "give an integer, 0 or more, or a tuple of them."
        )
    found = tuple(map(int, lengths))
    # An empty array always fits the device, but NumPy has to be able to describe it too.
    if 0 in found and math.prod(filter(None, found)) >= 1 << 60:
        raise InvalidInput(f"The shape {found} is too large.", "make its other axes shorter.")
    return found
