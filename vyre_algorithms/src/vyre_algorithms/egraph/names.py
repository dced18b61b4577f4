"""The text that goes with the numbers of nodes, classes and operators."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

import vyre_core as vy
from vyre_algorithms._integers import MAX_U32, Words
from vyre_core.plugin import shown


class Numerals(Sequence[str]):
    """Numbers as text, made on demand, so that millions of ids take no memory."""

    def __init__(self, numbers: range | Words) -> None:
        self.numbers = numbers

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: Any) -> Any:
        found = self.numbers[index]
        return Numerals(found) if isinstance(found, range | np.ndarray) else str(found)

    def only(self, places: Words) -> Numerals:
        """Those at some places. A range must count from 0."""
        return Numerals(places if isinstance(self.numbers, range) else self.numbers[places])


class Joined(Sequence[str]):
    """One sequence of ids, and then another."""

    def __init__(self, first: Sequence[str], second: Sequence[str]) -> None:
        self._first, self._second = first, second

    def __len__(self) -> int:
        return len(self._first) + len(self._second)

    def __getitem__(self, index: Any) -> Any:
        place, split = range(len(self))[index], len(self._first)
        if isinstance(place, range):
            return [self[each] for each in place]
        return self._first[place] if place < split else self._second[place - split]


def with_more(ids: Sequence[str], count: int, taken: Iterable[str]) -> Sequence[str]:
    """The ids, and `count` new ones: numbers that come after all those `taken` in `class_order`."""
    if not count:
        return ids
    last = max(taken, key=class_order, default="")
    is_numeral = last.isascii() and last.isdigit() and not last.startswith("0")
    start = int(last) + 1 if is_numeral else 10 ** len(last) if last not in ("", "0") else len(last)
    if isinstance(ids, Numerals) and start + count <= MAX_U32:
        return Numerals(np.append(ids.numbers, np.arange(start, start + count)).astype(np.uint32))
    return Joined(ids, Numerals(range(start, start + count)))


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
