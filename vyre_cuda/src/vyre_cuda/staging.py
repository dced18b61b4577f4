"""Moves bytes between ordinary host memory and the GPU, through a ring of pinned buffers.

The bus is several times faster than one core's memcpy, so threads fill and empty the buffers
while others are in flight.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from cuda.bindings import driver as cu
from numpy.typing import NDArray

from vyre_cuda.calls import await_event, check
from vyre_cuda.context import Context

_CHUNK = 4 << 20
_THREADS = min(8, os.cpu_count() or 1)
_SLOTS = 2 * _THREADS + 2


@dataclass
class _Slot:
    buffer: NDArray[np.uint8]
    address: int
    event: Any
    copying: Future[None] | None = None

    def finish_copy(self) -> None:
        if self.copying:
            self.copying.result()
            self.copying = None


class Staging:
    """Transfers on a context's stream. Each is done with the host memory when it returns."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._slots: deque[_Slot] = deque()
        self._threads = ThreadPoolExecutor(_THREADS, "vyre-staging")

    def upload(self, address: int, data: NDArray[np.uint8]) -> None:
        """Queue a copy of `data` to device memory."""
        filling: deque[tuple[_Slot, int, int]] = deque()
        try:
            for slot, offset, part in self._chunks(data):
                self._copy(slot, slot.buffer[: len(part)], part, len(data))
                filling.append((slot, address + offset, len(part)))
                if len(filling) > _THREADS:
                    self._send(*filling.popleft())
            while filling:
                self._send(*filling.popleft())
        finally:
            self._settle()

    def download(self, address: int, into: NDArray[np.uint8]) -> None:
        """Copy device memory to `into`, after the work that is queued."""
        arriving: deque[tuple[_Slot, NDArray[np.uint8]]] = deque()
        stream = self._context.stream
        try:
            for slot, offset, part in self._chunks(into):
                check(cu.cuMemcpyDtoHAsync(slot.address, address + offset, len(part), stream))
                check(cu.cuEventRecord(slot.event, stream))
                arriving.append((slot, part))
                if len(arriving) > 2:
                    self._receive(*arriving.popleft(), len(into))
            while arriving:
                self._receive(*arriving.popleft(), len(into))
        finally:
            self._settle()

    def close(self) -> None:
        """Free the buffers. The stream must be idle."""
        self._threads.shutdown()
        while self._slots:
            cu.cuEventDestroy(self._slots.pop().event)

    def _chunks(self, host: NDArray[np.uint8]) -> Iterator[tuple[_Slot, int, NDArray[np.uint8]]]:
        """Each chunk of `host` with a free slot. The ring grows only as far as it is needed."""
        wanted = min(_SLOTS, -(-len(host) // _CHUNK) + 1)
        while len(self._slots) < wanted:
            self._context.wait_for_loops()
            buffer = self._context.with_room(partial(self._context.pinned, _CHUNK))
            event = check(cu.cuEventCreate(cu.CUevent_flags.CU_EVENT_DISABLE_TIMING))
            self._slots.appendleft(_Slot(buffer, buffer.ctypes.data, event))
        for offset in range(0, len(host), _CHUNK):
            slot = self._slots[0]
            self._slots.rotate(-1)
            slot.finish_copy()
            await_event(slot.event)
            yield slot, offset, host[offset : offset + _CHUNK]

    def _copy(
        self, slot: _Slot, to: NDArray[np.uint8], source: NDArray[np.uint8], total: int
    ) -> None:
        if total > _CHUNK:
            slot.copying = self._threads.submit(np.copyto, to, source)
        else:
            np.copyto(to, source)

    def _send(self, slot: _Slot, address: int, nbytes: int) -> None:
        slot.finish_copy()
        check(cu.cuMemcpyHtoDAsync(address, slot.address, nbytes, self._context.stream))
        check(cu.cuEventRecord(slot.event, self._context.stream))

    def _receive(self, slot: _Slot, part: NDArray[np.uint8], total: int) -> None:
        await_event(slot.event)
        self._copy(slot, part, slot.buffer[: len(part)], total)

    def _settle(self) -> None:
        if copies := [slot.copying for slot in self._slots if slot.copying]:
            wait(copies)
            for slot in self._slots:
                slot.finish_copy()
