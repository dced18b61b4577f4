"""What the race and bounds checks cost, beside the plain reference.

python benchmarks/checker.py
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import vyre_core as vy
from timing import race, require

PLAIN = "reference"
CHECKED = ["reference:check=true", "reference:bounds=true", "reference:check=true,bounds=true"]
MOST_SLOWDOWN = 10
ROUNDS = 7
TILE = 16


class Work(NamedTuple):
    """Steps to time, the array that they fill, and what it must then hold."""

    steps: list[vy.Step]
    result: vy.Array
    expected: NDArray[Any]


@vy.kernel
def scale(src: vy.Read[vy.u32], dst: vy.Write[vy.u32]) -> None:
    """A map, in which each lane keeps to its own element."""
    i = vy.index()
    dst[i] = 3 * src[i] + 1


@vy.kernel
def scramble(data: vy.ReadWrite[vy.u32]) -> None:
    """Changes an element many times, away from the lane's own index: every access is recorded."""
    i = len(data) - 1 - vy.index()
    for bit in range(8):
        data[i] = (data[i] ^ 256) | vy.u32(1 << bit)


@vy.kernel
def spread(src: vy.Read2[vy.u32], dst: vy.Write2[vy.u32]) -> None:
    """Each inner cell becomes the sum of its four neighbours."""
    y, x = vy.index()
    if 0 < x < src.shape[1] - 1 and 0 < y < src.shape[0] - 1:
        dst[y, x] = src[y - 1, x] + src[y + 1, x] + src[y, x - 1] + src[y, x + 1]


@vy.kernel(workgroup=(TILE, TILE))
def multiply(a: vy.Read2[vy.u32], b: vy.Read2[vy.u32], c: vy.Write2[vy.u32]) -> None:
    """The product of square matrices that are a whole number of tiles wide."""
    a_tile = vy.shared(vy.u32, (TILE, TILE))
    b_tile = vy.shared(vy.u32, (TILE, TILE))
    row, column = vy.index()
    y, x = vy.local_id_y(), vy.local_id_x()
    total: vy.u32 = 0
    for start in range(0, a.shape[1], TILE):
        a_tile[y, x] = a[row, start + x]
        b_tile[y, x] = b[start + y, column]
        vy.barrier()
        for k in range(TILE):
            total += a_tile[y, k] * b_tile[k, x]
        vy.barrier()
    c[row, column] = total


@vy.kernel(workgroup=256)
def count(values: vy.Read[vy.u32], counts: vy.ReadWrite[vy.u32]) -> None:
    """A histogram of 16 bins, gathered in workgroup memory first."""
    bins = vy.shared(vy.u32, 16)
    vy.atomic_add(bins, values[vy.index()] & 15, 1)
    vy.barrier()
    lane = vy.local_id_x()
    if lane < 16:
        vy.atomic_add(counts, lane, bins[lane])


@vy.kernel
def mark(places: vy.Read[vy.u32], marks: vy.Write[vy.u32]) -> None:
    """A scatter in which lanes may store the same value to one element."""
    marks[places[vy.index()]] = 1


def words(*shape: int) -> NDArray[np.uint32]:
    """The same random words on every call."""
    return np.random.default_rng(0).integers(0, 1 << 32, shape, np.uint32)


def a_map(backend: vy.Backend, size: int = 1 << 22, launches: int = 1) -> Work:
    """`scale` over `size` elements."""
    host, dst = words(size), backend.zeros(size, vy.u32)
    return Work([scale.step(backend.array(host), dst)] * launches, dst, 3 * host + 1)


def an_update(backend: vy.Backend) -> Work:
    """`scramble` over 2^19 elements."""
    host = words(1 << 19)
    data = backend.array(host)
    return Work([scramble.step(data)], data, host | 255)


def a_stencil(backend: vy.Backend) -> Work:
    """`spread` over 1024 x 1024 cells."""
    host, dst = words(1024, 1024), backend.zeros((1024, 1024), vy.u32)
    inner = host[:-2, 1:-1] + host[2:, 1:-1] + host[1:-1, :-2] + host[1:-1, 2:]
    return Work([spread.step(backend.array(host), dst)], dst, np.pad(inner, 1))


def a_product(backend: vy.Backend) -> Work:
    """`multiply` on 192 x 192 matrices."""
    a, b = words(2, 192, 192)
    c = backend.zeros(a.shape, vy.u32)
    return Work([multiply.step(backend.array(a), backend.array(b), c)], c, a @ b)


def a_histogram(backend: vy.Backend) -> Work:
    """`count` over 2^21 values."""
    host, counts = words(1 << 21), backend.zeros(16, vy.u32)
    steps = [vy.fill(counts, 0), count.step(backend.array(host), counts, shape=host.size)]
    return Work(steps, counts, np.bincount(host & 15))


def a_scatter(backend: vy.Backend, lanes: int, size: int, launches: int = 1) -> Work:
    """`mark` at random places among `size` elements."""
    places, marks = words(lanes) % size, backend.zeros(size, vy.u32)
    expected = np.zeros(size, bool)
    expected[places] = True
    return Work([mark.step(backend.array(places), marks, shape=lanes)] * launches, marks, expected)


WORKS: dict[str, Callable[[vy.Backend], Work]] = {
    "map, 2^22 lanes": a_map,
    "8 updates in place, 2^19 lanes": an_update,
    "stencil, 1024 x 1024": a_stencil,
    "tiled product, 192 x 192": a_product,
    "histogram, 2^21 into 16 bins": a_histogram,
    "scatter, 2^20 into 2^20": lambda backend: a_scatter(backend, 1 << 20, 1 << 20),
    "500 maps of 256 lanes": lambda backend: a_map(backend, 256, launches=500),
    "500 scatters, 256 into 2^24": lambda backend: a_scatter(backend, 256, 1 << 24, launches=500),
}


def measure(title: str, build: Callable[[vy.Backend], Work]) -> bool:
    """Print one row, and return whether every check meets the target."""
    with ExitStack() as stack:
        backends = {name: stack.enter_context(vy.open_backend(name)) for name in [PLAIN, *CHECKED]}
        works = {name: build(backend) for name, backend in backends.items()}
        times = race({name: backends[name].prepare(works[name].steps) for name in works}, ROUNDS)
        for name, work in works.items():
            require(np.array_equal(work.result.numpy(), work.expected), f"{title} on {name}")
    slowdowns = [times[name] / times[PLAIN] for name in CHECKED]
    columns = "".join(f"{slowdown:8.1f}x" for slowdown in slowdowns)
    print(f"{title:<32}{times[PLAIN] * 1e3:7.1f} ms{columns}", flush=True)
    return max(slowdowns) <= MOST_SLOWDOWN


def main() -> int:
    """Measure every kind of work. The exit status is 1 if the target is missed."""
    target = f"Target: at most {MOST_SLOWDOWN}x"
    print(f"{target:<32}{'plain':>10}{'check':>9}{'bounds':>9}{'both':>9}")
    met = [measure(title, build) for title, build in WORKS.items()]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
