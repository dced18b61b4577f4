"""Counts samples into bins, with atomics in workgroup memory.

    python examples/histogram.py --backend cuda --count 100000000

A plain `counts[place] += 1` would give the same counts. With so few bins it is quicker for each
workgroup to count into bins of its own, and add them to the result once.
"""

from __future__ import annotations

import sys
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

import vyre_core as vy

BINS = 32
LOW, HIGH = -4.0, 4.0
WORKGROUP = 256
LANES = 256 * WORKGROUP
COUNT = 1_000_000


@vy.kernel(workgroup=WORKGROUP)
def histogram(values: vy.Read[vy.f32], counts: vy.ReadWrite[vy.u32]) -> None:
    """Add to `counts` the values from LOW up to HIGH. NaNs and the rest are left out."""
    ours = vy.shared(vy.u32, BINS)
    for i in range(vy.index(), len(values), LANES):
        value = values[i]
        if LOW <= value < HIGH:
            place = vy.u32((value - LOW) * (BINS / (HIGH - LOW)))
            vy.atomic_add(ours, min(place, BINS - 1), 1)  # rounding can reach BINS itself
    vy.barrier()
    for k in range(vy.local_id_x(), BINS, WORKGROUP):
        counts[k] += ours[k]


def samples(count: int) -> NDArray[np.float32]:
    """Draws from the normal distribution, the same on every call."""
    return np.random.default_rng(0).standard_normal(count, np.float32)


def compute(backend: vy.Backend, count: int = COUNT) -> list[NDArray[Any]]:
    """The histogram of `samples(count)`."""
    values, counts = backend.array(samples(count)), backend.zeros(BINS, vy.u32)
    return backend.run([histogram.step(values, counts, shape=LANES)], read=[counts])


@click.command()
@click.option("--backend", "name", metavar="NAME", help="The default is the best that opens.")
@click.option("--count", type=click.IntRange(1, 10**9), default=COUNT, help="How many samples.")
def main(name: str | None, count: int) -> None:
    """Print a histogram of samples from the normal distribution."""
    try:
        with vy.open_backend(name) as backend:
            (counts,) = compute(backend, count)
    except (vy.BackendError, MemoryError) as error:
        click.echo(error, err=True)
        sys.exit(2)
    edges = np.linspace(LOW, HIGH, BINS, endpoint=False)
    for edge, found in zip(edges, counts, strict=True):
        click.echo(f"{edge:+.2f} {found:>10} {'#' * round(found / counts.max() * 60)}")


if __name__ == "__main__":
    main()
