"""Throws two crystals of Lennard-Jones atoms at each other, and films it.

    python examples/lennard_jones.py crash.gif --backend cuda --radius 100

An atom looks only at the nine cells around it. A stable sort puts each cell's atoms in the order of
their numbers, so forces add up in one order, and every run gives the same bits.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

import vyre_core as vy
from vyre_algorithms import primitives
from vyre_core.plugin import whole_file

CUTOFF, DT, SPEED = 2.5, 0.004, 1.5
SHIFT = CUTOFF**-12 - CUTOFF**-6  # makes the energy 0 at the cutoff
FRAMES = 24


@vy.kernel
def move(
    x: vy.ReadWrite[vy.vec2],
    v: vy.ReadWrite[vy.vec2],
    a: vy.Read[vy.vec2],
    cell: vy.Write[vy.i32],
    start: vy.ReadWrite[vy.i32],
    n: int,
    dt: float,
) -> None:
    """The first half of velocity Verlet, in a box of n x n cells. Count each cell's atoms."""
    i = vy.index()
    v[i] += a[i] * dt / 2
    x[i] = (x[i] + v[i] * dt) % (n * CUTOFF)
    cell[i] = int(x[i].y / CUTOFF) % n * n + int(x[i].x / CUTOFF) % n
    start[cell[i] + 1] += 1


@vy.kernel
def push(
    x: vy.Read[vy.vec2],
    v: vy.ReadWrite[vy.vec2],
    a: vy.Write[vy.vec2],
    energy: vy.Write[vy.f32],
    cell: vy.Read[vy.i32],
    start: vy.Read[vy.i32],
    order: vy.Read[vy.i32],
    n: int,
    dt: float,
) -> None:
    """The second half. The atoms of cell c are `order[start[c] : start[c + 1]]`."""
    i = vy.index()
    force, potential, box = vy.vec2(), 0.0, n * CUTOFF
    for k in range(9):
        c = (cell[i] // n + k // 3 - 1) % n * n + (cell[i] + k % 3 - 1) % n
        for place in range(start[c], start[c + 1]):
            d = (x[i] - x[order[place]] + box / 2) % box - box / 2
            r2 = vy.dot(d, d)
            if order[place] != i and r2 < CUTOFF**2:
                force += 24 * (2 * r2**-7 - r2**-4) * d
                potential += 4 * (r2**-6 - r2**-3 - SHIFT)
    a[i] = force
    v[i] += force * dt / 2
    energy[i] = (potential + vy.dot(v[i], v[i])) / 2


def crystals(radius: int) -> tuple[NDArray[np.float32], NDArray[np.float32], int]:
    """The positions and velocities of two discs, and the cells on a side of their box."""
    row, column = np.indices((4 * radius + 1,) * 2).reshape(2, -1) - 2 * radius
    lattice = 1.11 * np.stack([column + row / 2, row * 3**0.5 / 2], axis=1)
    disc = lattice[np.hypot(*lattice.T) <= radius]
    cells = int((5 * radius + 8) / CUTOFF)
    offset = np.array([radius + 1.5, radius / 3])
    x = np.concatenate([disc - offset, disc + offset]) + cells * CUTOFF / 2
    v = np.repeat([[SPEED, 0], [-SPEED, 0]], len(disc), axis=0)
    return x.astype(np.float32), v.astype(np.float32), cells


def simulate(
    backend: vy.Backend, radius: int, every: int, frames: int
) -> Iterator[list[NDArray[Any]]]:
    """The atoms' positions, accelerations and energies: at the start, and after `every` steps."""
    positions, velocities, n = crystals(radius)
    x, v = backend.array(positions), backend.array(velocities)
    a, energy = backend.zeros_like(x), backend.empty(len(x), vy.f32)
    atoms = backend.array(np.arange(len(x), dtype=np.int32))
    cell, sorted_cell, order = (backend.zeros_like(atoms) for _ in range(3))
    start = backend.empty(n * n + 1, vy.i32)
    step: list[vy.Step] = [
        vy.fill(start, 0),
        move.step(x, v, a, cell, start, n, vy.param("dt"), over=cell),
        *primitives.scan_steps(start, start),
        *primitives.sort_steps(cell, sorted_cell, values=atoms, out_values=order),
        push.step(x, v, a, energy, cell, start, order, n, vy.param("dt"), over=cell),
    ]
    advance = backend.prepare([vy.repeat(step, times=vy.param("steps"))], read=[x, a, energy])
    yield advance(steps=1, dt=0.0)  # finds the first forces
    for _ in range(frames - 1):
        yield advance(steps=every, dt=DT)


def draw(x: NDArray[Any], box: float) -> Image.Image:
    """A dot for each atom, in the colour of its crystal."""
    picture = Image.new("P", (320, 320), "ivory")
    pen, scale = ImageDraw.Draw(picture), 320 / box
    for k, centre in enumerate(x * scale):
        colour = "teal" if 2 * k < len(x) else "firebrick"
        pen.ellipse([*(centre - 0.4 * scale), *(centre + 0.4 * scale)], colour)
    return picture


@click.command()
@click.argument("film", type=click.Path())
@click.option("--backend", "name", metavar="NAME", help="The default is the best that opens.")
@click.option("--radius", type=click.IntRange(1, 1000), default=12, help="Of each crystal.")
@click.option("--every", type=click.IntRange(1, 10**9), default=200, help="Steps between frames.")
def main(film: str, name: str | None, radius: int, every: int) -> None:
    """Print how well energy is conserved, and write the crash to FILM as a GIF."""
    box, pictures, energies = crystals(radius)[2] * CUTOFF, [], []
    try:
        with whole_file(film) as draft, vy.open_backend(name) as backend:
            for x, _, energy in simulate(backend, radius, every, FRAMES):
                pictures.append(draw(x, box))
                energies.append(energy.mean(dtype=float))
            first, *rest = pictures
            first.save(draft, "GIF", save_all=True, append_images=rest, duration=120, loop=0)
    except (vy.BackendError, MemoryError) as error:
        click.echo(error, err=True)
        sys.exit(2)
    click.echo(f"energy an atom: {energies[0]:.4f}, and it varies by {np.ptp(energies):.1e}")


if __name__ == "__main__":
    main()
