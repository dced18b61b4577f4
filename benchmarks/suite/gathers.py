"""Kernels that index by loaded data, so that their checks stay, and problems for them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

import vyre_core as vy
from suite.results import VYRE

UNCHECKED = 'outside="zero"'
MEAN_ROW = 16


def gather(values: vy.Read[vy.f32], places: vy.Read[vy.i32], out: vy.Write[vy.f32]) -> None:
    """`out = values[places]`."""
    i = vy.index()
    out[i] = values[places[i]]


def multiply(
    offsets: vy.Read[vy.i32],
    columns: vy.Read[vy.i32],
    entries: vy.Read[vy.f32],
    x: vy.Read[vy.f32],
    out: vy.Write[vy.f32],
) -> None:
    """A CSR matrix times a vector, with a lane for each row."""
    row = vy.index()
    total = 0.0
    for k in range(offsets[row], offsets[row + 1]):
        total += entries[k] * x[columns[k]]
    out[row] = total


class Problem(NamedTuple):
    """A kernel's function, its arguments before the output, and what that must then hold."""

    function: Callable[..., None]
    inputs: list[NDArray[Any]]
    expected: NDArray[np.float32]

    def steps(self, out: vy.Array) -> dict[str, vy.Step]:
        """The kernel with its checks and without them, on the same memory."""
        inputs = [out.backend.array(host) for host in self.inputs]
        kernels = {VYRE: vy.kernel(), UNCHECKED: vy.kernel(outside="zero")}
        return {
            name: kernel(self.function).step(*inputs, out, shape=out.shape)
            for name, kernel in kernels.items()
        }


def in_order(count: int) -> Problem:
    """A gather that reads memory at full speed, which leaves the least time to hide a check in."""
    return _gathering(np.arange(count, dtype=np.int32))


def at_random(count: int) -> Problem:
    """A gather that misses the caches."""
    return _gathering(np.random.default_rng(0).integers(0, count, count, np.int32))


def sparse_product(count: int) -> Problem:
    """About `count` entries in random columns. They are small whole numbers, so sums are exact."""
    random, rows = np.random.default_rng(0), count // MEAN_ROW
    offsets = np.cumsum(np.r_[0, random.integers(0, 2 * MEAN_ROW + 1, rows)], dtype=np.int32)
    columns = random.integers(0, rows, offsets[-1], np.int32)
    entries, x = (random.integers(1, 100, n, np.uint8).astype("f4") for n in (len(columns), rows))
    product = csr_array((entries, columns, offsets), shape=(rows, rows)) @ x
    return Problem(multiply, [offsets, columns, entries, x], product)


def _gathering(places: NDArray[np.int32]) -> Problem:
    values = np.random.default_rng(1).random(len(places), np.float32)
    return Problem(gather, [values, places], values[places])


# Each row's title, and its problem for a number of loaded indices.
PROBLEMS = {
    "gather-seq": ("A gather in order", in_order),
    "gather-rand": ("A gather at random", at_random),
    "spmv": ("A CSR matrix times a vector", sparse_product),
}
