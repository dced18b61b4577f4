"""The machine behind `bounds=true`."""

from __future__ import annotations

from collections.abc import Sequence

from vyre_reference.checker import reports
from vyre_reference.checker.accesses import Access, Kind
from vyre_reference.checker.reports import Party
from vyre_reference.lanes import Lanes
from vyre_reference.machine import Machine
from vyre_reference.values import Values


class BoundsMachine(Machine):
    """Raises `CheckFailed` at the first access outside a buffer."""

    def load(self, buffer: str, lanes: Lanes, index: Values) -> Values:
        """Each lane's element of a buffer."""
        self._require_inside(buffer, "read", lanes, index)
        return super().load(buffer, lanes, index)

    def store(self, buffer: str, lanes: Lanes, index: Values, values: Values) -> None:
        """Write each lane's element of a buffer."""
        self._require_inside(buffer, "write", lanes, index)
        super().store(buffer, lanes, index, values)

    def atomic(
        self,
        op: str,
        buffer: str,
        lanes: Lanes,
        index: Values,
        operands: Sequence[Values],
        wants_old: bool,
    ) -> Values | None:
        """Apply an atomic in each lane."""
        kind: Kind = "atomic read" if op == "atomic_load" else "atomic write"
        self._require_inside(buffer, kind, lanes, index)
        return super().atomic(op, buffer, lanes, index, operands, wants_old)

    def _require_inside(self, buffer: str, kind: Kind, lanes: Lanes, index: Values) -> None:
        length = self.buffers[buffer].length
        if int(index.min()) >= 0 and int(index.max()) < length:
            return
        place = int(((index < 0) | (index >= length)).argmax())
        workgroup, lane = divmod(int(lanes.positions[place]), self.chunk.workgroup_lanes)
        access = Access(self.site, buffer, kind)
        party = Party(access, int(index[place]), self.chunk.first_workgroup + workgroup, lane)
        raise reports.outside(self.launch, party, length)
