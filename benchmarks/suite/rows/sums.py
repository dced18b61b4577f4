"""Totals, scatters and conjugate gradients."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import cupy
import numpy as np

import vyre_core as vy
from suite.bench import Bench, Rival, contest
from suite.results import VYRE, Result
from suite.rows.grids import COPY, JAX

ATOMICS, CUPY = "atomicAdd", "CuPy"
TOTAL_TERMS, SCATTERED_TERMS, ITERATIONS = 1 << 28, 1 << 24, 200

_SCATTER = """
extern "C" __global__ void scatter(const REAL* terms, const int* cells, REAL* sums) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  atomicAdd(sums + cells[i], terms[i]);
}
"""


@vy.kernel
def dot(a: vy.Read[vy.f32], b: vy.Read[vy.f32], total: vy.ReadWrite[vy.f32]) -> None:
    """The sum of the products."""
    i = vy.index()
    total[0] += a[i] * b[i]


@vy.kernel
def most(a: vy.Read[vy.f32], b: vy.Read[vy.f32], total: vy.ReadWrite[vy.f32]) -> None:
    """The greatest of the products."""
    i = vy.index()
    vy.atomic_max(total, 0, a[i] * b[i])


def total(bench: Bench, result: Result, kernel: vy.Kernel) -> None:
    """The copy reads one array and writes another, and so moves the kernel's bytes."""
    (a, b), out = (bench.buffer(TOTAL_TERMS, vy.f32) for _ in range(2)), bench.buffer(1, vy.f32)
    a.theirs[:] = bench.fractions(TOTAL_TERMS) - np.float32(0.4)
    b.theirs[:] = bench.fractions(TOTAL_TERMS)[::-1]
    products = a.theirs * b.theirs
    # The error of a sum in f64 is far too small to change the f32 that is nearest to it.
    expected = np.float32((products.sum(dtype="f8") if kernel is dot else products.max()).get())

    def copy() -> None:
        products.data.copy_from_device_async(a.theirs.data, products.nbytes, bench.stream)
        bench.stream.synchronize()

    def is_right(name: str, returned: Any) -> bool:
        if name == CUPY:
            return math.isclose(returned, expected, rel_tol=1e-3)
        return name == COPY or bool(out.theirs.get()[0] == expected)

    entries: dict[str, Callable[[], Rival]] = {
        VYRE: lambda: bench.vyre([kernel.step(a.ours, b.ours, out.ours, over=a.ours)]),
        COPY: lambda: copy,
    }
    entries |= {CUPY: lambda: lambda: float(a.theirs.dot(b.theirs))} if kernel is dot else {}
    contest(result, entries, partial(out.theirs.fill, 0), is_right, rounds=10, calls=5)


def scatter(bench: Bench, result: Result, cells: int, dtype: Any) -> None:
    """Terms of both signs go to random cells. Vyre must give each cell's exact sum, rounded."""

    @vy.kernel
    def spread(terms: vy.Read[dtype], cells: vy.Read[vy.i32], sums: vy.ReadWrite[dtype]) -> None:
        i = vy.index()
        sums[cells[i]] += terms[i]

    # Whole multiples of a unit have exact sums in integers, which the host can check.
    random, bits = np.random.default_rng(0), 40 if dtype is vy.f32 else 62
    whole = (random.standard_normal(SCATTERED_TERMS) * 2.0 ** (bits - 4)).astype(dtype.numpy)
    whole, host_cells = np.rint(whole), random.integers(0, cells, SCATTERED_TERMS, np.int32)
    halves = np.zeros((2, cells), np.int64)
    for half, part in zip(halves, np.divmod(whole.astype(np.int64), 1 << 24), strict=True):
        np.add.at(half, host_cells, part)
    exact = (halves[0].astype(object) << 24) + halves[1].astype(object)
    expected = (exact.astype(np.float64) * 2.0**-bits).astype(dtype.numpy)
    terms, places = bench.buffer(SCATTERED_TERMS, dtype), bench.buffer(SCATTERED_TERMS, vy.i32)
    terms.theirs.set(np.ldexp(whole, -bits))
    places.theirs.set(host_cells)
    sums = bench.buffer(cells, dtype)
    raw = cupy.RawKernel(_SCATTER.replace("REAL", "float" if bits == 40 else "double"), "scatter")

    def with_atomics() -> None:
        raw((SCATTERED_TERMS // 256,), (256,), (terms.theirs, places.theirs, sums.theirs))
        bench.stream.synchronize()

    def is_right(name: str, _: object) -> bool:
        found = sums.theirs.get()
        return np.array_equal(found, expected) or (
            name == ATOMICS and np.allclose(found, expected, atol=0.05)
        )

    step = spread.step(terms.ours, places.ours, sums.ours, over=terms.ours)
    entries = {VYRE: lambda: bench.vyre([step]), ATOMICS: lambda: with_atomics}
    contest(result, entries, partial(sums.theirs.fill, 0), is_right, rounds=10, calls=5)


def conjugate_gradients(bench: Bench, result: Result, side: int, is_tested: bool) -> None:
    """The example's solver. If it `is_tested`, both loops could end after any iteration."""
    import conjugate_gradients as example

    backend, host = bench.backend, np.random.default_rng(0).standard_normal((side, side))
    b, x, rounds = backend.array(host), backend.zeros(host.shape, vy.f64), backend.zeros(1, vy.u32)
    tolerance = 1e-30 if is_tested else None
    steps = example.solver(example.stencil, b, x, rounds, tolerance, ITERATIONS)
    expected = _solved(cupy.asarray(host))

    def with_jax() -> Rival:
        from suite.grids.with_jax import conjugate_gradients

        return conjugate_gradients(host, tolerance, ITERATIONS)

    def is_right(name: str, returned: Any) -> bool:
        found = cupy.from_dlpack(x if name == VYRE else returned)
        return bool(abs(found - expected).max() <= 1e-6 * abs(expected).max())

    def reset() -> None:
        backend.run([vy.fill(x, 0)])
        backend.synchronize()

    entries: dict[str, Callable[[], Rival]] = {VYRE: lambda: backend.prepare(steps, [rounds])}
    entries |= {JAX: with_jax} if bench.all_peers else {}
    contest(result, entries, reset, is_right, rounds=5, calls=3)


def _solved(b: Any) -> Any:
    x, r, p = cupy.zeros_like(b), b.copy(), b.copy()
    for _ in range(ITERATIONS):
        u, rr = cupy.pad(p, 1), (r * r).sum()
        q = 4 * p - u[:-2, 1:-1] - u[2:, 1:-1] - u[1:-1, :-2] - u[1:-1, 2:]
        alpha = rr / (p * q).sum()
        x, r = x + alpha * p, r - alpha * q
        p = r + (r * r).sum() / rr * p
    return x
