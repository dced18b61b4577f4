"""What the optimiser's passes keep track of while they rewrite a plan."""

from __future__ import annotations

from vyre_core.optimise.work import most_work
from vyre_core.plan.plan import SLOT, Dispatch
from vyre_core.runtime.driver import DeviceInfo

# Nothing can interrupt a launch, so a long repeat is cut into launches of this many nodes in all
# lanes together, which take some tens of milliseconds.
GPU_SLICE_COST = 1 << 40
CORE_SLICE_COST = 1 << 29
# Fewer lanes than fill a GPU are no quicker.
_GPU_LANES = 1 << 16


class Ledger:
    """The constants that follow a call's scalars, and the cost of each launch that was made."""

    def __init__(self, device: DeviceInfo, scalar_bytes: int) -> None:
        self._scalar_bytes = scalar_bytes
        self._costs: dict[Dispatch, int] = {}
        self._cores = device.cpu_cores
        self.slice_cost = CORE_SLICE_COST if self._cores else GPU_SLICE_COST
        self.packed = bytearray()

    def constants(self, *values: int) -> tuple[int, ...]:
        """The scalar offsets of new constants."""
        start = self._scalar_bytes + len(self.packed)
        self.packed += b"".join(value.to_bytes(SLOT, "little") for value in values)
        return tuple(range(start, start + SLOT * len(values), SLOT))

    def cost(self, step: Dispatch) -> int:
        """The most nodes that one of a launch's lanes runs."""
        return self._costs[step] if step in self._costs else most_work(step.program)

    def costing(self, step: Dispatch, cost: int) -> Dispatch:
        """Record the cost of a launch whose loops end at scalars, and return the launch."""
        self._costs[step] = cost
        return step

    def rounds_in_a_slice(self, step: Dispatch) -> int:
        """How many rounds of a step one launch may hold."""
        lanes = max(step.lanes[0], self._cores or _GPU_LANES)
        return self.slice_cost * (self._cores or 1) // (self.cost(step) * lanes or 1)
