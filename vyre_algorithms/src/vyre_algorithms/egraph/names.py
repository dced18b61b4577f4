"""The text that goes with the numbers of nodes, classes and operators."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

import vyre_core as vy
from vyre_algorithms._integers import Words
from vyre_core.plugin import shown


class Numerals(Sequence[str]):
    """Numbers as text, made on demand, so that millions of ids take no memory."""

    def __init__(self, numbers: range | Words) -> None:
        self._numbers = numbers

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: Any) -> Any:
        found = self._numbers[index]
        return Numerals(found) if isinstance(found, range | np.ndarray) else str(found)

    def only(self, places: Words) -> Numerals:
        """Those at some places. A range must count from 0."""
        return Numerals(places if isinstance(self._numbers, range) else self._numbers[places])


def class_order(class_id: str) -> tuple[int, str]:
    """The key that orders ids. Shorter ones come first, so that "9" is less than "10"."""
    return len(class_id), class_id


def checked_operators(operators: object) -> tuple[str, ...]:
    """The operators' names, if they are distinct strings."""
    fix = "give a list with a different string for each operator."
    if isinstance(operators, str) or not isinstance(operators, Iterable):
        raise vy.InvalidInput(f"operators is {shown(operators)}.", fix)
    names = tuple(operators)
    for index, name in enumerate(names):
        if not isinstance(name, str):
            raise vy.InvalidInput(f"operators[{index}] is {shown(name)}.", fix)
    for name, count in Counter(names).items():
        if count > 1:
            raise vy.InvalidInput(f"operators has {shown(name)} {count} times.", fix)
    return names
