"""Finds the speed of sound inside a body from waves that are recorded around it, and draws it.

    python examples/waveform_inversion.py speeds.png --backend cuda --size 256

Each of a few shots is a pulse from one point of a ring, heard all round that ring. One call runs
all the shots, and gives the slope of the misfit by the speed in every cell.
"""

from __future__ import annotations

import math
import sys
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from scipy.optimize import minimize

import vyre_core as vy
from vyre_autodiff import gradient
from vyre_core.plugin import whole_file

SHOTS, RECEIVERS = 8, 48
WATER, SLOWEST, FASTEST = 0.5, 0.44, 0.56  # in cells a step; from 0.707 up it is unstable
# Centre x, centre y and radius, all as fractions of the size; then the speed.
DISCS = [(0.41, 0.42, 0.11, 0.54), (0.63, 0.52, 0.08, 0.46), (0.46, 0.66, 0.06, 0.47)]


@vy.kernel
def advance(
    now: vy.Read3[vy.f32],
    other: vy.ReadWrite3[vy.f32],
    speed: vy.Read2[vy.f32],
    damp: vy.Read2[vy.f32],
) -> None:
    """One step of the wave equation: `other` holds the last pressure, and gets the next."""
    s, i, j = vy.index()
    u = vy.padded(now, 0.0)
    laplacian = u[s, i - 1, j] + u[s, i + 1, j] + u[s, i, j - 1] + u[s, i, j + 1] - 4 * now[s, i, j]
    change = damp[i, j] * (now[s, i, j] - other[s, i, j]) + speed[i, j] ** 2 * laplacian
    other[s, i, j] = now[s, i, j] + change


@vy.kernel
def shoot(u: vy.ReadWrite3[vy.f32], ring: vy.Read2[vy.i32], period: float) -> None:
    """Add Ricker's pulse at each shot's own point."""
    s = vy.index()
    r, t = s * (RECEIVERS // SHOTS), math.pi * (float(vy.round_index()) / period - 1)
    u[s, ring[r, 0], ring[r, 1]] += (1 - 2 * t**2) * vy.exp(-(t**2))


@vy.kernel
def record(u: vy.Read3[vy.f32], ring: vy.Read2[vy.i32], heard: vy.Write3[vy.f32]) -> None:
    """Note what each receiver hears in this step."""
    s, r = vy.index()
    heard[vy.round_index(), s, r] = u[s, ring[r, 0], ring[r, 1]]


@vy.kernel
def compare(
    u: vy.Read3[vy.f32],
    ring: vy.Read2[vy.i32],
    heard: vy.Read3[vy.f32],
    misfit: vy.ReadWrite[vy.f32],
) -> None:
    """Sum the squares of the differences from what was heard."""
    s, r = vy.index()
    misfit[0] += (u[s, ring[r, 0], ring[r, 1]] - heard[vy.round_index(), s, r]) ** 2


def body(size: int) -> NDArray[np.float32]:
    """The true speeds: a few discs in water."""
    y, x = np.indices((size, size)) / size
    speeds = np.full(x.shape, WATER, np.float32)
    for centre_x, centre_y, radius, speed in DISCS:
        speeds[np.hypot(x - centre_x, y - centre_y) <= radius] = speed
    return speeds


def invert(backend: vy.Backend, truth: NDArray[Any], iterations: int) -> tuple[NDArray[Any], float]:
    """The speeds that explain the recordings of `truth`, and the share of the misfit left."""
    size, rounds = len(truth), 5 * len(truth) // 2
    angles = np.linspace(0, 2 * np.pi, RECEIVERS, endpoint=False)
    points = size * (0.5 + 0.36 * np.stack([np.sin(angles), np.cos(angles)], axis=1))
    radius = np.hypot(*(np.indices(truth.shape) / size - 0.5))
    ring, speed = backend.array(points.round().astype(np.int32)), backend.array(truth)
    damp = backend.array(1 - np.clip(4 * (radius - 0.38), 0, 0.6) ** 2, vy.f32)  # soaks echoes up
    u, other = (backend.zeros((SHOTS, size, size), vy.f32) for _ in range(2))
    heard, misfit = backend.zeros((rounds, SHOTS, RECEIVERS), vy.f32), backend.zeros(1, vy.f32)

    def simulation(listen: vy.Step) -> list[vy.Step]:
        wave = [advance.step(u, other, speed, damp, shape=u.shape), vy.swap(u, other)]
        pulse = shoot.step(u, ring, size / 3, shape=SHOTS)
        clear = [vy.fill(each, 0) for each in (u, other, misfit)]
        return [*clear, vy.repeat([wave, pulse, listen], times=rounds)]

    backend.run(simulation(record.step(u, ring, heard, shape=(SHOTS, RECEIVERS))))
    steps = simulation(compare.step(u, ring, heard, misfit, shape=(SHOTS, RECEIVERS)))
    grad = gradient(backend, steps, of=misfit, wrt=[speed])
    guess, inside, misfits = np.full_like(truth, WATER), radius < 0.32, []

    def misfit_and_slope(speeds: NDArray[Any]) -> tuple[float, NDArray[Any]]:
        guess[inside] = speeds
        speed.upload(guess)
        (slope,) = grad()
        misfits.append(float(misfit))
        return misfits[-1], slope.numpy()[inside]

    bounds, options = [(SLOWEST, FASTEST)] * inside.sum(), {"maxiter": iterations}
    best = minimize(misfit_and_slope, guess[inside], jac=True, bounds=bounds, options=options)
    guess[inside] = best.x
    return guess, best.fun / misfits[0]


def draw(truth: NDArray[Any], found: NDArray[Any]) -> Image.Image:
    """Side by side, in blue for slow and red for fast."""
    shades = np.interp(np.hstack([truth, found]), (SLOWEST, FASTEST), (0, 255)).astype(np.uint8)
    picture = Image.fromarray(shades).resize((768, 384), Image.Resampling.NEAREST)
    return ImageOps.colorize(picture, black="navy", mid="ivory", white="darkred")


@click.command()
@click.argument("picture", type=click.Path())
@click.option("--backend", "name", metavar="NAME", help="The default is the best that opens.")
@click.option("--size", type=click.IntRange(24, 4096), default=96, help="The grid's, in cells.")
@click.option("--iterations", type=click.IntRange(1, 10**4), default=30)
def main(picture: str, name: str | None, size: int, iterations: int) -> None:
    """Write the true speeds and those that were found to PICTURE, as a PNG."""
    try:
        with whole_file(picture) as draft, vy.open_backend(name) as backend:
            found, share = invert(backend, truth := body(size), iterations)
            draw(truth, found).save(draft, "PNG")
    except (vy.BackendError, MemoryError) as error:
        click.echo(error, err=True)
        sys.exit(2)
    click.echo(f"the misfit fell to {share:.3%} of its first value")


if __name__ == "__main__":
    main()
