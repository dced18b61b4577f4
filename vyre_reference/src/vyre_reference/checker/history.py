"""Remembers just enough of the accesses to each cell to tell exactly whether the next one races.

For each kind of access a cell keeps two stamps: the greatest, and the greatest when mirrored.
If several workgroups came, the two name different workgroups. Otherwise they name the first and
the last lane of the latest interval. So a new access is unordered with some earlier one exactly
when it is unordered with one of the two. Until lanes share some cell the two would name one
lane, and the second is left out.

Plain writes are kept only since the cell's value last changed, along with one write of the value
before. That is enough, since checking stops at the first race: the write that changed the value
was ordered after all earlier ones, so whatever is unordered with those is unordered with it too.
"""

from __future__ import annotations

from collections.abc import Set
from typing import NamedTuple

import numpy as np

from vyre_reference.checker.accesses import CONFLICTS, Kind
from vyre_reference.checker.shadow import Places, Shadow, gather, raise_to
from vyre_reference.checker.stamps import Stamps
from vyre_reference.values import Indices, Values

_REPLACED = "replaced write"


class Race(NamedTuple):
    """The access at `place` among those being made races with the one stamped `rival`."""

    place: int
    rival: int


class History:
    """The accesses to some cells, of the kinds in `recorded`.

    Each method takes a cell and a stamp for every access that one statement makes. Columns are
    named by a kind and by the mask that their stamps are mirrored with.
    """

    def __init__(self, cells: int, recorded: Set[Kind], stamps: Stamps) -> None:
        self._shadow = Shadow(cells, stamps.dtype)
        self._recorded = recorded
        self._stamps = stamps

    def access(self, kind: Kind, cells: Indices, stamps: Values) -> Race | None:
        """Add accesses other than plain writes, unless one races."""
        rows = self._shadow.rows(cells)
        for rival in CONFLICTS[kind]:
            if race := self._race_with(rival, rows, stamps):
                return race
        if kind in self._recorded:
            self._record(kind, rows, stamps)
        return None

    def write(self, cells: Indices, stamps: Values, changes: Values) -> Race | None:
        """Add plain writes, unless one races with an earlier statement's access.

        `changes` says which of them differ from what their cell held.
        """
        rows = self._shadow.rows(cells)
        # Atomics come first: only without a race on them does a cell hold its last plain write.
        for rival in ("atomic write", "atomic read", "read"):
            if race := self._race_with(rival, rows, stamps):
                return race
        places, changed = self._replacing(rows, changes)
        if places.size and (race := self._race_with("write", changed, stamps.take(places))):
            return Race(int(places[race.place]), race.rival)
        # Only now, since a write that changes the value may be bringing the replaced one back.
        if race := self._race_with(_REPLACED, rows, stamps):
            return race
        if places.size:
            self._retire_writes(changed)
        self._record("write", rows, stamps)
        return None

    def _race_with(self, kind: str, rows: Places, stamps: Values) -> Race | None:
        for mirror in (0, self._stamps.mirror):
            column = self._shadow.columns.get((kind, mirror))
            if column is None or not np.count_nonzero(earlier := gather(column, rows)):
                break
            racing = self._stamps.are_unordered(earlier, stamps ^ mirror)
            if racing[place := int(racing.argmax())]:
                return Race(place, int(earlier[place]) ^ mirror)
        return None

    def _record(self, kind: Kind, rows: Places, stamps: Values) -> None:
        mirror, greatest = self._stamps.mirror, self._shadow.column((kind, 0))
        if (kind, mirror) not in self._shadow.columns:
            if self._take_over(greatest, rows, stamps):
                return
            mirrored = self._shadow.column((kind, mirror))
            np.bitwise_xor(greatest, mirror, out=mirrored, where=greatest != 0)
        raise_to(greatest, rows, stamps)
        raise_to(self._shadow.column((kind, mirror)), rows, stamps ^ mirror)

    def _take_over(self, column: Values, rows: Places, stamps: Values) -> bool:
        """Try to give each row its stamp, which will do if each cell has one lane at a time."""
        if np.count_nonzero(self._stamps.are_unordered(gather(column, rows), stamps)):
            return False
        column[rows] = stamps
        return isinstance(rows, slice) or not np.count_nonzero(column.take(rows) != stamps)

    def _replacing(self, rows: Places, changes: Values) -> tuple[Indices, Places]:
        """The places and the rows of the writes that change what an earlier write stored."""
        writes = self._shadow.columns.get(("write", 0))
        if writes is None or not np.count_nonzero(changes):
            return np.empty(0, np.int64), rows
        places = (changes & (gather(writes, rows) != 0)).nonzero()[0]
        if places.size == changes.size:
            return places, rows
        return places, places + rows.start if isinstance(rows, slice) else rows.take(places)

    def _retire_writes(self, rows: Places) -> None:
        writes = self._shadow.column(("write", 0))
        self._shadow.column((_REPLACED, 0))[rows] = gather(writes, rows)
        writes[rows] = 0
        if (mirrored := self._shadow.columns.get(("write", self._stamps.mirror))) is not None:
            mirrored[rows] = 0
