"""Checks the integers that callers give, alone or in arrays, before they reach a device."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import vyre_core as vy
from vyre_core.plugin import shown

Words = NDArray[np.uint32]

MAX_U32 = 0xFFFFFFFF


def checked_integer(name: str, value: object, least: int, most: int) -> int:
    """`value`, if it is an integer from `least` to `most`."""
    if isinstance(value, int | np.integer) and least <= int(value) <= most:
        return int(value)
    raise vy.InvalidInput(f"{name} is {shown(value)}.", f"give an integer from {least} to {most}.")


def checked_words(name: str, values: Any, most: int = MAX_U32) -> Words:
    """`values` as u32, if they are one row of integers from 0 to `most`."""
    fix = "give a list or a one-axis array of integers."
    array = one_axis(name, values, fix)
    if array.dtype.kind not in "iu":
        # NumPy has chosen one type for all, so only the originals show which is at fault.
        for index, value in enumerate(np.asarray(values, object)):
            checked_integer(f"{name}[{index}]", value, 0, most)
        if array.size and array.dtype.kind == "b":
            raise vy.InvalidInput(f"{name} holds booleans.", fix)
    elif array.size and (array.min() < 0 or array.max() > most):
        index = int(np.argmax((array < 0) | (array > most)))
        checked_integer(f"{name}[{index}]", int(array[index]), 0, most)
    return array.astype(np.uint32, copy=False)


def as_row(values: object) -> object:
    """A lone integer, or any iterable but an array, as a list."""
    if isinstance(values, int | np.integer):
        return [values]
    if isinstance(values, Iterable) and not isinstance(values, np.ndarray):
        return list(values)
    return values


def with_numbers(named: object, number_of: Callable[[str], int]) -> object:
    """Nodes or classes, or pairs of them, with a number in place of each string, which is an id."""

    def numbered(item: object) -> object:
        return number_of(item) if isinstance(item, str) else item

    if isinstance(named, np.ndarray) and named.dtype.kind in "OU":
        named = named.tolist()
    items = as_row(numbered(named))
    if not isinstance(items, list):
        return items
    return [
        [*map(numbered, item)] if isinstance(item, list | tuple) else numbered(item)
        for item in items
    ]


def one_axis(name: str, values: Any, fix: str) -> NDArray[Any]:
    """`values` as an array of any type, if they are one row."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise vy.InvalidInput(f"{name} has rows of different lengths.", fix) from None
    if array.ndim != 1:
        raise vy.InvalidInput(f"{name} has shape {array.shape}.", fix)
    return array


def check_offsets(name: str, offsets: Words, items: str, item_count: int) -> None:
    """Refuse offsets that do not cut all of the `items` into runs."""
    if offsets[0] != 0:
        raise vy.InvalidInput(f"{name}[0] is {offsets[0]}.", "start the offsets at 0.")
    falls = offsets[1:] < offsets[:-1]
    if falls.any():
        index = int(falls.argmax()) + 1
        raise vy.InvalidInput(
            f"{name}[{index}] falls from {offsets[index - 1]} to {offsets[index]}.",
            f"make the offsets the running total of the nodes' {items}.",
        )
    if offsets[-1] != item_count:
        raise vy.InvalidInput(
            f"{name}[{len(offsets) - 1}] is {offsets[-1]}, but there are {item_count} {items}.",
            f"end the offsets at the number of {items}.",
        )
