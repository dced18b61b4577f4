"""Repeats that are tiled in time for a CPU's cache, on the backend `cpu`."""

import os

import numpy as np
import pytest

import vyre_core as vy
from vyre_conformance.fuzz import random_sweeps

TRIALS = int(os.environ.get("VYRE_SEQUENCES", "200"))


@pytest.mark.slow
@pytest.mark.usefixtures("tiny_tiles")
def test_random_sweeps_in_waves_give_the_references_bits():
    tiled = 0
    with vy.open_backend("cpu", threads=2) as cpu, vy.open_backend("reference") as reference:
        for seed in range(TRIALS):
            sweeps = random_sweeps(seed, scale=2)
            if sweeps.features.isdisjoint({"1 axes", "totals", "a check"}):
                tiled += "in waves" in cpu.explain(sweeps.on(cpu)[0])
                assert sweeps.outcome(cpu) == sweeps.outcome(reference), sweeps.source
    assert tiled >= TRIALS // 25


def test_a_grid_that_does_not_fit_the_cache_is_tiled_unless_that_is_turned_off():
    @vy.kernel
    def sweep(a: vy.Read2[vy.f32], b: vy.Write2[vy.f32]):
        i, j = vy.index()
        u = vy.wrapped(a)
        b[i, j] = 0.25 * (u[i - 1, j] + u[i + 2, j] + u[i, j - 1] + u[i, j + 1])

    host, found = np.random.default_rng(0).random((1501, 1400), np.float32), []
    for name, is_tiled in (("cpu", True), ("cpu:tile=false", False)):
        with vy.open_backend(name) as backend:
            a, b = backend.array(host), backend.zeros(host.shape, vy.f32)
            steps = [vy.repeat([sweep.step(a, b), vy.swap(a, b)], 31)]
            assert ("in waves" in backend.explain(steps)) == is_tiled
            found.append([each.tobytes() for each in backend.run(steps, [a, b])])
    assert found[0] == found[1]


@vy.kernel
def spread(a: vy.Read2[vy.u32], b: vy.Write2[vy.u32], moved: vy.Write[vy.u32]):
    i, j = vy.index()
    u = vy.wrapped(a)
    b[i, j] = max(a[i, j] + 1, max(u[i - 1, j], u[i + 1, j - 1])) - 1 if a[i, j] < 99 else 99
    if b[i, j] != a[i, j]:
        moved[0] = 7


@pytest.mark.usefixtures("tiny_tiles")
@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("cpu:threads=3", 300),
        ("cpu:threads=1", 97),
        ("reference:lower=cpu,optimize=true,check=true", 0),
    ],
)
def test_a_flag_ends_waves_on_the_same_round_wherever_it_is_set(name, rows, backend):
    def run(backend, row, reach, times):
        """A value spreads from one row, and loses 1 in each sweep."""
        start = np.zeros((rows, 4), np.uint32)
        start[row] = reach
        a, b, words = backend.array(start), backend.array(start), backend.array([5, 5], vy.u32)
        sweeps = [spread.step(a, b, words[:1], over=a), spread.step(b, a, words[:1], over=a)]
        steps = [vy.repeat(sweeps, backend.array([times], vy.u32), words[:1], words[1:])]
        assert ("tiled in waves" in backend.explain(steps)) == (backend is cpu)
        return [each.tolist() for each in backend.run(steps, [words, a, b])]

    cases = [(-1, 6, 50), (3, 9, 3), (0, 4, 0)]
    with vy.open_backend(name) as cpu:
        cases += [(29 * reach % rows, reach, 17) for reach in range(0, 40, 2) if rows]
        rows = rows or 16 * cpu.device.cpu_cores + 3
        found = [run(cpu, *case) for case in cases]
        assert found == [run(backend, *case) for case in cases]
    assert [each[0] for each in found[:3]] == [[0, 4], [7, 3], [5, 0]]
