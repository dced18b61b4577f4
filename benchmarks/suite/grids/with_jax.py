"""The programs in JAX. Each has several spellings of one sweep, of which the fastest counts."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

# JAX would otherwise take three quarters of the GPU's memory at once.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import jax.numpy as jnp

from suite.waves import Wave

Fields: TypeAlias = tuple[Any, ...]
Sweep: TypeAlias = Callable[..., Fields]


def _beside(a: Any, axis: int, by: int) -> Any:
    """`a` at an offset along an axis, with zeros outside."""
    padding = [(-by, by, 0) if each == axis else (0, 0, 0) for each in range(a.ndim)]
    return jax.lax.pad(a, jnp.zeros((), a.dtype), padding)


def _within(a: Any, axis: int, low: int, high: int) -> Any:
    """Whether a cell is at least `low` from the start of an axis, and `high` from its end."""
    place = jax.lax.broadcasted_iota(jnp.int32, a.shape, axis)
    return (place >= low) & (place < a.shape[axis] - high)


def _jacobi_set(a: Any) -> Fields:
    total = a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1]
    return (a.at[1:-1, 1:-1].set(0.2 * total),)


def _jacobi_where(a: Any) -> Fields:
    total = a + _beside(a, 1, -1) + _beside(a, 1, 1) + _beside(a, 0, 1) + _beside(a, 0, -1)
    return (jnp.where(_within(a, 0, 1, 1) & _within(a, 1, 1, 1), 0.2 * total, a),)


def _heat_set(a: Any) -> Fields:
    i = slice(1, -1)
    around = a[i, i, :-2] + a[i, i, 2:] + a[i, :-2, i] + a[i, 2:, i] + a[:-2, i, i] + a[2:, i, i]
    return (a.at[i, i, i].set(0.4 * a[i, i, i] + 0.1 * around),)


def _heat_where(a: Any) -> Fields:
    around = sum(_beside(a, axis, by) for axis in (2, 1, 0) for by in (-1, 1))
    inside = _within(a, 0, 1, 1) & _within(a, 1, 1, 1) & _within(a, 2, 1, 1)
    return (jnp.where(inside, 0.4 * a + 0.1 * around, a),)


def _fdtd_set(ez: Any, hx: Any, hy: Any) -> Fields:
    hx = hx.at[:-1].add(-0.5 * (ez[1:] - ez[:-1]))
    hy = hy.at[:, :-1].add(0.5 * (ez[:, 1:] - ez[:, :-1]))
    curl = (hy[1:, 1:] - hy[1:, :-1]) - (hx[1:, 1:] - hx[:-1, 1:])
    return ez.at[1:, 1:].add(0.5 * curl), hx, hy


def _fdtd_where(ez: Any, hx: Any, hy: Any) -> Fields:
    hx = jnp.where(_within(ez, 0, 0, 1), hx - 0.5 * (_beside(ez, 0, 1) - ez), hx)
    hy = jnp.where(_within(ez, 1, 0, 1), hy + 0.5 * (_beside(ez, 1, 1) - ez), hy)
    curl = (hy - _beside(hy, 1, -1)) - (hx - _beside(hx, 0, -1))
    return jnp.where(_within(ez, 0, 1, 0) & _within(ez, 1, 1, 0), ez + 0.5 * curl, ez), hx, hy


_AROUND = [(dy, dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dy or dx]


def _next_generation(a: Any, count: Any) -> Fields:
    return (((count == 3) | ((count == 2) & (a == 1))).astype(jnp.uint8),)


def _life_roll(a: Any) -> Fields:
    return _next_generation(a, sum(jnp.roll(a, by, (0, 1)) for by in _AROUND))


def _life_pad(a: Any) -> Fields:
    padded, n = jnp.pad(a, 1, mode="wrap"), len(a)
    return _next_generation(
        a, sum(padded[1 + dy : 1 + dy + n, 1 + dx : 1 + dx + n] for dy, dx in _AROUND)
    )


def _gray_scott(u: Any, v: Any) -> Fields:
    def laplacian(a: Any) -> Any:
        return sum(jnp.roll(a, by, axis) for axis in (1, 0) for by in (1, -1)) - 4.0 * a

    reaction = u * v * v
    u, v = (
        u + (0.16 * laplacian(u) - reaction + 0.04 * (1.0 - u)),
        v + (0.08 * laplacian(v) + reaction - 0.1 * v),
    )
    return u, v


SWEEPS: dict[str, list[Sweep]] = {
    "jacobi": [_jacobi_set, _jacobi_where],
    "heat": [_heat_set, _heat_where],
    "magnetic": [_fdtd_set, _fdtd_where],
    "life": [_life_roll, _life_pad],
    "scale": [lambda a: (0.99 * a + 0.01,)],
    "gray_scott": [_gray_scott],
}


def loops(kernel: str, start: Fields, sweeps: int, unroll: int) -> list[Callable[[], Fields]]:
    """Each way to run the sweeps as one jitted `fori_loop`, which XLA unrolls so many times."""
    fields = tuple(jnp.array(jnp.from_dlpack(field), copy=True) for field in start)

    def by_sweeps(sweep: Sweep, given: Fields) -> Any:
        return jax.lax.fori_loop(0, sweeps, lambda _, now: sweep(*now), given, unroll=unroll)

    def between_two(sweep: Sweep, given: Fields) -> Any:
        """There and back in each iteration, as Vyre and the graph go, ending with both arrays."""

        def there_and_back(_: Any, both: Fields) -> Fields:
            (other,) = sweep(both[0])
            return *sweep(other), other

        return jax.lax.fori_loop(0, sweeps // 2, there_and_back, given * 2)

    forms = [by_sweeps, between_two] if unroll == 1 and len(fields) == 1 else [by_sweeps]
    jitted = [jax.jit(partial(form, sweep)) for sweep in SWEEPS[kernel] for form in forms]
    return [partial(lambda run: jax.block_until_ready(run(fields)), run) for run in jitted]


def conjugate_gradients(host: Any, tolerance: float | None, most: int) -> Callable[[], Any]:
    """One jitted loop on the five-point stencil, in f64, up to the tolerance or `most` rounds."""

    def iteration(state: Fields) -> Fields:
        done, x, r, p, rr = state
        q = 4 * p - _beside(p, 0, -1) - _beside(p, 0, 1) - _beside(p, 1, -1) - _beside(p, 1, 1)
        alpha = rr / jnp.sum(p * q)
        x, r = x + alpha * p, r - alpha * q
        new_rr = jnp.sum(r * r)
        return done + 1, x, r, r + new_rr / rr * p, new_rr

    def solve(b: Any) -> Any:
        bb = jnp.sum(b * b)
        start = 0, jnp.zeros_like(b), b, b, bb
        if tolerance is None:
            return jax.lax.fori_loop(0, most, lambda _, state: iteration(state), start)[1]
        enough = tolerance**2 * bb
        return jax.lax.while_loop(lambda s: (s[0] < most) & (s[4] > enough), iteration, start)[1]

    with jax.enable_x64(True):
        b = jnp.asarray(host)
        compiled = jax.jit(solve).lower(b).compile()

    def run() -> Any:
        with jax.enable_x64(True):
            return compiled(b).block_until_ready()

    return run


def wave_gradient(wave: Wave) -> Callable[[], Any]:
    """The gradient and the value of the wave's loss, as one jitted `value_and_grad` of a `scan`."""
    start, speeds, pulse = map(jnp.asarray, wave.inputs())

    def loss(speed: Any, first: Any, pushes: Any) -> Any:
        def step(both: Fields, push: Any) -> tuple[Fields, Any]:
            u, last = both
            around = _beside(u, 0, -1) + _beside(u, 0, 1) + _beside(u, 1, -1) + _beside(u, 1, 1)
            new = 2 * u - last + speed * speed * (around - 4 * u)
            if not wave.has_receivers:
                return (new, u), None
            new = new.at[wave.source].add(push)
            return (new, u), new[wave.receivers]

        (end, _), heard = jax.lax.scan(step, (first, first), pushes)
        return jnp.sum(jnp.square(heard if wave.has_receivers else end))

    both = jax.jit(jax.value_and_grad(loss))
    return lambda: jax.block_until_ready(both(speeds, start, pulse))[::-1]
