"""The demo's job, as a resident sequence and again in plain NumPy.

Heat spreads over a square plate whose edges wrap around, and the final temperatures are counted
into bins. Floats make it a fair test: one fused or reordered operation changes the bits.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

import vyre_core as vy
from vyre_core import BufferDecl, DataType, Expr, Node, Program

SIDE = 256
ROUNDS = 50
SWEEPS = 2 * ROUNDS
BINS = 16
RATE = 0.2
LOW, HIGH = 0.48, 0.52


def initial_plate() -> NDArray[np.float32]:
    """Random temperatures between 0 and 1, the same on every call."""
    return np.random.default_rng(0).random((SIDE, SIDE), dtype=np.float32)


def prepare(backend: vy.Backend, start: NDArray[np.float32]) -> tuple[vy.Prepared, vy.Array]:
    """The whole job as one call that reads back only the bins, and the plate that it leaves."""
    initial = backend.array(start)
    plate, spare = (backend.zeros(start.shape, DataType.F32) for _ in range(2))
    bins = backend.zeros(BINS, DataType.U32)
    sweep = _sweep()
    there_and_back = [
        vy.ResidentDispatchStep(sweep, pair, scalars=[RATE], lanes=(SIDE, SIDE))
        for pair in ([plate, spare], [spare, plate])
    ]
    steps = [
        vy.copy(initial, plate),
        vy.repeat(there_and_back, times=ROUNDS),
        vy.fill(bins, 0),
        vy.ResidentDispatchStep(_histogram(), [plate, bins], lanes=plate.size),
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


def _sweep() -> Program:
    def index(right: int, down: int) -> Expr:
        x = Expr.rem(Expr.add(Expr.gid_x(), Expr.u32(SIDE + right)), Expr.u32(SIDE))
        y = Expr.rem(Expr.add(Expr.gid_y(), Expr.u32(SIDE + down)), Expr.u32(SIDE))
        return Expr.add(Expr.mul(y, Expr.u32(SIDE)), x)

    centre = index(0, 0)
    here = Expr.load("old", centre)
    across = Expr.add(Expr.load("old", index(-1, 0)), Expr.load("old", index(1, 0)))
    down = Expr.add(Expr.load("old", index(0, -1)), Expr.load("old", index(0, 1)))
    flow = Expr.sub(Expr.add(across, down), Expr.mul(Expr.f32(4), here))
    return Program.wrapped(
        [BufferDecl.read("old", 0, DataType.F32), BufferDecl.output("new", 1, DataType.F32)],
        (32, 8),
        [Node.store("new", centre, Expr.add(here, Expr.mul(Expr.scalar("rate"), flow)))],
        scalars=[vy.ScalarDecl("rate", DataType.F32)],
        name="sweep",
    )


def _histogram() -> Program:
    above = Expr.sub(Expr.load("plate", Expr.gid_x()), Expr.f32(LOW))
    # The cast saturates, so temperatures below LOW land in the first bin.
    place = Expr.cast(Expr.mul(above, Expr.f32(BINS / (HIGH - LOW))), DataType.U32)
    return Program.wrapped(
        [BufferDecl.read("plate", 0, DataType.F32), BufferDecl.output("bins", 1, DataType.U32)],
        256,
        [Node.atomic("add", "bins", Expr.min(place, Expr.u32(BINS - 1)), Expr.u32(1))],
        name="histogram",
    )
