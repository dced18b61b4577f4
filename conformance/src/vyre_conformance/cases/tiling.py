"""A repeat so large that core tiles it in time, for any backend that has tiling on."""

from __future__ import annotations

import numpy as np

import vyre_core as vy
from vyre_conformance.case import Area
from vyre_conformance.compare import expect_bits
from vyre_conformance.values import hashed
from vyre_core import Backend

AREA = Area("tiling")

# Two such grids do not fit a CPU's cache, and have rows enough for many cores.
_SHAPE, _ROUNDS = (2501, 644), 11


@vy.kernel
def _sweep(old: vy.Read2[vy.u32], new: vy.Write2[vy.u32]) -> None:
    i, j = vy.index()
    u = vy.wrapped(old)
    new[i, j] = 3 * u[i - 1, j] + u[i + 1, j + 1] + vy.u32(vy.round_index())


@AREA.case()
def a_large_stencil_ends_with_the_bits_of_a_sweep_at_a_time(backend: Backend) -> None:
    """It is prepared, since a GPU would not tile so few rounds for one run."""
    old = hashed(vy.DataType.U32, _SHAPE[0] * _SHAPE[1], "tiling").reshape(_SHAPE)
    a, b = backend.array(old), backend.zeros(_SHAPE, vy.u32)
    got = backend.prepare([vy.repeat([_sweep.step(a, b), vy.swap(a, b)], _ROUNDS)], [a, b])()
    new = old
    for round_index in range(_ROUNDS):
        old = new
        new = 3 * np.roll(old, 1, 0) + np.roll(old, (-1, -1), (0, 1)) + round_index
    expect_bits("the last round's grid", got[0], new)
    expect_bits("the grid before it", got[1], old)
