"""The checks' kernels, with the same work in NumPy."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

import vyre_core as vy
from load_checks.expect import expect_equal

Words: TypeAlias = NDArray[np.uint32]


@vy.kernel
def stir(x: vy.ReadWrite[vy.u32], k: vy.u32) -> None:
    """No compiler can shorten a loop of these."""
    i = vy.index()
    x[i] = (x[i] ^ (x[i] >> 7)) * 2654435761 + k


def after_stir(x: Words, k: int) -> Words:
    """What `stir` leaves."""
    return (x ^ (x >> 7)) * np.uint32(2654435761) + np.uint32(k)


@vy.kernel
def shrink(x: vy.ReadWrite[vy.u32], moved: vy.Write[vy.u32], bits: vy.u32) -> None:
    """Shift right, and set the flag while anything is left."""
    i = vy.index()
    x[i] = x[i] >> bits
    if x[i] != 0:
        moved[0] = 1


@vy.kernel
def spread(old: vy.Read[vy.u32], new: vy.Write[vy.u32]) -> None:
    """A stencil."""
    i = vy.index()
    line = vy.padded(old)
    new[i] = line[i - 1] + old[i] + line[i + 1]


def after_spread(old: Words) -> Words:
    """What `spread` writes."""
    padded = np.pad(old, 1)
    return padded[:-2] + old + padded[2:]


def prove_working(backend: vy.Backend) -> None:
    """Allocate, upload, run a repeat to its end, and read."""
    host = np.arange(1024, dtype=np.uint32)
    x, y = backend.array(host), backend.zeros(len(host), vy.u32)
    (got,) = backend.run([vy.repeat([spread.step(x, y), spread.step(y, x)], 50)], read=[x])
    for _ in range(100):
        host = after_spread(host)
    expect_equal(got, host, "a repeat afterwards")
