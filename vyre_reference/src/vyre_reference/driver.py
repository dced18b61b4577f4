"""The device: memory is NumPy arrays of bytes, and a launch has finished when it returns."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from vyre_core import Program
from vyre_core.plugin import DeviceInfo, HostMemory, Launch, Limits
from vyre_reference.checker.races import RaceMachine
from vyre_reference.host import warm_allocator
from vyre_reference.kernel import Kernel
from vyre_reference.machine import Machine


class ReferenceDriver(HostMemory):
    """Runs programs with NumPy. Its launch limits are a GPU's, so what runs here runs there."""

    def __init__(
        self, subgroup_size: int, *, races: bool, bounds: bool, nans: bool, lower: str | None = None
    ) -> None:
        super().__init__()
        limits = Limits(
            max_workgroup_lanes=1024,
            max_workgroup=(1024, 1024, 64),
            max_grid=(2**31 - 1, 65535, 65535),
            max_workgroup_bytes=48 << 10,
            max_allocation_bytes=self.capacity,
        )
        self.takes_programs_as_written = lower is None
        self.device = DeviceInfo(
            f"NumPy {np.__version__}",
            limits,
            1 if lower == "cpu" else subgroup_size,
            cpu_cores=2 if lower == "cpu" else 0,
            vector_bytes=16 if lower in ("cpu", "gpu") else 0,
            converts_halves=lower == "gpu",
        )
        self._machine_type = RaceMachine if races else Machine
        self._bounds, self._nans = bounds, nans
        warm_allocator()

    def allocate_empty(self, nbytes: int) -> NDArray[np.uint8]:
        """Memory that shows it if it is neither cleared nor overwritten."""
        memory = super().allocate_empty(nbytes)
        try:
            memory.fill(0xA5)
        except BaseException:  # Ctrl-C may strike during a long fill.
            self.free(memory)
            raise
        return memory

    def compile(self, program: Program) -> Kernel:
        """Make a program ready to launch."""
        return Kernel(program, self._nans)

    def launch(self, kernel: Kernel, launch: Launch) -> None:
        """Run a kernel to its end."""
        # Overflow, NaN and division by zero all have defined results, so none is an error.
        with np.errstate(all="ignore"):
            kernel.run(self._machine_type(launch, self.device.subgroup_size, self._bounds))
