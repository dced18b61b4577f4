"""Filling an array with random numbers, beside CuPy's two generators."""

from __future__ import annotations

from collections.abc import Callable

import cupy
import numpy as np

import vyre_core as vy
from suite.bench import Bench, Rival, contest
from suite.results import VYRE, Result

COUNT, SEED = 1 << 28, 42
RIVALS = GENERATOR, STATE = "CuPy Generator", "CuPy RandomState"
# The mean, the variance and the fourth central moment.
FUNCTIONS = {"rand": (0.5, 1 / 12, 1 / 80), "randn": (0.0, 1.0, 3.0)}


def _filler(draw: Callable[..., float]) -> vy.Kernel:
    @vy.kernel
    def fill(out: vy.Write[vy.f32], seed: int) -> None:
        i = vy.index()
        out[i] = draw(seed, i)

    return fill


def fill(bench: Bench, result: Result, name: str) -> None:
    """One of `FUNCTIONS`. All must have its moments, and Vyre the reference's bits."""
    mean, variance, fourth = FUNCTIONS[name]
    kernel, out = _filler(getattr(vy, name)), bench.buffer(COUNT, vy.f32)
    with vy.open_backend("reference") as reference:
        kernel(head := reference.empty(1 << 16, vy.f32), SEED)
        expected = head.numpy()

    def peer(draw: Callable[..., cupy.ndarray], **where: cupy.ndarray) -> Rival:
        def run() -> cupy.ndarray:
            drawn = draw(COUNT, dtype=np.float32, **where)
            bench.stream.synchronize()
            return drawn

        return run

    def is_right(rival: str, drawn: cupy.ndarray | None) -> bool:
        offsets = (out.theirs if drawn is None else drawn).astype(np.float64) - mean
        errors = 6 * np.sqrt(np.array([variance, fourth - variance**2]) / COUNT)
        found = np.array([float(offsets.mean()), float((offsets * offsets).mean()) - variance])
        has_bits = rival != VYRE or np.array_equal(out.theirs[: len(expected)].get(), expected)
        return has_bits and bool((abs(found) < errors).all())

    new, old = cupy.random.default_rng(SEED), cupy.random.RandomState(SEED)
    is_normal = name == "randn"
    entries = {
        VYRE: lambda: bench.vyre([kernel.step(out.ours, SEED)]),
        GENERATOR: lambda: peer(new.standard_normal if is_normal else new.random, out=out.theirs),
        # This one has no `out`, so it takes its array from CuPy's pool.
        STATE: lambda: peer(old.standard_normal if is_normal else old.random_sample),
    }
    contest(result, entries, lambda: out.theirs.fill(np.nan), is_right, rounds=12, calls=5)
