"""Uploads and downloads, which every other case relies on."""

from __future__ import annotations

import numpy as np

from vyre_conformance.build import F32, U8, U32, resident
from vyre_conformance.case import Area
from vyre_conformance.compare import expect_bits
from vyre_conformance.values import Values, edges, random_bits
from vyre_core import Backend, ResidentHandle

AREA = Area("transfers")


def download(backend: Backend, handle: ResidentHandle) -> Values:
    """All of a handle's bytes."""
    return np.frombuffer(backend.download_resident(handle), np.uint8)


@AREA.case(nbytes=(0, 1, 3, 4, 17, 4096, 65_537, (1 << 20) + 3, (40 << 20) + 5))
def bytes_come_back_as_they_went(backend: Backend, nbytes: int) -> None:
    """The largest is meant to need several staging buffers."""
    data = random_bits(U8, nbytes, "transfer")
    expect_bits("bytes", download(backend, resident(backend, data)), data)


@AREA.case()
def an_upload_at_an_offset_changes_nothing_else(backend: Backend) -> None:
    """Later uploads land on top of earlier ones, whatever their sizes."""
    host = random_bits(U8, 3 << 20, "neighbours")
    handle = resident(backend, host)
    for offset, count in ((5, 2 << 20), (1, 1), (7, 70_001), (9, 3), (host.size - 1, 1), (64, 0)):
        host[offset : offset + count] = random_bits(U8, count, offset)
        backend.upload_resident(handle, host[offset : offset + count].tobytes(), offset)
    expect_bits("bytes", download(backend, handle), host)


@AREA.case(count=(16, 1 << 18))
def host_memory_may_be_reused_as_soon_as_an_upload_returns(backend: Backend, count: int) -> None:
    """A queued copy must not read the caller's memory later."""
    staging = np.zeros(count, np.uint32)
    arrays = [backend.zeros(count, U32) for _ in range(20)]
    for number, array in enumerate(arrays):
        staging[:] = number
        array.upload(staging)
    staging[:] = 99
    for number, got in enumerate(backend.run([], read=arrays)):
        expect_bits(f"upload {number}", got, np.full(count, number, np.uint32))


@AREA.case()
def a_transfer_keeps_the_bits_of_a_nan(backend: Backend) -> None:
    """Only a program makes a NaN canonical."""
    expect_bits("f32", backend.array(edges(F32)).numpy(), edges(F32))


@AREA.case()
def a_strided_array_is_read_by_value(backend: Backend) -> None:
    """A transpose is not read in storage order."""
    array = backend.array(np.array([[1, 3], [2, 4]], np.uint32).T)
    expect_bits("the transpose", array.numpy().ravel(), [1, 2, 3, 4])
