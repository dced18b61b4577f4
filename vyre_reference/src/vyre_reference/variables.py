"""Variables, which follow their lanes as these part and rejoin."""

from __future__ import annotations

import numpy as np

from vyre_reference.lanes import Lanes
from vyre_reference.values import Values


class Variable:
    """A value for each of the lanes that declared it. Only those lanes may read or write it.

    The values of the set that used it last are kept packed, so a run of statements on one set
    moves no data. They are spread over a chunk-wide array only when another set comes.
    """

    __slots__ = ("_is_spread", "_lanes", "_packed", "_wide")

    def __init__(self, lanes: Lanes, values: Values) -> None:
        self._lanes = lanes
        self._packed = values
        self._wide: Values | None = None  # None while `_packed` covers every lane in scope.
        self._is_spread = False

    def read(self, lanes: Lanes) -> Values:
        """The values in these lanes."""
        if lanes is self._lanes:
            return self._packed
        if self._wide is None:
            if self._packed.size == 1:
                return self._packed
            if self._lanes.is_whole:
                return self._packed.take(lanes.positions)
        self._packed = self._spread().take(lanes.positions)
        self._lanes = lanes
        return self._packed

    def write(self, lanes: Lanes, values: Values) -> None:
        """Change the values in these lanes."""
        if lanes.is_whole:
            self._wide = None
        elif lanes is not self._lanes:
            self._spread()
        self._lanes, self._packed, self._is_spread = lanes, values, False

    def _spread(self) -> Values:
        if self._wide is None:
            self._wide = np.empty(self._lanes.chunk_size, self._packed.dtype)
        if not self._is_spread:
            places = slice(None) if self._lanes.is_whole else self._lanes.positions
            self._wide[places] = self._packed
            self._is_spread = True
        return self._wide
