"""A 2-D wave, and a loss whose gradient by the speed in every cell is wanted."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import vyre_core as vy

Field = NDArray[np.float32]


@vy.kernel
def advance(now: vy.Read2[vy.f32], other: vy.ReadWrite2[vy.f32], speed: vy.Read2[vy.f32]) -> None:
    """`other` holds the last pressure, and gets the next."""
    i, j = vy.index()
    u = vy.padded(now, 0.0)
    laplacian = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * now[i, j]
    other[i, j] = 2 * now[i, j] - other[i, j] + speed[i, j] * speed[i, j] * laplacian


@vy.kernel
def shoot(u: vy.ReadWrite2[vy.f32], pulse: vy.Read[vy.f32], row: int, column: int) -> None:
    """A point source."""
    u[row, column] += pulse[vy.round_index()]


@vy.kernel
def listen(u: vy.Read2[vy.f32], heard: vy.Write2[vy.f32], row: int) -> None:
    """A line of receivers."""
    j = vy.index()
    heard[vy.round_index(), j] = u[row, j]


@vy.kernel
def add_squares(field: vy.Read2[vy.f32], loss: vy.ReadWrite[vy.f32]) -> None:
    """The loss."""
    i, j = vy.index()
    loss[0] += field[i, j] * field[i, j]


class Wave(NamedTuple):
    """It starts at rest as a bump. The loss is of what the receivers heard, or else of the end."""

    side: int
    steps: int
    has_receivers: bool

    @property
    def source(self) -> tuple[int, int]:
        """Its row and column."""
        return self.side // 2, self.side // 3

    @property
    def receivers(self) -> int:
        """Their row."""
        return self.side // 2 - self.side // 16

    def inputs(self) -> tuple[Field, Field, Field]:
        """The first pressure, the speeds in cells a step, and the source's pulse."""
        y, x = np.indices((self.side, self.side), np.float32) / np.float32(self.side) - 0.5
        speed = 0.5 + 0.05 * np.sin(9 * x) * np.cos(7 * y)
        pulse = np.sin(np.arange(self.steps, dtype=np.float32) / 9)
        return np.exp(-900 * (x * x + y * y)), speed, pulse

    def on(self, backend: vy.Backend) -> tuple[list[vy.Step], vy.Array, vy.Array]:
        """The steps, the loss and the speeds."""
        start, speed, pulse = map(backend.array, self.inputs())
        u, other = backend.zeros_like(start), backend.zeros_like(start)
        loss, measured = backend.zeros(1, vy.f32), u
        body = [advance.step(u, other, speed), vy.swap(u, other)]
        if self.has_receivers:
            measured = backend.zeros((self.steps, self.side), vy.f32)
            body.append(shoot.step(u, pulse, *self.source, shape=1))
            body.append(listen.step(u, measured, self.receivers, shape=self.side))
        steps = [vy.copy(start, u), vy.copy(start, other), vy.fill(loss, 0)]
        steps += [vy.repeat(body, self.steps), add_squares.step(measured, loss, over=measured)]
        return steps, loss, speed
