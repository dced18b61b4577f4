"""A buffer above 4 GiB, where an offset that is cut to 32 bits lands at the start."""

from __future__ import annotations

import time
from collections.abc import Iterator

import numpy as np

import vyre_core as vy
from load_checks.expect import expect_equal
from load_checks.gauges import GIB, untouched
from load_checks.kernels import after_stir, stir

_END = 4096
_WORDS = GIB + _END


@vy.kernel
def number(x: vy.Write[vy.u32], first: vy.i32) -> None:
    """Give each element from `first` on its index."""
    i = first + vy.index()
    x[i] = vy.u32(i)


def check(backend: vy.Backend, is_whole: bool = True) -> Iterator[str]:
    """Write and read the two ends and then, if `is_whole`, all that lies between."""
    x = untouched(backend, _WORDS)
    head, tail = x[:_END], x[-_END:]
    low, high = np.random.default_rng(0).integers(0, 1 << 32, (2, _END), np.uint32)
    indices = np.arange(_WORDS - _END, _WORDS, dtype=np.uint32)

    head.upload(low)
    backend.upload_resident(x.handle, high, byte_offset=4 * GIB)
    expect_equal(backend.run([], [head, tail]), [low, high], "an upload to the far end")
    got = backend.run([stir.step(tail, 5)], [head, tail])
    expect_equal(got, [low, after_stir(high, 5)], "a kernel on a far slice")
    got = backend.run([number.step(x, _WORDS - _END, shape=_END)], [head, tail])
    expect_equal(got, [low, indices], "a kernel with far indices")
    (last,) = backend.run([], [vy.ResidentReadRange(x.handle, x.nbytes - 7, 7)])
    expect_equal(last, indices.view(np.uint8)[-7:], "an unaligned far range")
    yield f"the far end of {x.nbytes:,} bytes is right after kernels and an upload"
    if not is_whole:
        return

    # Zeros that are only read take no RAM.
    host = np.zeros(_WORDS, np.uint32)
    host[:_END], host[-_END:] = high, low
    start = time.perf_counter()
    x.upload(host)
    expect_equal(backend.run([], [head, tail]), [high, low], "a whole upload")
    middle = time.perf_counter()
    (got_long,) = backend.run([number.step(x, 0)], [x[-(1 << 22) :]])
    expect_equal(got_long, np.arange(_WORDS - (1 << 22), _WORDS), "a kernel over the whole")
    end = time.perf_counter()
    yield f"all of it uploaded in {middle - start:.2f} s, and written in {end - middle:.2f} s"
