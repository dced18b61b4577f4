"""Host memory that stands in for a resource for the length of a call."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from vyre_core.errors import InvalidResource
from vyre_core.ir.types import DataType, data_type
from vyre_core.memory.host import from_storage, storage_bytes


class Borrowed:
    """A NumPy array or any other buffer. Plain bytes have no `dtype`, and suit any binding."""

    def __init__(self, resource: Any) -> None:
        try:
            source = resource if isinstance(resource, np.ndarray) else memoryview(resource)
            self.host: NDArray[Any] = np.asarray(source)
        except (TypeError, ValueError):
            raise InvalidResource(
                f"A {type(resource).__name__} is not a resource.",
                "pass a handle, a vy.Array, a NumPy array or bytes.",
            ) from None
        self._element = data_type(self.host.dtype, InvalidResource)
        is_bytes = isinstance(source, memoryview) and source.format == "B"
        self.dtype: DataType | None = None if is_bytes else self._element
        self.nbytes = self.host.size * self._element.itemsize

    @property
    def identity(self) -> Hashable:
        """Equal for resources that are one buffer: the same bytes, laid out the same way."""
        host = self.host
        as_stored = host.flags.c_contiguous and host.dtype == self._element.storage
        layout = host.nbytes if as_stored else (host.shape, host.strides, host.dtype)
        return host.ctypes.data, layout

    def contents(self) -> memoryview:
        """What the memory holds now, as a buffer on the device would hold it."""
        return storage_bytes(self.host, self._element)

    def write_back(self, stored: NDArray[np.uint8]) -> None:
        """Put the device's bytes into the host memory, by value."""
        values = from_storage(stored.view(self._element.storage), self._element)
        self.host[...] = values.reshape(self.host.shape)


def check_overlaps(buffers: Iterable[tuple[Borrowed, bool]]) -> None:
    """Refuse distinct buffers that share memory if either is marked as written."""
    spans = [(*byte_bounds(item.host), item.host, written) for item, written in buffers]
    open_spans: dict[bool, list[tuple[int, NDArray[Any]]]] = {False: [], True: []}
    for low, high, host, written in sorted(spans, key=lambda span: span[0]):
        for rivals_written in {True, not written}:
            rivals = [span for span in open_spans[rivals_written] if span[0] > low]
            open_spans[rivals_written] = rivals
            if any(np.shares_memory(host, other) for _, other in rivals):
                raise InvalidResource(
                    "Two pieces of borrowed host memory overlap, and a step writes one of them.",
                    "pass a copy of one, or put the data in a vy.Array and pass slices of that.",
                )
        open_spans[written].append((high, host))
