"""Vyre's maths functions beside CuPy's, both checked against f64."""

from __future__ import annotations

from collections.abc import Callable

import cupy
import numpy as np

import vyre_core as vy
from suite.bench import Bench, contest
from suite.expected import everywhere
from suite.results import VYRE, Result

COUNT = 1 << 26
FUNCTIONS = ("exp", "log", "sin", "cos", "tanh", "pow")


@vy.kernel
def _power(x: vy.Read[vy.f32], y: vy.Read[vy.f32], out: vy.Write[vy.f32]) -> None:
    i = vy.index()
    out[i] = vy.pow(x[i], y[i])


def _map_of(function: Callable[[float], float]) -> Callable[..., vy.Step]:
    @vy.kernel
    def apply(x: vy.Read[vy.f32], out: vy.Write[vy.f32]) -> None:
        i = vy.index()
        out[i] = function(x[i])

    return apply.step


def function(bench: Bench, result: Result, name: str) -> None:
    """One of `FUNCTIONS`."""
    positive, signed, out = (bench.buffer(COUNT, vy.f32) for _ in range(3))
    unit = bench.fractions(2 * COUNT)
    positive.theirs[:] = 100 * unit[:COUNT] + 0.001
    signed.theirs[:] = 20 * unit[COUNT:] - 10
    inputs = {"log": [positive], "pow": [positive, signed]}.get(name, [signed])
    arrays = [buffer.theirs for buffer in inputs]
    ufunc = cupy.power if name == "pow" else getattr(cupy, name)
    exact = ufunc(*(array.astype(np.float64) for array in arrays))
    make_step = _power.step if name == "pow" else _map_of(getattr(vy, name))
    step = make_step(*(buffer.ours for buffer in inputs), out.ours)

    def peer() -> None:
        ufunc(*arrays, out=out.theirs)
        bench.stream.synchronize()

    def is_right(*_: object) -> bool:
        return everywhere(abs(out.theirs - exact) <= 1e-6 * abs(exact))

    entries = {VYRE: lambda: bench.vyre([step]), "CuPy": lambda: peer}
    contest(result, entries, lambda: out.theirs.fill(0), is_right, rounds=30)
