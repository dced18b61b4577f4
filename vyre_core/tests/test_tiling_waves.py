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
            if sweeps.features.isdisjoint({"1 axes", "while_set", "totals", "a check"}):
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
