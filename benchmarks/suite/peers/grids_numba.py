"""The grid programs in Numba, tuned by hand: edges are out of the inner loops, and rows are views.

Each function runs one sweep. `sweeps` compiles it with a parallel loop or without, inside a
compiled loop over the rounds.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

_FIFTH, _HALF, _OWN, _OTHER = (np.float32(each) for each in (0.2, 0.5, 0.4, 0.1))


def jacobi(a: Any, b: Any) -> None:
    """Five points, inside a fixed border."""
    for y in numba.prange(len(a) - 2):
        above, here, below, out = a[y], a[y + 1], a[y + 2], b[y + 1]
        for x in range(len(here) - 2):
            around = here[x + 1] + here[x] + here[x + 2] + below[x + 1] + above[x + 1]
            out[x + 1] = _FIFTH * around


def heat(a: Any, b: Any) -> None:
    """Seven points, inside a fixed border."""
    for z in numba.prange(len(a) - 2):
        for y in range(a.shape[1] - 2):
            here, above, below = a[z + 1, y + 1], a[z + 1, y], a[z + 1, y + 2]
            front, back, out = a[z, y + 1], a[z + 2, y + 1], b[z + 1, y + 1]
            for x in range(len(here) - 2):
                around = here[x] + here[x + 2] + above[x + 1] + below[x + 1]
                out[x + 1] = _OWN * here[x + 1] + _OTHER * (around + front[x + 1] + back[x + 1])


def magnetic(ez: Any, hx: Any, hy: Any) -> None:
    """The first half of an FDTD step."""
    height, width = ez.shape
    for row in numba.prange(height):
        y = np.int64(row)
        here, across = ez[y], hy[y]
        if y < height - 1:
            below, down = ez[y + 1], hx[y]
            for x in range(width):
                down[x] -= _HALF * (below[x] - here[x])
        for x in range(width - 1):
            across[x] += _HALF * (here[x + 1] - here[x])


def electric(ez: Any, hx: Any, hy: Any) -> None:
    """The second half."""
    for y in numba.prange(len(ez) - 1):
        out, across, down, above = ez[y + 1], hy[y + 1], hx[y + 1], hx[y]
        for x in range(len(out) - 1):
            out[x + 1] += _HALF * ((across[x + 1] - across[x]) - (down[x + 1] - above[x + 1]))


@numba.njit(inline="always")  # type: ignore[untyped-decorator]
def _cell(above: Any, here: Any, below: Any, left: int, x: int, right: int) -> Any:
    sides = above[left] + here[left] + below[left] + above[right] + here[right] + below[right]
    count = np.uint8(sides + above[x] + below[x])
    return (count == 3) | ((count == 2) & (here[x] == 1))


def life(a: Any, b: Any) -> None:
    """Conway's game, on a torus."""
    height, width = a.shape
    for row in numba.prange(height):
        y = np.int64(row)
        above, here, below, out = a[y - 1], a[y], a[(y + 1) % height], b[y]
        for x in range(width - 2):
            out[x + 1] = _cell(above, here, below, x, x + 1, x + 2)
        for x in (0, width - 1):
            out[x] = _cell(above, here, below, x - 1, x, (x + 1) % width)


def sweeps(kernel: str, is_parallel: bool) -> Callable[..., None]:
    """A function of the rounds and the arrays, for the program that starts with that kernel."""
    compiled = numba.njit(parallel=is_parallel)
    first, second = compiled(globals()[kernel]), compiled(electric)

    def between_two(rounds: int, a: Any, b: Any) -> None:
        for _ in range(rounds):
            first(a, b)
            first(b, a)

    def in_place(rounds: int, ez: Any, hx: Any, hy: Any) -> None:
        for _ in range(rounds):
            first(ez, hx, hy)
            second(ez, hx, hy)

    run: Callable[..., None] = numba.njit(in_place if kernel == "magnetic" else between_two)
    return run
