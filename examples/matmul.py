"""Multiplies two matrices of any size, a tile at a time through workgroup memory.

    python examples/matmul.py --backend cuda --size 2000 3000 1000

Each workgroup makes one tile of the product. Its lanes fetch a tile of each factor together, so
an element is read from the device's memory once a workgroup instead of once a lane.
"""

from __future__ import annotations

import sys
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

import vyre_core as vy

TILE = 16
SIZE = (150, 200, 170)


@vy.kernel(workgroup=(TILE, TILE))
def matmul(a: vy.Read2[vy.f32], b: vy.Read2[vy.f32], product: vy.Write2[vy.f32]) -> None:
    """A tile may hang over an edge. There it is padded with zeros, which add nothing to a sum."""
    a_tile = vy.shared(vy.f32, (TILE, TILE))
    b_tile = vy.shared(vy.f32, (TILE, TILE))
    row, column = vy.index()
    y, x = vy.local_id_y(), vy.local_id_x()
    total = 0.0
    for start in range(0, a.shape[1], TILE):
        a_tile[y, x] = vy.padded(a)[row, start + x]
        b_tile[y, x] = vy.padded(b)[start + y, column]
        vy.barrier()  # both tiles are whole
        for k in range(TILE):
            total += a_tile[y, k] * b_tile[k, x]
        vy.barrier()  # no lane still needs them
    if row < product.shape[0] and column < product.shape[1]:  # workgroups run whole
        product[row, column] = total


def factors(rows: int, inner: int, columns: int) -> list[NDArray[np.float32]]:
    """Two random matrices, the same on every call."""
    random = np.random.default_rng(0)
    return [random.random(shape, np.float32) for shape in [(rows, inner), (inner, columns)]]


def compute(backend: vy.Backend, size: tuple[int, int, int] = SIZE) -> list[NDArray[Any]]:
    """The product of `factors(*size)`."""
    a, b = (backend.array(factor) for factor in factors(*size))
    product = backend.zeros((a.shape[0], b.shape[1]), vy.f32)
    return backend.run([matmul.step(a, b, product, shape=product.shape)], read=[product])


@click.command()
@click.option("--backend", "name", metavar="NAME", help="The default is the best that opens.")
@click.option("--size", type=click.IntRange(1, 10**9), nargs=3, default=SIZE, metavar="M K N")
def main(name: str | None, size: tuple[int, int, int]) -> None:
    """Multiply an M x K matrix by a K x N one, and compare with NumPy."""
    try:
        with vy.open_backend(name) as backend:
            (product,) = compute(backend, size)
    except (vy.BackendError, MemoryError) as error:
        click.echo(error, err=True)
        sys.exit(2)
    a, b = factors(*size)
    worst = np.abs(product / np.matmul(a, b, dtype=np.float64) - 1).max()
    click.echo(f"{a.shape} @ {b.shape} on {backend.name}: largest relative error {worst:.1e}")


if __name__ == "__main__":
    main()
