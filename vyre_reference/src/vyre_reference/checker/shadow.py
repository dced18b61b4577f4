"""Numbers kept beside each cell of some memory, at a cost that follows the cells in use."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, TypeAlias

import numpy as np

from vyre_reference.values import Indices, Values

Places: TypeAlias = Indices | slice

# About how many rows of a full column can be zeroed in the time that each of these takes.
_CELL_COST = 128
_LOOKUP_COST = 1 << 14


class Shadow:
    """Named columns of numbers with a row for each cell. A column appears, as zeros, on first use.

    At first only the cells in use have rows, so a few lanes over a huge buffer stay cheap. Once
    looking those up has cost about as much as a row for every cell would, every cell gets one.
    """

    def __init__(self, cells: int, dtype: np.dtype[Any]) -> None:
        self.columns: dict[Hashable, Values] = {}
        self._cells = cells
        self._dtype = dtype
        self._in_use: Indices | None = np.empty(0, np.int64)  # Ascending; None once all have rows.
        self._spent = 0

    def column(self, name: Hashable) -> Values:
        """A column, which holds until the next call of `rows`."""
        if name not in self.columns:
            size = self._cells if self._in_use is None else self._in_use.size
            self.columns[name] = np.zeros(size, self._dtype)
        return self.columns[name]

    def rows(self, cells: Indices) -> Places:
        """The row of each cell, as a slice if they are consecutive."""
        if self._in_use is not None:
            self._spent += _LOOKUP_COST + _CELL_COST * (cells.size + self._in_use.size)
            if self._spent < self._cells:
                self._in_use = self._with_rows_for(self._in_use, cells)
                return self._in_use.searchsorted(cells)
            self._move(self._in_use, self._cells)
            self._in_use = None
        first, last = int(cells[0]), int(cells[-1])
        if last - first == cells.size - 1 and not np.count_nonzero(cells[1:] <= cells[:-1]):
            return slice(first, last + 1)
        return cells

    def _with_rows_for(self, in_use: Indices, cells: Indices) -> Indices:
        # `union1d` takes many times as long, since it hashes.
        merged = np.concatenate([in_use, np.sort(cells)])
        order = merged.argsort(kind="stable")
        merged = merged.take(order)
        is_first = np.ones(merged.size, bool)
        is_first[1:] = merged[1:] != merged[:-1]
        grown: Indices = merged[is_first]
        if grown.size > in_use.size:
            self._move((order[is_first] < in_use.size).nonzero()[0], grown.size)
        return grown

    def _move(self, rows: Indices, size: int) -> None:
        for name, old in self.columns.items():
            self.columns[name] = np.zeros(size, self._dtype)
            self.columns[name][rows] = old


def gather(column: Values, rows: Places) -> Values:
    """The numbers in some rows."""
    return column[rows] if isinstance(rows, slice) else column.take(rows)


def raise_to(column: Values, rows: Places, numbers: Values) -> None:
    """Leave in each row the greatest of what it holds and what it is given."""
    if isinstance(rows, slice):
        np.maximum(column[rows], numbers, out=column[rows])
    else:
        np.maximum.at(column, rows, numbers)
