"""A backend on the CPU beside Numba, Warp and NumPy, and beside itself without checks.

    PYTHONPATH=examples python benchmarks/cpu.py

It needs numba and warp-lang. Every rival's result must have the same bits as Vyre's.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

import heat
import vyre_core as vy
from suite.gathers import PROBLEMS, Problem
from suite.peers import heat_numba, heat_warp
from timing import race, require

LENGTH, ROUNDS = 1 << 20, 1000
FACTOR, TERM = 1664525, 1013904223
LOADED_INDICES = 1 << 24


@vy.kernel
def advance(x: vy.ReadWrite[vy.u32], factor: vy.u32, term: vy.u32) -> None:
    """One step of a linear congruential generator in each element."""
    i = vy.index()
    x[i] = x[i] * factor + term


def compare(work: str, rivals: Mapping[str, Callable[[], NDArray[Any]]], turns: int) -> None:
    """Check the rivals against the first, and race them."""
    first, *others = rivals
    expected = rivals[first]().tobytes()
    for name in others:
        require(rivals[name]().tobytes() == expected, f"{work} by {name}")
    show(work, race(rivals, turns))


def show(work: str, times: Mapping[str, float]) -> None:
    """Print the times, and each as a multiple of the first."""
    first = next(iter(times))
    print(work)
    for name, seconds in times.items():
        print(f"  {name:<16}{seconds * 1e3:10.1f} ms{seconds / times[first]:7.2f}x", flush=True)


def race_heat(backend: vy.Backend, height: int, most_rounds: int) -> None:
    """Each rival starts and ends on the host, and tests its flag once a round."""
    plate, held = heat.initial_plate(height)
    problem = (plate, held, heat.RATE, heat.TOLERANCE, most_rounds)
    rivals: dict[str, Callable[[], NDArray[Any]]] = {
        "Vyre": lambda: heat.settle(backend, plate, held, most_rounds)[0],
        "Numba": partial(heat_numba.settle, heat_numba.sweep, *problem),
        "Numba, tuned": partial(heat_numba.settle, heat_numba.tuned_sweep, *problem),
        "Warp": partial(heat_warp.settle, *problem),
    }
    rounds = heat.settle(backend, plate, held, most_rounds)[1][0]
    compare(f"heat, {plate.shape[0]} x {plate.shape[1]}, {2 * rounds:,} sweeps", rivals, 5)


def race_map(backend: vy.Backend) -> None:
    """NumPy works in place, with no temporaries."""
    start = np.arange(LENGTH, dtype=np.uint32)

    def with_vyre() -> NDArray[Any]:
        x = backend.array(start)
        return backend.run([vy.repeat([advance.step(x, FACTOR, TERM)], ROUNDS)], read=[x])[0]

    def with_numpy() -> NDArray[Any]:
        x = start.copy()
        for _ in range(ROUNDS):
            x *= FACTOR
            x += TERM
        return x

    compare(f"a map, {ROUNDS:,} rounds, 2^20", {"Vyre": with_vyre, "NumPy": with_numpy}, 7)


def race_checks(backend: vy.Backend, title: str, problem: Problem) -> None:
    """The arrays stay on the device, since copying them would hide the difference."""
    out = backend.empty(len(problem.expected), vy.f32)
    rivals = {}
    for name, step in problem.steps(out).items():
        (found,) = backend.run([vy.fill(out, -1), step], read=[out])
        require(np.array_equal(found, problem.expected), f"{title} by {name}")
        rivals[name] = backend.prepare([step], read=[out[:1]])
    show(f"{title}, 2^24", race(rivals, 21))


@click.command()
@click.option("--backend", "name", default="opencl", show_default=True)
def main(name: str) -> None:
    """Race them all."""
    with vy.open_backend(name) as backend:
        print(backend.device.name)
        race_map(backend)
        race_heat(backend, 64, heat.MOST_ROUNDS)
        race_heat(backend, 256, 250)
        race_heat(backend, 1024, 100)
        for title, make in PROBLEMS.values():
            race_checks(backend, title, make(LOADED_INDICES))


if __name__ == "__main__":
    main()
