"""Vectors and 16-bit floats: maps beside a copy, and N-body beside the same in scalars."""

from __future__ import annotations

from functools import partial
from typing import Any

import cupy
import numpy as np

import vyre_core as vy
from suite import value_kernels as kernels
from suite.bench import Bench, contest
from suite.expected import everywhere
from suite.results import VYRE, Result
from suite.rows.grids import COPY

ROWS_OF_THREE, COLUMNS = "scalars, (n, 3)", "scalars, three arrays"
BODIES = 1 << 16


def _beside_a_copy(
    bench: Bench, result: Result, kernel: vy.Kernel, dtype: Any, given: Any, wanted: Any
) -> None:
    x, y = bench.buffer(len(given), dtype), bench.buffer(len(given), dtype)
    x.theirs[:] = given

    def copy() -> None:
        y.theirs.data.copy_from_device_async(x.theirs.data, x.theirs.nbytes, bench.stream)
        bench.stream.synchronize()

    def is_right(name: str, _: object) -> bool:
        return everywhere(y.theirs == (x.theirs if name == COPY else wanted))

    entries = {VYRE: lambda: bench.vyre([kernel.step(x.ours, y.ours)]), COPY: lambda: copy}
    contest(result, entries, lambda: y.theirs.fill(0), is_right, rounds=20, calls=5)


def vectors(bench: Bench, result: Result) -> None:
    """A map that mixes the components of 2^26 `vec3`."""
    given = bench.fractions(3 << 26).reshape(-1, 3)
    x, y, z = given.T
    wanted = cupy.stack([y * 4 - z * 2, z - x * 4, x * 2 - y], axis=1) + given
    _beside_a_copy(bench, result, kernels.swirl, vy.vec3, given, wanted)


def halves(bench: Bench, result: Result) -> None:
    """A map over 2^28 `f16`."""
    given = bench.fractions(1 << 28).astype(np.float16)
    wanted = (given.astype(np.float32) * 3 + 1).astype(np.float16)
    _beside_a_copy(bench, result, kernels.rescale, vy.f16, given, wanted)


def bodies(bench: Bench, result: Result) -> None:
    """The pull of all bodies on each. Every spelling must give the same bits."""
    x, out = bench.buffer(BODIES, vy.vec3), bench.buffer(BODIES, vy.vec3)
    x.theirs[:] = bench.fractions(3 * BODIES).reshape(-1, 3)
    apart = bench.buffer(3 * BODIES, vy.f32)
    apart.theirs[:] = x.theirs.T.ravel()
    columns = [apart.ours.reshape(3, BODIES)[axis] for axis in range(3)]
    steps = {
        VYRE: kernels.pull.step(x.ours, out.ours),
        ROWS_OF_THREE: kernels.pull_by_rows.step(x.ours, out.ours, shape=BODIES),
        COLUMNS: kernels.pull_by_columns.step(*columns, out.ours, shape=BODIES),
    }
    d = x.theirs.astype(np.float64) - x.theirs[:64, None]
    exact = (d * ((d * d).sum(-1, keepdims=True) + kernels.SOFTENING) ** -1.5).sum(1)
    bench.stream.synchronize()
    bench.vyre([steps[ROWS_OF_THREE]])()
    wanted = out.theirs.copy()

    def is_right(*_: object) -> bool:
        is_close = everywhere(abs(out.theirs[:64] - exact) <= 1e-3 * abs(exact).max())
        return is_close and everywhere(out.theirs == wanted)

    entries = {name: partial(bench.vyre, [step]) for name, step in steps.items()}
    contest(result, entries, lambda: out.theirs.fill(0), is_right, rounds=10)
