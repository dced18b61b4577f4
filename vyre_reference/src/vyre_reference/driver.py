"""The device: memory is NumPy arrays of bytes, and a launch has finished when it returns."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyre_core import OutOfMemory, Program
from vyre_core.plugin import Adopted, DeviceInfo, Launch, Limits
from vyre_reference.checker.races import RaceMachine
from vyre_reference.host import memory_capacity, warm_allocator
from vyre_reference.kernel import Kernel
from vyre_reference.machine import Machine


class ReferenceDriver:
    """Runs programs with NumPy. Its launch limits are a GPU's, so what runs here runs there."""

    def __init__(
        self, subgroup_size: int, *, races: bool, bounds: bool, nans: bool, lower: str | None = None
    ) -> None:
        limits = Limits(
            max_workgroup_lanes=1024,
            max_workgroup=(1024, 1024, 64),
            max_grid=(2**31 - 1, 65535, 65535),
            max_workgroup_bytes=48 << 10,
            max_allocation_bytes=memory_capacity(),
        )
        self.takes_programs_as_written = lower is None
        self.device = DeviceInfo(
            f"NumPy {np.__version__}",
            limits,
            1 if lower == "cpu" else subgroup_size,
            cpu_cores=2 if lower == "cpu" else 0,
            vector_bytes=16 if lower in ("cpu", "gpu") else 0,
        )
        self._free_bytes = limits.max_allocation_bytes
        self._machine_type = RaceMachine if races else Machine
        self._bounds, self._nans = bounds, nans
        warm_allocator()

    def allocate(self, nbytes: int) -> NDArray[np.uint8]:
        """Zero-filled memory."""
        return self._allocate(nbytes, 0)

    def allocate_empty(self, nbytes: int) -> NDArray[np.uint8]:
        """Memory that shows it if it is neither cleared nor overwritten."""
        return self._allocate(nbytes, 0xA5)

    def clear(self, memory: NDArray[np.uint8], nbytes: int) -> None:
        """Fill memory with zeros."""
        memory.fill(0)

    def _allocate(self, nbytes: int, byte: int) -> NDArray[np.uint8]:
        # The system hands out zeros lazily, and would kill the process only when they are used.
        if nbytes > self._free_bytes:
            raise OutOfMemory(
                f"{nbytes:,} bytes cannot fit: {self._free_bytes:,} of the host's memory are left.",
                "free arrays that are no longer needed, or work on smaller pieces.",
            )
        memory = np.zeros(nbytes, np.uint8)
        if byte:
            memory.fill(byte)
        # Counted last, or Ctrl-C during a long fill would lose these bytes for good.
        self._free_bytes -= nbytes
        return memory

    def free(self, memory: NDArray[np.uint8]) -> None:
        """Count the memory as free. It goes when core drops the array."""
        self._free_bytes += memory.size

    def address(self, memory: NDArray[np.uint8]) -> int:
        """Where the bytes are on the host."""
        return memory.ctypes.data

    def adopt(self, source: Any) -> Adopted:
        """Share the memory of a NumPy array, or of any other array on the host."""
        array = np.from_dlpack(source)
        if not array.flags.c_contiguous:
            raise BufferError("it is not contiguous in row-major order.")
        self._free_bytes -= array.nbytes
        memory = array.reshape(-1).view(np.uint8)
        return Adopted(memory, array.dtype, array.shape, array.flags.writeable)

    def expose(
        self,
        memory: NDArray[np.uint8],
        byte_offset: int,
        dtype: np.dtype[Any],
        shape: tuple[int, ...],
    ) -> NDArray[Any]:
        """A NumPy view of the memory."""
        return np.ndarray(shape, dtype, memory, byte_offset)

    def write(self, memory: NDArray[np.uint8], byte_offset: int, data: memoryview) -> None:
        """Copy bytes in."""
        memory.data[byte_offset : byte_offset + data.nbytes] = data

    def read(self, memory: NDArray[np.uint8], byte_offset: int, into: memoryview) -> None:
        """Copy bytes out."""
        into[:] = memory.data[byte_offset : byte_offset + into.nbytes]

    def compile(self, program: Program) -> Kernel:
        """Make a program ready to launch."""
        return Kernel(program, self._nans)

    def launch(self, kernel: Kernel, launch: Launch) -> None:
        """Run a kernel to its end."""
        # Overflow, NaN and division by zero all have defined results, so none is an error.
        with np.errstate(all="ignore"):
            kernel.run(self._machine_type(launch, self.device.subgroup_size, self._bounds))

    def wait(self) -> None:
        """Return at once, since nothing is ever queued."""
