"""The memory of a driver that computes on the host."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyre_core.errors import OutOfMemory
from vyre_core.runtime.memory.sharing import Adopted

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_CACHE_LINE, _PAGE = 64, 4096
# From this size on, the system starts every allocation at the same place in a page.
_LARGE = 1 << 16


class HostMemory:
    """A base for a driver whose launches have ended when they return.

    It has all of a driver's methods for memory, which is NumPy arrays of bytes. So the backend
    shares arrays through DLPack, and reads borrowed ones where they are. `capacity` is the bytes
    of physical memory, or the container's limit if that is lower.
    """

    def __init__(self) -> None:
        self.capacity = self._free_bytes = _capacity()
        self._large_allocations = count()

    def allocate(self, nbytes: int) -> NDArray[np.uint8]:
        """Zero-filled memory."""
        return self._allocate(nbytes, is_zeroed=True)

    def allocate_empty(self, nbytes: int) -> NDArray[np.uint8]:
        """Memory with any contents."""
        return self._allocate(nbytes, is_zeroed=False)

    def _allocate(self, nbytes: int, is_zeroed: bool) -> NDArray[np.uint8]:
        # The system hands out pages lazily, and would kill the process only when they are used.
        if nbytes > self._free_bytes:
            raise OutOfMemory(
                f"{nbytes:,} bytes cannot fit: {self._free_bytes:,} of the host's memory are left.",
                "free arrays that are no longer needed, or work on smaller pieces.",
            )
        if nbytes < _LARGE:
            memory = aligned_bytes(nbytes, is_zeroed=is_zeroed)
        else:
            # Arrays that start alike in their pages would compete for the same sets of a cache.
            stagger = next(self._large_allocations) * 13 * _CACHE_LINE % _PAGE
            memory = aligned_bytes(stagger + nbytes, _PAGE, is_zeroed)[stagger:]
        # Counted last, or Ctrl-C would lose these bytes for good.
        self._free_bytes -= nbytes
        return memory

    def clear(self, memory: NDArray[np.uint8], nbytes: int) -> None:
        """Fill memory with zeros."""
        memory.fill(0)

    def free(self, memory: NDArray[np.uint8]) -> None:
        """Count the memory as free. It goes when core drops the array."""
        self._free_bytes += memory.size

    def write(self, memory: NDArray[np.uint8], byte_offset: int, data: memoryview) -> None:
        """Copy bytes in."""
        memory.data[byte_offset : byte_offset + data.nbytes] = data

    def read(self, memory: NDArray[np.uint8], byte_offset: int, into: memoryview) -> None:
        """Copy bytes out."""
        into[:] = memory.data[byte_offset : byte_offset + into.nbytes]

    def wait(self) -> None:
        """Return at once, since nothing is ever queued."""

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


def aligned_bytes(
    nbytes: int, alignment: int = _CACHE_LINE, is_zeroed: bool = True
) -> NDArray[np.uint8]:
    """A NumPy array of bytes whose address is a multiple of `alignment`."""
    room = (np.zeros if is_zeroed else np.empty)(nbytes + alignment, np.uint8)
    start = -room.ctypes.data % alignment
    return room[start : start + nbytes]


def _capacity() -> int:
    capacity = sys.maxsize
    # Windows has no sysconf, but it refuses an allocation that it cannot back.
    with suppress(AttributeError, OSError, ValueError):
        capacity = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # No limit is written as "max".
            capacity = min(capacity, int(Path(path).read_text()))
    return capacity
