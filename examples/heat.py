"""Lets heat spread over a plate until it settles, and draws the result.

    python examples/heat.py heat.png --backend cuda

The edges are insulated, and a few discs are held hot or cold. The loop and its test for having
settled both run on the device, so thousands of sweeps are one call.
"""

from __future__ import annotations

import sys
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

import vyre_core as vy
from vyre_core.plugin import whole_file

RATE = 0.24  # from 0.25 up, a chequered pattern would never fade
TOLERANCE = 1e-5
MOST_ROUNDS = 1_000_000
# Centre x, centre y and radius, all as fractions of the height; then the temperature.
DISCS = [(0.3, 0.3, 0.12, 1.0), (1.15, 0.7, 0.15, 1.0), (0.6, 0.75, 0.1, 0.0), (1.0, 0.2, 0.1, 0.0)]


@vy.kernel
def sweep(
    old: vy.Read2[vy.f32],
    new: vy.Write2[vy.f32],
    held: vy.Read2[vy.bool_],
    moved: vy.Write[vy.u32],
) -> None:
    """Move each cell toward its four neighbours."""
    i, j = vy.index()
    u = vy.clamped(old)  # past an edge lies the edge's own temperature, so no heat leaves
    across, down = u[i, j - 1] + u[i, j + 1], u[i - 1, j] + u[i + 1, j]
    change = 0.0 if held[i, j] else RATE * (across + down - 4.0 * old[i, j])
    new[i, j] = old[i, j] + change
    if not abs(change) <= TOLERANCE:  # written so that a NaN does not count as settled
        moved[0] = 1


def initial_plate(height: int) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """The temperatures at the start, and which of them are held."""
    y, x = np.indices((height, 3 * height // 2)) / height
    plate, held = np.full(x.shape, 0.5, np.float32), np.zeros(x.shape, bool)
    for centre_x, centre_y, radius, temperature in DISCS:
        inside = np.hypot(x - centre_x, y - centre_y) <= radius
        plate[inside], held[inside] = temperature, True
    return plate, held


def settle(
    backend: vy.Backend, start: NDArray[np.float32], discs: NDArray[np.bool_], most_rounds: int
) -> list[NDArray[Any]]:
    """The last plate, how many rounds of two sweeps ran, and whether it was still moving."""
    plate, spare, held = backend.array(start), backend.array(start), backend.array(discs)
    moved, rounds = backend.zeros(1, vy.u32), backend.zeros(1, vy.u32)
    # Two plates take turns: in one, a lane could read a neighbour that another is writing.
    there_and_back = [
        sweep.step(plate, spare, held, moved, shape=plate.shape),
        sweep.step(spare, plate, held, moved, shape=plate.shape),
    ]
    loop = vy.repeat(there_and_back, times=most_rounds, while_set=moved, rounds=rounds)
    return backend.run([loop], read=[plate, rounds, moved])


def compute(backend: vy.Backend, height: int = 64) -> list[NDArray[Any]]:
    """Settle a plate of that height."""
    return settle(backend, *initial_plate(height), MOST_ROUNDS)


def draw(plate: NDArray[np.float32]) -> Image.Image:
    """Blue for cold and red for hot, in bands of equal temperature."""
    smooth = ImageOps.contain(Image.fromarray(255 * plate), (768, 512), Image.Resampling.BILINEAR)
    bands = ImageOps.posterize(smooth.convert("L"), bits=4)
    return ImageOps.colorize(bands, black="navy", mid="ivory", white="darkred")


@click.command()
@click.argument("picture", type=click.Path())
@click.option("--backend", "name", metavar="NAME", help="The default is the best that opens.")
@click.option("--height", type=click.IntRange(8, 10**6), default=64, help="The plate's, in cells.")
def main(picture: str, name: str | None, height: int) -> None:
    """Let a plate settle, and write it to PICTURE as a PNG."""
    try:
        # A bad path is refused before the work, and a failure keeps the old file.
        with whole_file(picture) as draft, vy.open_backend(name) as backend:
            plate, (rounds,), (moving,) = compute(backend, height)
            draw(plate).save(draft, "PNG")
    except (vy.BackendError, MemoryError) as error:
        click.echo(error, err=True)
        sys.exit(2)
    state = "still moving" if moving else "settled"
    click.echo(f"{state} after {2 * rounds} sweeps on {backend.name}")


if __name__ == "__main__":
    main()
