"""Keeps the work on a user's stream in order with the backend's own, and its buffers alive."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cupy

from vyre_core import Array, InvalidResource
from vyre_core.plugin import BackendAccess
from vyre_cuda.context import Context
from vyre_cuda.memory import shared_view
from vyre_cuda.typed.signature import Parameter


class StreamGuard:
    """Held while work is put on a stream.

    The work comes after all that the backend has queued, and the backend's next call will come
    after it. That order is also why pooled memory can be freed while the work is still queued.
    Memory of other libraries, listed in `foreign`, is held until the work is done.
    """

    def __init__(self, access: BackendAccess, context: Context, stream: cupy.cuda.Stream) -> None:
        self.access = access
        self.context = context
        self.foreign: list[object] = []
        self._stream = stream
        self._calls_seen = -1

    def begin(self) -> None:
        """Start to queue work. The caller has entered the backend, and `context.current`."""
        if self._calls_seen != self.context.calls:
            self._follow_backend()
        self.context.busy_streams[self] = self._stream
        self.foreign = []

    def _follow_backend(self) -> None:
        context = self.context
        context.order(context.cupy_stream, self._stream)
        self._calls_seen = context.calls
        context.busy_streams[self] = self._stream

    def hold_foreign(self) -> None:
        """Keep other libraries' memory alive for the work that has just been queued."""
        self.context.hold(self._stream, self.foreign)
        self.foreign = []

    @contextmanager
    def queueing(self) -> Iterator[StreamGuard]:
        """All of the above, for callers that can spare a microsecond."""
        with self.current():
            self.begin()
            yield self
            if self.foreign:
                self.hold_foreign()

    @contextmanager
    def current(self) -> Iterator[None]:
        """Begin a call of the backend's, with its GPU current."""
        with self.access.lock:
            self.access.enter()
            with self.context.current:
                yield

    def locate(self, parameter: Parameter, buffer: Any) -> int:
        """The address of a buffer argument, after whatever its producer has queued."""
        if type(buffer) is Array:
            if buffer.dtype is not parameter.dtype:
                raise _wrong_dtype(parameter, buffer.dtype)
            allocation = self.access.allocation_of(buffer.handle)
            if allocation.is_stale:
                self.access.clear(allocation)
                self._follow_backend()
            memory = allocation.memory
            if not memory.is_writable and parameter.is_writable:
                raise _read_only(parameter)
            address: int = memory.ptr + buffer.byte_offset
            return address
        try:
            view, is_writable = shared_view(self.context, buffer, self._stream.ptr)
        except (BufferError, RuntimeError, TypeError, ValueError) as error:
            raise InvalidResource(
                f"{parameter.name!r} cannot take this {type(buffer).__name__}: {error}",
                "pass a vy.Array, or a contiguous CuPy array or PyTorch tensor on the same GPU.",
            ) from error
        if view.dtype != parameter.dtype.numpy:
            raise _wrong_dtype(parameter, view.dtype)
        if parameter.is_writable and not is_writable:
            raise _read_only(parameter)
        self.foreign.append(view)
        return int(view.data.ptr)


def _wrong_dtype(parameter: Parameter, found: object) -> InvalidResource:
    return InvalidResource(
        f"{parameter.name!r} takes {parameter.dtype}, but was given an array of {found}.",
        "convert the array's values, or reinterpret its bits with .view().",
    )


def _read_only(parameter: Parameter) -> InvalidResource:
    return InvalidResource(
        f"{parameter.name!r} may be written, but was given a read-only array.",
        "make a writable copy with backend.array.",
    )
