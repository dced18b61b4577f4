"""A backend on the CPU beside Numba, Warp and NumPy: the heat example, and a long in-place map.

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
from suite.peers import heat_numba, heat_warp
from timing import race, require

LENGTH, ROUNDS = 1 << 20, 1000
FACTOR, TERM = 1664525, 1013904223


@vy.kernel
def advance(x: vy.ReadWrite[vy.u32], factor: vy.u32, term: vy.u32) -> None:
    """One step of a linear congruential generator in each element."""
    i = vy.index()
    x[i] = x[i] * factor + term


def compare(work: str, rivals: Mapping[str, Callable[[], NDArray[Any]]], turns: int) -> None:
    """Check the rivals against the first, and print their times as multiples of its."""
    first, *others = rivals
    expected = rivals[first]().tobytes()
    for name in others:
        require(rivals[name]().tobytes() == expected, f"{work} by {name}")
    times = race(rivals, turns)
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


if __name__ == "__main__":
    main()
