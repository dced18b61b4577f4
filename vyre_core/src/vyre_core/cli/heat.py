"""The demo's job, as a resident sequence and again in plain NumPy.

Heat spreads over a square plate whose edges wrap around, and the final temperatures are counted
into bins. Floats make it a fair test: one fused or reordered operation changes the bits.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

import vyre_core as vy

SIDE = 256
ROUNDS = 50
SWEEPS = 2 * ROUNDS
BINS = 16
RATE = 0.2
LOW, HIGH = 0.48, 0.52


@vy.kernel(workgroup=(32, 8))
def sweep(old: vy.Read2[vy.f32], new: vy.Write2[vy.f32], rate: vy.f32) -> None:
    """Move each cell toward its four neighbours."""
    i, j = vy.index()
    u = vy.wrapped(old)
    across, down = u[i, j - 1] + u[i, j + 1], u[i - 1, j] + u[i + 1, j]
    new[i, j] = old[i, j] + rate * (across + down - 4 * old[i, j])


@vy.kernel
def histogram(plate: vy.Read2[vy.f32], bins: vy.ReadWrite[vy.u32]) -> None:
    """Count each cell. The cast saturates, so temperatures below LOW land in the first bin."""
    i, j = vy.index()
    above = plate[i, j] - LOW
    place = vy.u32(above * (BINS / (HIGH - LOW)))
    vy.atomic_add(bins, min(place, BINS - 1), 1)


def initial_plate() -> NDArray[np.float32]:
    """Random temperatures between 0 and 1, the same on every call."""
    return np.random.default_rng(0).random((SIDE, SIDE), dtype=np.float32)


def prepare(backend: vy.Backend, start: NDArray[np.float32]) -> tuple[vy.Prepared, vy.Array]:
    """The whole job as one call that reads back only the bins, and the plate that it leaves."""
    initial = backend.array(start)
    plate, spare = (backend.zeros(start.shape, vy.f32) for _ in range(2))
    bins = backend.zeros(BINS, vy.u32)
    there_and_back = [sweep.step(plate, spare, RATE), sweep.step(spare, plate, RATE)]
    steps = [
        vy.copy(initial, plate),
        vy.repeat(there_and_back, times=ROUNDS),
        vy.fill(bins, 0),
        histogram.step(plate, bins, shape=plate.shape),
    ]
    return backend.prepare(steps, read=[bins]), plate


def with_numpy(start: NDArray[np.float32]) -> list[NDArray[Any]]:
    """The plate and the bins, computed with no part of Vyre."""
    plate: NDArray[Any] = start
    for _ in range(SWEEPS):
        across = np.roll(plate, 1, axis=1) + np.roll(plate, -1, axis=1)
        down = np.roll(plate, 1, axis=0) + np.roll(plate, -1, axis=0)
        plate = plate + RATE * (across + down - 4 * plate)
    place = np.clip((plate - LOW) * (BINS / (HIGH - LOW)), 0, BINS - 1).astype(np.intp)
    return [plate, np.bincount(place.ravel(), minlength=BINS).astype(np.uint32)]
