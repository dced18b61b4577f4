"""The machine behind `check=true`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from vyre_core import CheckFailed
from vyre_core.plugin import Launch
from vyre_reference.checker import reports
from vyre_reference.checker.accesses import Access, Kind, accesses_of
from vyre_reference.checker.history import Race
from vyre_reference.checker.regions import bound_regions, workgroup_regions
from vyre_reference.checker.reports import Party
from vyre_reference.checker.stamps import Stamps
from vyre_reference.grid import Chunk
from vyre_reference.lanes import Lanes
from vyre_reference.machine import Machine
from vyre_reference.values import Indices, Values, canonical, per_lane, subset


class RaceMachine(Machine):
    """Raises `CheckFailed` at the first race."""

    def __init__(self, launch: Launch, subgroup_size: int, bounds: bool) -> None:
        super().__init__(launch, subgroup_size, bounds)
        self._accesses = accesses_of(launch.program)
        has_barriers = "barrier" in launch.program.ops
        self._stamps = Stamps(self.geometry, len(self._accesses.listed), has_barriers)
        self._regions = bound_regions(launch, self._accesses, self._stamps)

    def begin(self, chunk: Chunk) -> None:
        """Move on to a chunk. The history of bound buffers carries over."""
        super().begin(chunk)
        self._forget_workgroup_memory()
        if self._regions:
            self._stamps.begin(chunk)

    def barrier(self, lanes: Lanes) -> None:
        """Order what these workgroups have done before what they do next."""
        super().barrier(lanes)
        if self._regions:
            self._stamps.pass_barrier(lanes)
        if lanes.is_whole:
            self._forget_workgroup_memory()  # None of it can race now, so this only saves time.

    def grid_barrier(self, lanes: Lanes) -> None:
        """Order all that has been done before what follows."""
        super().grid_barrier(lanes)
        self._regions = bound_regions(self.launch, self._accesses, self._stamps)
        self._forget_workgroup_memory()

    def load(self, buffer: str, lanes: Lanes, index: Values) -> Values:
        """Each lane's element of a buffer."""
        if buffer in self._regions:
            self._access(buffer, "read", lanes, index)
        return super().load(buffer, lanes, index)

    def store(self, buffer: str, lanes: Lanes, index: Values, values: Values) -> None:
        """Write each lane's element of a buffer."""
        region = self._regions.get(buffer)
        if region is None:
            super().store(buffer, lanes, index, values)
            return
        elements = self.buffers[buffer].elements
        addresses, inside = self._locate(buffer, lanes, index)
        before = region.bits(elements.take(addresses))
        super().store(buffer, lanes, index, values)
        if not addresses.size:
            return
        stored = canonical(values if inside is None else subset(values, inside))
        bits = region.bits(per_lane(stored.astype(elements.dtype, copy=False), addresses.size))
        cells, stamps = region.cells(addresses), self._stamp(buffer, "write", lanes, inside)
        race = region.history.write(cells, stamps, bits != before)
        if race is None and values.size > 1:
            race = _overwritten(cells, stamps, bits, region.bits(elements.take(addresses)))
        if race:
            raise self._report(race, cells, stamps)

    def atomic(
        self,
        op: str,
        buffer: str,
        lanes: Lanes,
        index: Values,
        operands: Sequence[Values],
        wants_old: bool,
    ) -> Values | None:
        """Apply an atomic in each lane. A load only reads, as does a failed compare-exchange."""
        if buffer not in self._regions:
            return super().atomic(op, buffer, lanes, index, operands, wants_old)
        may_fail = op == "atomic_compare_exchange"
        old = super().atomic(op, buffer, lanes, index, operands, wants_old or may_fail)
        writes: Values = np.array([op != "atomic_load"])
        if may_fail and old is not None:
            writes = old == operands[0]
        if (writers := lanes.where(writes)) is not None:
            self._access(buffer, "atomic write", writers, _chosen(index, writes))
        if (readers := lanes.where(~writes)) is not None:
            self._access(buffer, "atomic read", readers, _chosen(index, ~writes))
        return old if wants_old else None

    def _forget_workgroup_memory(self) -> None:
        self._regions |= workgroup_regions(self.launch, self.buffers, self._accesses, self._stamps)

    def _access(self, buffer: str, kind: Kind, lanes: Lanes, index: Values) -> None:
        region = self._regions[buffer]
        addresses, inside = self._locate(buffer, lanes, index)
        if addresses.size:
            cells, stamps = region.cells(addresses), self._stamp(buffer, kind, lanes, inside)
            if race := region.history.access(kind, cells, stamps):
                raise self._report(race, cells, stamps)

    def _locate(self, buffer: str, lanes: Lanes, index: Values) -> tuple[Indices, Values | None]:
        return self.buffers[buffer].locate(lanes, per_lane(index, lanes.count))

    def _stamp(self, buffer: str, kind: Kind, lanes: Lanes, inside: Values | None) -> Values:
        stamps = self._stamps.of(lanes, self._accesses.tags[Access(self.site, buffer, kind)])
        return self._regions[buffer].per_cell(stamps if inside is None else stamps[inside])

    def _report(self, race: Race, cells: Indices, stamps: Values) -> CheckFailed:
        cell = int(cells[race.place])
        earlier, later = self._party(race.rival, cell), self._party(int(stamps[race.place]), cell)
        is_contended = later.access.kind == "write" and int(np.count_nonzero(cells == cell)) > 1
        return reports.race(self.launch, earlier, later, is_contended)

    def _party(self, stamp: int, cell: int) -> Party:
        workgroup, lane, tag = self._stamps.author(stamp)
        access = self._accesses.listed[tag]
        buffer = self.buffers[access.buffer]
        flat = self._regions[access.buffer].address(cell) % buffer.length
        element = tuple(map(int, np.unravel_index(flat, buffer.shape)))
        return Party(access, element, workgroup, lane)


def _chosen(index: Values, mask: Values) -> Values:
    return index if mask.size == 1 else subset(index, mask)


def _overwritten(cells: Indices, stamps: Values, bits: Values, kept: Values) -> Race | None:
    """A race within one store: a lane whose value is not the one that its cell has kept."""
    lost = bits != kept
    loser = int(lost.argmax())
    if not lost[loser]:
        return None
    winner = int(((cells == cells[loser]) & ~lost).argmax())
    return Race(winner, int(stamps[loser]))
