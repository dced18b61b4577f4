"""One allocation on the worker."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from vyre_core import Array, Backend, DataType, OutOfMemory, fill
from vyre_core.plugin import uncleared


class Memory:
    """Bytes that the client may already count as its own.

    If they do not fit, each use tries again and raises `OutOfMemory`, and uploads are kept for
    when they do. So that error can be mended by freeing something, as on any other backend.
    """

    def __init__(self, backend: Backend, nbytes: int, is_zeroed: bool) -> None:
        self._backend = backend
        self._is_zeroed = is_zeroed
        self._nbytes = nbytes
        self._array: Array | None = None
        self._uploads: list[tuple[int, NDArray[np.uint8]]] = []

    def array(self) -> Array:
        """The bytes on the device."""
        if self._array is None:
            # The client asks for a `clear` unless its first step overwrites the memory.
            allocate = Backend.zeros if self._is_zeroed else uncleared
            self._array = allocate(self._backend, self._nbytes, DataType.U8)
        while self._uploads:
            byte_offset, data = self._uploads[0]
            self._backend.upload_resident(self._array, data, byte_offset)
            del self._uploads[0]
        return self._array

    def reserve(self) -> None:
        """Take the device memory now, if there is room."""
        if self._array is None:
            with suppress(OutOfMemory):
                self.array()

    def is_blank(self) -> bool:
        """Whether the bytes are all zeros, and the device still has no room for them."""
        self.reserve()
        return self._array is None and not self._uploads

    def clear(self) -> None:
        """Fill the bytes with zeros."""
        self._is_zeroed = True
        if self._array is not None:
            self._backend.run([fill(self._array, 0)])

    def write(self, byte_offset: int, data: NDArray[np.uint8]) -> None:
        """Upload bytes, now or when there is room."""
        self.reserve()
        if self._array is None:
            self._uploads.append((byte_offset, data))
        else:
            self._backend.upload_resident(self.array(), data, byte_offset)

    def free(self) -> None:
        """Give the device memory back."""
        if self._array is not None:
            self._array.free()
