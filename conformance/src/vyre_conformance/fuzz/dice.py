"""Random choices that depend on a seed alone."""

from __future__ import annotations

import random
from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np

from vyre_conformance.build import BOOL
from vyre_conformance.values import Values, edges, hashed
from vyre_core import DataType

T = TypeVar("T")


class Dice:
    """Everything comes from `random()`, the one method whose stream Python promises to keep."""

    def __init__(self, *seed: object) -> None:
        self._random = random.Random(repr(seed)).random

    def chance(self, probability: float) -> bool:
        """True this often."""
        return self._random() < probability

    def between(self, low: int, high: int) -> int:
        """An integer from `low` to `high`, both included."""
        return low + int(self._random() * (high - low + 1))

    def pick(self, options: Sequence[T]) -> T:
        """One of the options."""
        return options[self.between(0, len(options) - 1)]

    def weighted(self, weights: Mapping[T, int]) -> T:
        """One of the keys, each in proportion to its weight."""
        return self.pick([option for option, weight in weights.items() for _ in range(weight)])

    def number(self, dtype: DataType) -> int | float:
        """A literal or a scalar: an edge value, or an ordinary one."""
        if dtype is BOOL:
            return self.chance(0.5)
        if self.chance(0.2 if dtype.is_float else 0.5):
            edge: int | float = edges(dtype)[self.between(0, edges(dtype).size - 1)].item()
            return edge
        if dtype.is_float:
            return self.between(-4000, 4000) / 777
        return self.between(max(dtype.bounds[0], -20), 100)

    def data(self, dtype: DataType, count: int, edge_share: float = 0.15) -> Values:
        """The contents of a buffer: ordinary values, with edge values among them."""
        seed = self.between(0, 1 << 30)
        draws = hashed(DataType.U32, count, seed, "draws")
        special = edges(dtype)[draws % edges(dtype).size]
        return np.where(draws < edge_share * 2**32, special, hashed(dtype, count, seed))
