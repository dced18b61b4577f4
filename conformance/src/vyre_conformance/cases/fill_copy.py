"""The `fill` and `copy` steps. They move bits, so they need no capability for any type."""

from __future__ import annotations

import numpy as np

from vyre_conformance.build import BOOL, F32, F64, U8, U16, U32, U64, resident
from vyre_conformance.case import Area
from vyre_conformance.cases.transfers import download
from vyre_conformance.compare import expect_bits
from vyre_conformance.mirror import Mirror
from vyre_conformance.values import edges, hashed
from vyre_core import Backend, DataType, copy, fill, repeat

AREA = Area("fill_copy")

_PARTS = (slice(0, 0), slice(3, 4), slice(7, 40), slice(48, 1072), slice(1075, 5172))


@AREA.case(name=[str(dtype) for dtype in DataType])
def fill_sets_its_slice_and_nothing_else(backend: Backend, name: str) -> None:
    """Each slice gets another value."""
    dtype, mirror = DataType(name), Mirror(backend)
    x, host = mirror.array("x", 5200, dtype)
    values = hashed(dtype, len(_PARTS), "values").astype(dtype.numpy)
    values[1] = -0.0
    fills = list(zip(_PARTS, values, strict=True))

    def model() -> None:
        for part, value in fills:
            host[part] = value

    mirror.check([fill(x[part], value) for part, value in fills], model)


@AREA.case(dtype=(U8, U16, U32, U64), shift=(-1500, -16, -1, 0, 1, 3, 16, 1500))
def copy_gives_what_the_source_held_before(backend: Backend, dtype: DataType, shift: int) -> None:
    """However the two overlap, and in each round of a repeat."""
    mirror = Mirror(backend)
    x, host = mirror.array("x", 4300, dtype)
    src, dst = slice(1504, 2707), slice(1504 + shift, 2707 + shift)

    def model() -> None:
        for _ in range(2):
            host[dst] = host[src].copy()

    mirror.check([repeat([copy(x[src], x[dst])], 2)], model)


@AREA.case(shift=(-1, 1))
def a_large_overlapping_copy_does_not_race(backend: Backend, shift: int) -> None:
    """More elements than a device moves at once."""
    mirror = Mirror(backend)
    x, host = mirror.array("x", 1 << 21)
    src, dst = (slice(1, None), slice(None, -1))[::shift]

    def model() -> None:
        host[dst] = host[src].copy()

    mirror.check([copy(x[src], x[dst])], model, calls=1)


@AREA.case(count=(4, 1 << 18))
def an_upload_takes_its_turn_among_queued_steps(backend: Backend, count: int) -> None:
    """The step before it sees the old data, and the step after it the new."""
    old, new = hashed(U32, count, "old"), hashed(U32, count, "new")
    x, before, after = backend.array(old), backend.zeros(count, U32), backend.zeros(count, U32)
    backend.run([repeat([copy(x, before)], 20), fill(x, 7)])
    x.upload(new)
    got_before, got_after = backend.run([copy(x, after)], read=[before, after])
    expect_bits("the copy before the upload", got_before, old)
    expect_bits("the copy after the upload", got_after, new)


@AREA.case()
def copy_keeps_the_bits_of_nans_and_bools(backend: Backend) -> None:
    """A store would make both canonical."""
    for dtype in (F32, F64, BOOL):
        src = backend.array(edges(dtype).view(dtype.unsigned.numpy)).view(dtype)
        dst = backend.zeros(src.size, dtype)
        (got,) = backend.run([copy(src, dst)], read=[dst.handle])
        expect_bits(f"a copy of {dtype}", got.view(dtype.storage), edges(dtype))


@AREA.case(nbytes=(1, 6, 1027, 4096))
def handles_are_filled_and_copied_by_the_byte(backend: Backend, nbytes: int) -> None:
    """A handle has no type."""
    data = hashed(U8, nbytes, "data")
    src, dst = resident(backend, data), backend.allocate_resident(nbytes)
    backend.run([copy(src, dst), fill(src, 0xAB)])
    expect_bits("the copy", download(backend, dst), data)
    expect_bits("the fill", download(backend, src), np.full(nbytes, 0xAB, np.uint8))
