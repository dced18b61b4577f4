"""Remembers just enough of the accesses to each cell to tell exactly whether the next one races.

For each kind of access a cell keeps two stamps: the greatest, and the greatest when mirrored.
If several workgroups came, the two name different workgroups. Otherwise they name the first and
the last lane of the latest interval. So a new access is unordered with some earlier one exactly
when it is unordered with one of the two.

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

_REPLACED = ("replaced write", False)


class Race(NamedTuple):
    """The access at `place` among those being made races with the one stamped `rival`."""

    place: int
    rival: int


class History:
    """The accesses to some cells, of the kinds in `recorded`.

    Each method takes a cell and a stamp for every access that one statement makes. Columns are
    named by a kind and by whether they hold mirrored stamps.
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
        for rival in CONFLICTS["write"]:
            if race := self._race_with(rival, rows, stamps, changes if rival == "write" else None):
                return race
        if race := self._race_in(_REPLACED, rows, stamps):
            return race
        self._replace_writes(rows, changes)
        self._record("write", rows, stamps)
        return None

    def _race_with(
        self, kind: Kind, rows: Places, stamps: Values, among: Values | None = None
    ) -> Race | None:
        race = self._race_in((kind, False), rows, stamps, among)
        return race or self._race_in((kind, True), rows, stamps, among)

    def _race_in(
        self, name: tuple[str, bool], rows: Places, stamps: Values, among: Values | None = None
    ) -> Race | None:
        column = self._shadow.columns.get(name)
        if column is None:
            return None
        earlier = gather(column, rows)
        if not np.count_nonzero(earlier):
            return None
        mirror = self._stamps.mirror if name[1] else 0
        racing = self._stamps.are_unordered(earlier, stamps ^ mirror if mirror else stamps)
        if among is not None:
            racing &= among
        place = int(racing.argmax())
        return Race(place, int(earlier[place]) ^ mirror) if racing[place] else None

    def _record(self, kind: Kind, rows: Places, stamps: Values) -> None:
        raise_to(self._shadow.column((kind, False)), rows, stamps)
        raise_to(self._shadow.column((kind, True)), rows, stamps ^ self._stamps.mirror)

    def _replace_writes(self, rows: Places, changes: Values) -> None:
        writes = self._shadow.columns.get(("write", False))
        if writes is None:
            return
        places = (changes & (gather(writes, rows) != 0)).nonzero()[0]
        if places.size:
            changed = places + rows.start if isinstance(rows, slice) else rows.take(places)
            self._shadow.column(_REPLACED)[changed] = writes.take(changed)
            writes[changed] = self._shadow.column(("write", True))[changed] = 0
