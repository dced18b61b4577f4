"""Sorts pieces of memory into groups that share bytes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

Item = TypeVar("Item")


def overlapping(
    items: Iterable[Item], bounds: Callable[[Item], tuple[int, int]]
) -> list[list[Item]]:
    """Groups of items that overlap, directly or through others, all in order of address.

    `bounds` gives the address of an item's first byte, and of the one after its last.
    """
    groups: list[list[Item]] = []
    reach = 0
    for item in sorted(items, key=lambda item: bounds(item)[0]):
        low, high = bounds(item)
        if low >= reach:
            groups.append([])
        groups[-1].append(item)
        reach = max(reach, high)
    return groups
