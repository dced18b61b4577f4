"""Lets a fluid flow past a cylinder, by the lattice Boltzmann method, and films the vortices.

    python examples/lattice_boltzmann.py wake.gif --backend cuda --diameter 64

`f[q, y, x]` is the amount of fluid in a cell that moves in direction q. Opposite edges meet, and
the first column holds the flow at its full speed, for what enters and for what leaves.
"""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

import vyre_core as vy
from vyre_core.plugin import whole_file

C = [(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)]
W = [4 / 9] + [1 / 9] * 4 + [1 / 36] * 4
BACK = [C.index((-x, -y)) for x, y in C]
FLUID, WALL, INLET = range(3)
SPEED, REYNOLDS = 0.1, 100


@vy.func
def equilibrium(q: int, density: vy.f32, u: vy.vec2) -> vy.f32:
    """What moves in direction q, once collisions have evened a cell out."""
    along = vy.dot(u, C[q])
    return W[q] * density * (1 + 3 * along + 4.5 * along**2 - 1.5 * vy.dot(u, u))


@vy.kernel
def begin(u: vy.Read2[vy.vec2], f: vy.Write3[vy.f32]) -> None:
    """Fill the lattice with fluid of density 1."""
    q, y, x = vy.index()
    f[q, y, x] = equilibrium(q, 1.0, u[y, x])


@vy.kernel
def flow(old: vy.Read3[vy.f32], new: vy.Write3[vy.f32], kind: vy.Read2[vy.u8], tau: float) -> None:
    """Take what arrives from the neighbours, or bounces off a wall, and let it collide."""
    y, x = vy.index()
    streamed, beside = vy.wrapped(old), vy.wrapped(kind)
    f = [
        old[BACK[q], y, x] if beside[y - cy, x - cx] == WALL else streamed[q, y - cy, x - cx]
        for q, (cx, cy) in enumerate(C)
    ]
    if kind[y, x] != FLUID:
        f = [equilibrium(q, 1.0, vy.vec2(SPEED if kind[y, x] == INLET else 0, 0)) for q in range(9)]
    density = sum(f)
    u = sum((f[q] * vy.vec2(*C[q]) for q in range(9)), vy.vec2()) / density
    for q in range(9):
        new[q, y, x] = f[q] + (equilibrium(q, density, u) - f[q]) / tau


def simulate(
    backend: vy.Backend, kinds: NDArray[Any], start: NDArray[Any], viscosity: float, every: int
) -> Iterator[NDArray[Any]]:
    """`f` after `every` steps, again and again."""
    kind, u = backend.array(kinds, vy.u8), backend.array(start, vy.vec2)
    old, new = (backend.empty((9, *kinds.shape), vy.f32) for _ in range(2))
    begin(u, old, over=old)
    step = [flow.step(old, new, kind, 3 * viscosity + 0.5, over=kind), vy.swap(old, new)]
    advance = backend.prepare([vy.repeat(step, times=every)], read=[old])
    while True:
        yield advance()[0]


def velocity(f: NDArray[Any]) -> NDArray[Any]:
    """Each cell's velocity."""
    u: NDArray[Any] = np.tensordot(np.transpose(C), f, 1) / f.sum(axis=0)
    return np.moveaxis(u, 0, 2)


def tunnel(diameter: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each cell's kind, and its first velocity, which has a gust to set the wake swinging."""
    y, x = np.indices((10 * diameter, 24 * diameter)) / diameter - 5
    kinds = np.where(np.hypot(x, y) < 0.5, WALL, FLUID).astype(np.uint8)
    kinds[:, 0] = INLET
    gust = 0.5 * np.exp(-((x - 1.5) ** 2))
    return kinds, SPEED * np.stack([np.ones_like(x), gust], axis=2)


def wake(backend: vy.Backend, diameter: int, frames: int) -> tuple[float, Sequence[NDArray[Any]]]:
    """The Strouhal number, and the velocities in the last frames, which show about one cycle."""
    every, sideways = 3 * diameter, []
    last: deque[NDArray[Any]] = deque(maxlen=19)
    states = simulate(backend, *tunnel(diameter), SPEED * diameter / REYNOLDS, every)
    for f in islice(states, frames):
        last.append(velocity(f))
        sideways.append(last[-1][5 * diameter, 7 * diameter, 1])
    swing = np.array(sideways[frames // 2 :])
    spectrum = abs(np.fft.rfft(swing * np.hanning(len(swing)), 64 * len(swing)))
    frequency = np.argmax(spectrum) / (64 * len(swing) * every)
    return float(frequency * diameter / SPEED), last


def draw(u: NDArray[Any], diameter: int) -> Image.Image:
    """Red and blue for the two ways of turning."""
    curl = (np.gradient(u[..., 1], axis=1) - np.gradient(u[..., 0], axis=0)) * diameter / SPEED
    shown = curl[2 * diameter : 8 * diameter, 3 * diameter : 21 * diameter].clip(-2, 2)
    smooth = Image.fromarray(128 + 63 * shown).resize((576, 192), Image.Resampling.BILINEAR)
    bands = Image.fromarray((np.round(np.asarray(smooth) / 21.3) * 21.2).astype(np.uint8))
    return ImageOps.colorize(bands, black="navy", mid="ivory", white="darkred")


@click.command()
@click.argument("film", type=click.Path())
@click.option("--backend", "name", metavar="NAME", help="The default is the best that opens.")
@click.option("--diameter", type=click.IntRange(10, 1000), default=16, help="In cells.")
@click.option("--frames", type=click.IntRange(1, 10**6), default=300, help="To simulate.")
def main(film: str, name: str | None, diameter: int, frames: int) -> None:
    """Print how fast vortices are shed, and write their last cycle to FILM as a GIF."""
    try:
        with whole_file(film) as draft, vy.open_backend(name) as backend:
            strouhal, last = wake(backend, diameter, frames)
            first, *rest = (draw(u, diameter) for u in last)
            first.save(draft, "GIF", save_all=True, append_images=rest, duration=80, loop=0)
    except (vy.BackendError, MemoryError) as error:
        click.echo(error, err=True)
        sys.exit(2)
    click.echo(f"Strouhal number at a Reynolds number of {REYNOLDS}: {strouhal:.3f}")


if __name__ == "__main__":
    main()
