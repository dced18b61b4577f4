"""A backend on the CPU beside Numba, Warp, JAX and SciPy, and beside itself in other spellings.

    PYTHONPATH=examples python benchmarks/cpu.py [PART ...]

It needs jax, numba, scipy and warp-lang. Every rival's result must have the same bits as Vyre's,
but for JAX's and SciPy's, which need only be close.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import linalg

import conjugate_gradients as cg
import heat
import vyre_core as vy
from suite import on_cpus
from suite.gathers import PROBLEMS, Problem
from suite.grids import with_jax
from suite.grids.programs import ON_CPUS, Grid
from suite.peers import grids_numba, grids_warp, heat_numba, heat_warp
from timing import WARM_UP, race, require
from vyre_algorithms import primitives

# Long enough for the idle threads of the rival before to stop spinning.
PAUSE = partial(time.sleep, 0.05)
LENGTH, ROUNDS = 1 << 20, 1000
FACTOR, TERM = 1664525, 1013904223
SOLVER_SIDE, ITERATIONS = 1024, 100
LOADED_INDICES, ELEMENTS = 1 << 24, 1 << 22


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
    show(work, race(rivals, turns, before=PAUSE))


def show(work: str, times: Mapping[str, float]) -> None:
    """Print the times, and each as a multiple of the first."""
    first = next(iter(times))
    print(work)
    for name, seconds in times.items():
        print(f"  {name:<16}{seconds * 1e3:10.2f} ms{seconds / times[first]:7.2f}x", flush=True)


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


def race_grid(backend: vy.Backend, title: str, grid: Grid) -> None:
    """Each rival sweeps arrays of its own, which are in place before its clock starts."""
    kernel, random = grid.launches[0][0], np.random.default_rng(0)
    fields = [(2 * random.random(grid.shape)).astype(grid.dtype.numpy) for _ in range(grid.fields)]
    start = fields * (grid.arrays // grid.fields)
    arrays = [backend.array(host) for host in start]
    rivals: dict[str, Callable[[], Any]] = {
        "Vyre": backend.prepare(grid.steps(arrays, arrays[0]), read=[arrays[0].reshape(-1)[:1]])
    }
    rivals["Vyre"]()
    expected = np.array([array.numpy() for array in arrays[: grid.fields]])
    for name in ("Numba, parallel", "Numba, serial", "Warp"):
        own = [host.copy() for host in start]
        rivals[name] = (
            grids_warp.sweeps(grid, own)
            if name == "Warp"
            else partial(grids_numba.sweeps(kernel, "parallel" in name), grid.rounds, *own)
        )
        rivals[name]()
        require(np.array(own[: grid.fields]).tobytes() == expected.tobytes(), f"{title} by {name}")
    spellings = with_jax.loops(kernel, tuple(fields), grid.rounds * grid.sweeps, unroll=1)
    for run in spellings:
        require(np.allclose(run()[: grid.fields], expected, atol=1e-4), f"{title} by JAX")
    times = race({str(place): run for place, run in enumerate(spellings)}, 1)
    rivals["JAX"] = spellings[int(min(times, key=times.__getitem__))]
    # Warp takes seconds, in which the others would lose their caches.
    slow = race({"Warp": rivals.pop("Warp")}, 1)
    show(f"{title}, {grid.rounds * grid.sweeps:,} sweeps", race(rivals, 15, before=PAUSE) | slow)


def race_spellings(
    backend: vy.Backend, title: str, shape: tuple[int, ...], steps: Mapping[str, Callable[..., Any]]
) -> None:
    """One sweep from an array to another, by kernels that must all give the first one's bits."""
    a = backend.array(1 + np.random.default_rng(0).random(shape, np.float32))
    b, results, rivals = backend.zeros(shape, vy.f32), set(), {}
    for name, make in steps.items():
        step = make(a, b, shape=shape[-2:])
        results.add(backend.run([vy.fill(b, -1), step], read=[b])[0].tobytes())
        require(len(results) == 1, f"{title} by {name}")
        rivals[name] = backend.prepare([vy.repeat([step], 20)], read=[b.reshape(-1)[:1]])
    show(f"{title}, 20 times", race(rivals, 21))


def race_solvers(backend: vy.Backend) -> None:
    """The example's conjugate gradients, with each operator, from the host and back."""
    matrix, b = cg.poisson(SOLVER_SIDE), np.random.default_rng(0).standard_normal(SOLVER_SIDE**2)

    def with_vyre(operator: cg.Operator, shape: tuple[int, ...]) -> NDArray[Any]:
        x, count = backend.empty(shape, vy.f64), backend.zeros(1, vy.u32)
        steps = cg.solver(operator, backend.array(b.reshape(shape)), x, count, 0.0, ITERATIONS)
        return backend.run(steps, read=[x, count])[0].ravel()

    rivals: dict[str, Callable[[], NDArray[Any]]] = {
        "Vyre, stencil": partial(with_vyre, cg.stencil, (SOLVER_SIDE, SOLVER_SIDE)),
        "Vyre, CSR": partial(with_vyre, cg.from_scipy(backend, matrix), b.shape),
        "SciPy, CSR": lambda: linalg.cg(matrix, b, rtol=0, maxiter=ITERATIONS)[0],
        "SciPy, diagonals": partial(
            lambda by: linalg.cg(by, b, rtol=0, maxiter=ITERATIONS)[0], matrix.todia()
        ),
    }
    first, *others = (rival() for rival in rivals.values())
    require(all(np.allclose(each, first, atol=1e-6) for each in others), "conjugate gradients")
    show(
        f"conjugate gradients, {SOLVER_SIDE}^2, {ITERATIONS} iterations",
        race(rivals, 5, before=PAUSE),
    )


def race_scatter(backend: vy.Backend, dtype: Any, bins: int) -> None:
    """A histogram with weights. NumPy adds in order, in f64, so it need only be close."""
    random = np.random.default_rng(0)
    places, weights = random.integers(0, bins, ELEMENTS), 100 * random.random(ELEMENTS)
    terms, out = backend.array(weights.astype(dtype.numpy)), backend.zeros(bins, dtype)
    step = on_cpus.tally(dtype).step(terms, backend.array(places.astype(np.int32)), out, over=terms)
    rivals: dict[str, Callable[[], Any]] = {
        "Vyre": backend.prepare([vy.fill(out, 0), step], read=[out]),
        "np.bincount": partial(np.bincount, places, terms.numpy().astype(float), bins),
    }
    require(np.allclose(rivals["Vyre"]()[0], rivals["np.bincount"]()), "a scatter")
    show(f"a scatter of 2^22 {dtype} into {bins:,}", race(rivals, 9))


def race_primitives(backend: vy.Backend) -> None:
    """Each leaves its result in an array that it already has."""
    host = np.random.default_rng(0).integers(0, 1 << 32, ELEMENTS, np.uint32)
    x, out, theirs = backend.array(host), backend.empty(ELEMENTS, vy.u32), np.empty_like(host)

    def sort() -> None:
        theirs[:] = host
        theirs.sort()

    scan = partial(np.cumsum, host, dtype=np.uint32, out=theirs)
    for name, steps, peer in (
        ("scan", primitives.scan_steps, scan),
        ("sort", primitives.sort_steps, sort),
    ):
        times = race({"Vyre": backend.prepare(steps(x, out), read=[out[:1]]), "NumPy": peer}, 9)
        require(np.array_equal(out.numpy(), theirs), name)
        show(f"{name}, 2^22 u32", times)


def race_starts(name: str) -> None:
    """The README's example in a new process, with empty caches and then with full ones."""
    readme = (Path(__file__).parents[1] / "README.md").read_text("utf-8")
    code, printed = (
        re.findall(rf"```{kind}\n(.*?)```", readme, re.S)[0] for kind in ("python", "text")
    )
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "example.py")).write_text(code, "utf-8")

        def run(backend: str, is_cold: bool) -> None:
            caches = tempfile.mkdtemp(dir=folder) if is_cold else folder
            variables = dict.fromkeys(("VYRE_CACHE_DIR", "XDG_CACHE_HOME"), caches)
            variables = {**os.environ, **variables, "VYRE_BACKEND": backend}
            output = subprocess.check_output([sys.executable, script], env=variables, text=True)
            require(output == printed, f"the README's example on {backend}")

        for is_cold in (True, False):
            rivals = {each: partial(run, each, is_cold) for each in (name, "opencl")}
            show(f"the README's example, {'cold' if is_cold else 'warm'}", race(rivals, 5))


def race_small_calls(backend: vy.Backend) -> None:
    """1,000 calls on 1,024 elements each."""
    x, host = backend.zeros(1024, vy.u32), np.zeros(1024, np.uint32)
    rivals: dict[str, Callable[[], object]] = {
        "Vyre": partial(advance, x, FACTOR, TERM),
        "Vyre, prepared": backend.prepare([advance.step(x, FACTOR, TERM)], read=[x]),
        "NumPy": lambda: np.add(np.multiply(host, FACTOR, out=host), TERM, out=host),
    }
    times = race(rivals, 21, calls=1000)
    for _ in range((WARM_UP + 21) * 1000):
        rivals["NumPy"]()
    require(np.array_equal(x.numpy(), host), "the small calls")
    show("1,000 small calls", {name: 1000 * seconds for name, seconds in times.items()})


def _grids(backend: vy.Backend) -> None:
    for title, grid in ON_CPUS.items():
        race_grid(backend, title, grid)


def _spellings(backend: vy.Backend) -> None:
    lattices = {
        name: getattr(on_cpus, f"d2q9_{name.replace(' ', '_')}").step
        for name in ("unrolled", "in loops", "simplified")
    }
    race_spellings(backend, "D2Q9, 500^2", (9, 500, 500), lattices)
    boxes = {
        name: partial(getattr(on_cpus, f"box_{name}").step, r=on_cpus.RADIUS)
        for name in ("constant", "scalar", "window", "skipping")
    }
    race_spellings(backend, "a box of 5 x 5, 1000^2", (1000, 1000), boxes)
    colours = {"strided lanes": on_cpus.red_by_lanes, "a guard": on_cpus.red_by_a_guard.step}
    race_spellings(backend, "the red cells, 1024^2", (1024, 1024), colours)
    maps = {"a lane each": on_cpus.add_by_lanes.step, "grid-stride": on_cpus.add_by_strides}
    race_spellings(backend, "an addition, 2048^2", (2048, 2048), maps)


def _scatters(backend: vy.Backend) -> None:
    for dtype in (vy.u32, vy.f32, vy.f64):
        for bins in (1 << 8, 1 << 16, 1 << 20):
            race_scatter(backend, dtype, bins)


def _example(backend: vy.Backend) -> None:
    for height, rounds in ((64, heat.MOST_ROUNDS), (256, 250), (1024, 100), (2048, 50)):
        race_heat(backend, height, rounds)


def _checks(backend: vy.Backend) -> None:
    for title, make in PROBLEMS.values():
        race_checks(backend, title, make(LOADED_INDICES))


PARTS: dict[str, Callable[[vy.Backend], None]] = {
    "grids": _grids,
    "solver": race_solvers,
    "spellings": _spellings,
    "scatters": _scatters,
    "primitives": race_primitives,
    "example": _example,
    "map": race_map,
    "checks": _checks,
    "calls": race_small_calls,
    "starts": lambda backend: race_starts(backend.name),
}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--backend", "name", default="cpu", show_default=True)
def main(parts: tuple[str, ...], name: str) -> None:
    """Run those races, or all of them."""
    with vy.open_backend(name) as backend:
        print(backend.device.name)
        for part in parts or PARTS:
            PARTS[part](backend)


if __name__ == "__main__":
    main()
