"""Host memory that stands in for a resource for the length of a call."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from vyre_core.errors import InvalidResource
from vyre_core.ir.types import DataType, data_type
from vyre_core.runtime.memory.host import from_storage, refuse_masked, storage_bytes
from vyre_core.runtime.memory.overlaps import overlapping

# Comparing pairs is quickest for a few views, but quadratic for all the columns of a matrix.
_FEW = 16


class Borrowed:
    """A NumPy array or any other buffer. Plain bytes have no `dtype`, and suit any binding."""

    def __init__(self, resource: Any) -> None:
        try:
            source = resource if isinstance(resource, np.ndarray) else memoryview(resource)
            # A view of our own, since the caller can change their array's shape or dtype.
            self.host: NDArray[Any] = np.asarray(source).view()
        except (TypeError, ValueError):
            raise InvalidResource(
                f"A {type(resource).__name__} is not a resource.",
                "pass a handle, a vy.Array, a NumPy array or bytes.",
            ) from None
        refuse_masked(source, InvalidResource)
        self._source = source
        self._element = data_type(self.host.dtype, InvalidResource)
        is_bytes = isinstance(source, memoryview) and source.format == "B"
        self.dtype: DataType | None = None if is_bytes else self._element
        self.shape: tuple[int, ...] = self.host.shape
        self.nbytes = self.host.size * self._element.itemsize

    @property
    def identity(self) -> Hashable:
        """Equal for resources that are one buffer: the same bytes, laid out the same way."""
        host = self.host
        layout = host.nbytes if self._is_as_stored else (host.shape, host.strides, host.dtype)
        return host.ctypes.data, layout

    @property
    def _is_as_stored(self) -> bool:
        return self.host.flags.c_contiguous and self.host.dtype == self._element.storage

    def as_memory(self) -> NDArray[np.uint8] | None:
        """The bytes themselves, if they are laid out and aligned as a buffer's are."""
        # Plain bytes may be bound as elements of any type.
        alignment = (self.dtype or DataType.U64).itemsize
        is_fit = self._is_as_stored and self.host.ctypes.data % alignment == 0
        return self.host.reshape(-1).view(np.uint8) if is_fit else None

    def contents(self) -> memoryview:
        """What the memory holds now, as a buffer on the device would hold it."""
        return storage_bytes(self.host, self._element)

    def check_unmasked(self) -> None:
        """Refuse an array that has been masked since its call was prepared."""
        refuse_masked(self._source, InvalidResource)

    def check_writable(self) -> None:
        """Refuse an array that has been made read-only since its call was prepared."""
        if isinstance(self._source, np.ndarray) and not self._source.flags.writeable:
            raise InvalidResource(
                "A step writes a NumPy array that is now read-only.",
                "make it writable again, or prepare the steps with a copy.",
            )

    def write_back(self, stored: NDArray[np.uint8]) -> None:
        """Put the device's bytes into the host memory, by value."""
        values = from_storage(stored.view(self._element.storage), self._element)
        self.host[...] = values.reshape(self.host.shape)


class _Span(NamedTuple):
    low: int
    high: int
    host: NDArray[Any]
    written: bool


def check_overlaps(buffers: Iterable[tuple[Borrowed, bool]]) -> None:
    """Refuse distinct buffers, or elements of one, that share memory if either is written."""
    spans = [_Span(*byte_bounds(b.host), b.host, written) for b, written in buffers if b.nbytes]
    groups = overlapping(spans, lambda span: (span.low, span.high))
    if any(span.written and _repeats_itself(span.host) for span in spans) or any(
        map(_clashes, groups)
    ):
        raise InvalidResource(
            "Two pieces of borrowed host memory overlap, and a step writes one of them.",
            "pass a copy of one, or put the data in a vy.Array and pass slices of that.",
        )


def _repeats_itself(host: NDArray[Any]) -> bool:
    """Whether some axis steps into the run of bytes that the finer axes cover."""
    covered = host.itemsize
    for stride, length in sorted(zip(map(abs, host.strides), host.shape, strict=True)):
        if length > 1 and stride < covered:
            return True
        covered += stride * (length - 1)
    return False


def _clashes(group: list[_Span]) -> bool:
    """Whether a written span shares a byte with another. The group is in order of address."""
    if len(group) <= _FEW:
        pairs = (pair for pair in combinations(group, 2) if pair[0].written or pair[1].written)
        return any(np.shares_memory(a.host, b.host) for a, b in pairs)
    if not any(span.written for span in group):
        return False
    base = group[0].low
    taken = np.zeros(max(span.high for span in group) - base, bool)
    for _, _, host, written in sorted(group, key=lambda span: not span.written):
        shape, strides = (*host.shape, host.itemsize), (*host.strides, 1)
        marks = np.ndarray(shape, bool, taken, host.ctypes.data - base, strides)
        if marks.any():
            return True
        if written:
            marks[...] = True
    return False
