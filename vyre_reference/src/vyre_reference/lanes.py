"""Sets of lanes. A statement works on the set that reaches it, and costs nothing for the rest."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from vyre_reference.values import Indices, Values


class Lanes:
    """Some of a chunk's lanes, and never none: the empty set is `None`.

    `positions` are their places in the chunk, ascending. An operation that leaves the set as it
    was returns the same object, so that `is` tells variables when their values still line up.
    """

    __slots__ = ("chunk_size", "count", "is_whole", "positions")

    def __init__(self, positions: Indices, chunk_size: int) -> None:
        self.positions = positions
        self.count = positions.size
        self.chunk_size = chunk_size
        self.is_whole = self.count == chunk_size

    def where(self, condition: Values) -> Lanes | None:
        """The lanes in which the condition holds."""
        holding = np.count_nonzero(condition)
        if holding == condition.size:
            return self
        if holding == 0:
            return None
        places = condition.nonzero()[0]
        return Lanes(places if self.is_whole else self.positions.take(places), self.chunk_size)

    def split(self, condition: Values) -> tuple[Lanes | None, Lanes | None]:
        """The lanes in which the condition holds, and the others."""
        holding = self.where(condition)
        if holding is self:
            return self, None
        return holding, self if holding is None else self.where(~condition)

    def halves(self) -> tuple[Lanes, Lanes]:
        """The earlier and the later half of two or more lanes."""
        middle = self.count // 2
        earlier, later = self.positions[:middle], self.positions[middle:]
        return Lanes(earlier, self.chunk_size), Lanes(later, self.chunk_size)

    def rejoined(self, parts: Sequence[Lanes | None]) -> Lanes | None:
        """The union of disjoint parts of this set."""
        present = [part for part in parts if part is not None]
        if sum([part.count for part in present]) == self.count:
            return self
        if len(present) <= 1:
            return present[0] if present else None
        positions = np.concatenate([part.positions for part in present])
        positions.sort(kind="stable")  # This kind merges runs that are already in order.
        return Lanes(positions, self.chunk_size)

    def partial_team(self, size: int) -> Indices | None:
        """With the chunk cut into teams of `size`, the members of the first that is incomplete."""
        if self.is_whole:
            return None
        firsts, lasts = self.positions[::size], self.positions[size - 1 :: size]
        if self.count % size == 0 and np.array_equal(firsts // size, lasts // size):
            return None
        teams = self.positions // size
        members: Indices = self.positions[teams == np.flatnonzero(np.bincount(teams) % size)[0]]
        return members
