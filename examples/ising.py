"""Finds the temperature at which the 2-D Ising model stops being a magnet, and draws it there.

    python examples/ising.py ising.png --backend cuda

There is a lattice for each temperature, and all of them run in the same launches.
"""

from __future__ import annotations

import math
import sys
from typing import Any

import click
import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageOps

import vyre_core as vy
from vyre_core.plugin import whole_file

ONSAGER = 2 / math.log(1 + math.sqrt(2))  # the exact critical temperature
SCANNED = np.linspace(2.1, 2.45, 8)
DRAWN = (2.0, ONSAGER, 3.0)


@vy.kernel
def flip(spin: vy.ReadWrite3[vy.i32], temperature: vy.Read[vy.f32], colour: int, seed: int) -> None:
    """Metropolis's rule, on one colour of a chessboard, so that no two neighbours flip at once."""
    k, i, j = vy.index()
    if (i + j) % 2 == colour:
        s, n = vy.wrapped(spin), spin.shape[1]
        cost = 2 * s[k, i, j] * (s[k, i - 1, j] + s[k, i + 1, j] + s[k, i, j - 1] + s[k, i, j + 1])
        luck = vy.rand(seed, (k * n + i) * n + j, vy.round_index())
        if luck < vy.exp(-float(cost) / temperature[k]):
            spin[k, i, j] *= -1


@vy.kernel
def measure(spin: vy.Read3[vy.i32], totals: vy.ReadWrite2[vy.i32]) -> None:
    """Add up each lattice's spins, with a lane for each row."""
    k, i = vy.index()
    totals[vy.round_index(), k] += sum(spin[k, i, j] for j in range(spin.shape[2]))


def simulate(
    backend: vy.Backend, temperatures: ArrayLike, size: int, sweeps: int, seed: int = 0
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The last lattices, and their mean spins after each sweep but the first tenth."""
    heat = backend.array(np.asarray(temperatures, np.float32))
    spin = backend.full((len(heat), size, size), 1, vy.i32)
    totals = backend.zeros((sweeps, len(heat)), vy.i32)
    sweep = [flip.step(spin, heat, colour, seed, over=spin) for colour in (0, 1)]
    loop = vy.repeat([sweep, measure.step(spin, totals, shape=spin.shape[:2])], times=sweeps)
    lattices, history = backend.run([loop], read=[spin, totals])
    return lattices, history[sweeps // 10 :] / size**2


def critical_temperature(backend: vy.Backend, sweeps: int) -> float:
    """Where Binder's cumulant is the same for a small lattice and a larger one."""
    cumulants = []
    for size in (8, 16):
        _, m = simulate(backend, SCANNED, size, sweeps, seed=size)
        cumulants.append(1 - np.mean(m**4, axis=0) / (3 * np.mean(m**2, axis=0) ** 2))
    gap = np.polynomial.Polynomial.fit(SCANNED, cumulants[1] - cumulants[0], deg=3)
    fine = np.linspace(SCANNED[0], SCANNED[-1], 1000)
    return float(fine[np.argmax(gap(fine) < 0)])


def draw(lattices: NDArray[Any]) -> Image.Image:
    """The lattices side by side, light where a spin is up."""
    grey = np.pad(255 * (lattices > 0), ((0, 0), (0, 0), (2, 2)), constant_values=128)
    picture = Image.fromarray(np.hstack(list(grey)).astype(np.uint8))
    return ImageOps.colorize(picture, black="midnightblue", mid="teal", white="ivory")


@click.command()
@click.argument("picture", type=click.Path())
@click.option("--backend", "name", metavar="NAME", help="The default is the best that opens.")
@click.option("--size", type=click.IntRange(2, 10**4), default=256, help="A drawn side, even.")
@click.option("--sweeps", type=click.IntRange(1, 10**7), default=40_000, help="A tenth if drawn.")
def main(picture: str, name: str | None, size: int, sweeps: int) -> None:
    """Print the critical temperature, and write lattices below, at and above it to PICTURE."""
    if size % 2:
        raise click.BadParameter("a chessboard that wraps needs an even side", param_hint="--size")
    try:
        with whole_file(picture) as draft, vy.open_backend(name) as backend:
            found = critical_temperature(backend, sweeps)
            draw(simulate(backend, DRAWN, size, -(-sweeps // 10))[0]).save(draft, "PNG")
    except (vy.BackendError, MemoryError) as error:
        click.echo(error, err=True)
        sys.exit(2)
    click.echo(f"critical temperature: {found:.3f}, and Onsager's is {ONSAGER:.3f}")


if __name__ == "__main__":
    main()
