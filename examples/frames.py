"""Grows a Gray-Scott pattern, and saves a frame every so many steps.

    python examples/frames.py frames --backend cuda

The state stays on the device. Each frame is one prepared call, which reads back only what is drawn.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from rich.console import Console
from rich.progress import Progress

import vyre_core as vy
from vyre_core.plugin import whole_file

SPREAD_U, SPREAD_V, FEED, KILL = 0.16, 0.08, 0.06, 0.062


@vy.func
def laplacian(field: vy.Read2[vy.f32], i: int, j: int) -> float:
    """How far the four neighbours lie above a cell. Opposite edges meet."""
    x = vy.wrapped(field)
    return x[i - 1, j] + x[i + 1, j] + x[i, j - 1] + x[i, j + 1] - 4.0 * field[i, j]


@vy.kernel
def react(
    u: vy.Read2[vy.f32], v: vy.Read2[vy.f32], new_u: vy.Write2[vy.f32], new_v: vy.Write2[vy.f32]
) -> None:
    """Both chemicals spread, and v feeds on u."""
    i, j = vy.index()
    reaction = u[i, j] * v[i, j] * v[i, j]
    new_u[i, j] = u[i, j] + SPREAD_U * laplacian(u, i, j) - reaction + FEED * (1.0 - u[i, j])
    new_v[i, j] = v[i, j] + SPREAD_V * laplacian(v, i, j) + reaction - (FEED + KILL) * v[i, j]


def seeded(size: int) -> NDArray[np.float32]:
    """The u and the v at the start: all u, but for a rough patch in the middle."""
    y, x = np.indices((size, size)) - size / 2
    v = (np.hypot(x, y) < size / 8) * np.random.default_rng(0).uniform(0.2, 0.3, x.shape)
    return np.array([1 - 2 * v, v], np.float32)


def simulate(
    backend: vy.Backend, size: int, steps: int, every: int
) -> Iterator[tuple[int, NDArray[np.float32]]]:
    """The steps so far and v, after `every` steps and after the last."""
    u, v = map(backend.array, seeded(size))
    new_u, new_v = backend.empty(u.shape, vy.f32), backend.empty(v.shape, vy.f32)
    step = [react.step(u, v, new_u, new_v), vy.swap(u, new_u), vy.swap(v, new_v)]
    advance = backend.prepare([vy.repeat(step, times=vy.param("steps"))], read=[v])
    for done in range(0, steps, every):
        count = min(every, steps - done)
        (frame,) = advance(steps=count)
        yield done + count, frame


def draw(v: NDArray[np.float32]) -> Image.Image:
    """Dark where there is no v, and bright where there is most."""
    grey = Image.fromarray(np.clip(640 * v, 0, 255).astype(np.uint8))
    return ImageOps.colorize(grey, black="midnightblue", mid="teal", white="ivory")


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--backend", "name", metavar="NAME", help="The default is the best that opens.")
@click.option("--size", type=click.IntRange(8, 10**5), default=256, help="The cells on a side.")
@click.option("--steps", type=click.IntRange(1, 10**9), default=10_000, help="The steps in all.")
@click.option("--every", type=click.IntRange(1), default=500, help="The steps between frames.")
def main(folder: Path, name: str | None, size: int, steps: int, every: int) -> None:
    """Run the simulation, and write its frames to FOLDER as PNGs, named by their steps."""
    bar = Progress(console=Console(stderr=True), disable=not sys.stderr.isatty())
    task = bar.add_task("Simulating", total=steps)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with vy.open_backend(name) as backend, bar:
            for done, frame in simulate(backend, size, steps, every):
                with whole_file(folder / f"{done:0{len(str(steps))}}.png") as draft:
                    draw(frame).save(draft, "PNG")
                bar.update(task, completed=done)
    except (vy.BackendError, MemoryError, OSError) as error:
        click.echo(error, err=True)
        sys.exit(2)
    click.echo(f"saved {-(-steps // every)} frames in {folder}")


if __name__ == "__main__":
    main()
