"""The machine behind `bounds=true`."""

from __future__ import annotations

from collections.abc import Sequence

from vyre_reference.checker import reports
from vyre_reference.checker.accesses import Access, Kind
from vyre_reference.checker.reports import Party
from vyre_reference.lanes import Lanes
from vyre_reference.machine import Machine
from vyre_reference.values import Values

_KINDS: dict[str, Kind] = {"load": "read", "store": "write", "atomic_load": "atomic read"}


class BoundsMachine(Machine):
    """Raises `CheckFailed` at the first access outside a buffer."""

    def element(self, buffer: str, op: str, lanes: Lanes, indices: Sequence[Values]) -> Values:
        """The flat index of an access, if it is inside in every lane."""
        flat, found = super().element(buffer, op, lanes, indices), self.buffers[buffer]
        if int(flat.min()) >= 0 and int(flat.max()) < found.length:
            return flat
        place = int(((flat < 0) | (flat >= found.length)).argmax())
        workgroup, lane = divmod(int(lanes.positions[place]), self.chunk.workgroup_lanes)
        access = Access(self.site, buffer, _KINDS.get(op, "atomic write"))
        element = tuple([int(index[place % index.size]) for index in indices])
        party = Party(access, element, self.chunk.first_workgroup + workgroup, lane)
        raise reports.outside(self.launch, party, found.shape)
