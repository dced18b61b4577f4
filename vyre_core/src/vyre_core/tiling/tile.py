"""The shape of a tile, and the halo that it needs."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from vyre_core.ir.types import DataType, Triple
from vyre_core.tiling.interior import stored_by
from vyre_core.tiling.stencil import Stencil, reads

# With one axis each subgroup has a tile of its own, and a workgroup holds this many.
_SUBGROUPS_IN_A_LINE = 4
VECTOR_BYTES = 16


class Halo(NamedTuple):
    """The cells at the `low` and the `high` end of each axis of a tile whose values go stale."""

    low: Triple
    high: Triple


class Tile(NamedTuple):
    """A thread holds `columns` by `rows` cells for up to `depth` rounds.

    A `subgroup` lies along x, and a workgroup has `subgroups` of those along y. With three axes it
    walks along z. Rows that are `aligned` to a thread's columns are loaded as vectors.
    """

    columns: int
    rows: int
    subgroup: int
    subgroups: int
    depth: int
    halo: Halo
    is_aligned: bool

    @property
    def cells(self) -> tuple[int, int]:
        """Along x and along y."""
        return self.columns * self.subgroup, self.rows * self.subgroups

    @property
    def core(self) -> tuple[int, int]:
        """The cells along x and along y whose results are kept."""
        x, y = (n - low - high for n, low, high in zip(self.cells, *self.halo, strict=False))
        return x, y

    def workgroup(self, axes: int) -> Triple:
        """Its threads."""
        in_a_line = self.subgroup * _SUBGROUPS_IN_A_LINE
        return (in_a_line, 1, 1) if axes == 1 else (self.subgroup, self.subgroups, 1)

    def width(self, dtype: DataType, parts: int = 1) -> int:
        """How many numbers of a thread's row move as one vector, if a cell has so many `parts`."""
        return math.gcd(VECTOR_BYTES // dtype.itemsize, self.columns * parts)

    def counts(self, shape: tuple[int, ...]) -> tuple[int, int]:
        """How many tiles cover a grid, along x and along y."""
        x, y = (-(-length // core) for length, core in zip((*shape, 1), self.core, strict=False))
        return x, y


def halos(stencil: Stencil) -> Iterator[Halo]:
    """Those of one round, of two, and so on."""
    stages = [(list(reads(stage)), stored_by(stencil, stage)) for stage in stencil.stages]
    sides = [(axis, sign) for sign in (-1, 1) for axis in range(3)]
    stale = [[0] * len(sides) for _ in stencil.fields]
    while True:
        most = [0] * len(sides)
        for read, stored in stages:
            for side, (axis, sign) in enumerate(sides):
                reach = max([0, *(stale[field][side] + sign * at[axis] for field, at in read)])
                for field in stored:
                    stale[field][side] = max(stale[field][side], reach)
                most[side] = max(most[side], reach, *(each[side] for each in stale))
        yield Halo((most[0], most[1], most[2]), (most[3], most[4], most[5]))
