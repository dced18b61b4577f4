"""Repeats that are tiled in time give the same bits on the GPU as those that are not."""

import os

import pytest

import vyre_core as vy
from vyre_conformance.fuzz import random_sweeps

TRIALS = int(os.environ.get("VYRE_SEQUENCES", "30"))
# In these, ptxas 13.0 left lanes apart after one of them had looped over atomics.
PARTING = 87, 189, 1171
# In this, it branched on the wrong one of the predicates that it had made from a mask.
MASKED = 1292


@pytest.fixture
def tiling(gpu):
    """It has no plans from other tests, whose tiles may be other ones."""
    with vy.open_backend("cuda") as backend:
        yield backend


@pytest.mark.usefixtures("tiny_tiles")
@pytest.mark.parametrize("seed", sorted({*range(TRIALS), *PARTING, MASKED}))
def test_tiny_tiles_give_the_references_bits(tiling, seed):
    sweeps = random_sweeps(seed, scale=2)
    with vy.open_backend("reference") as reference:
        assert sweeps.outcome(tiling) == sweeps.outcome(reference), sweeps.source


class LaunchByLaunch:
    """Stands in for a graph, with the same launches. The host runs what would be WHILE nodes."""

    def __init__(self, context, operations):
        self.context, self.operations = context, operations

    def on(self, stream):
        return lambda: self.run(self.operations) or (0,)

    def update(self, old, new):
        """Each launch reads its scalars as it is queued."""

    def run(self, operations):
        import cupy

        for each in operations:
            if not hasattr(each, "body"):
                assert not each.on(self.context.stream)()[0]
                continue
            goes_on = cupy.empty(1, "u4")
            each.start.values[0] = each.test.values[0] = goes_on.data.ptr
            self.run([each.start])
            while self.context.cupy_stream.synchronize() or goes_on.get()[0]:
                self.run([*each.body, each.test])


@pytest.fixture
def without_graphs(gpu, monkeypatch):
    """compute-sanitizer itself faults on WHILE nodes."""
    from vyre_cuda import executable, schedule

    declared = 'extern "C" __device__ void cudaGraphSetConditional(u64 condition, u32 value);'
    stored = "#define cudaGraphSetConditional(condition, value) *(u32*)(condition) = (value)"
    monkeypatch.setattr(schedule, "LOOP_SOURCE", schedule.LOOP_SOURCE.replace(declared, stored))
    monkeypatch.setattr(executable, "Graph", LaunchByLaunch)


@pytest.mark.usefixtures("tiny_tiles", "without_graphs")
@pytest.mark.parametrize("seed", range(TRIALS))
def test_tiny_tiles_as_the_sanitizer_can_follow_them(tiling, seed):
    sweeps = random_sweeps(seed, scale=2)
    with vy.open_backend("reference") as reference:
        assert sweeps.outcome(tiling) == sweeps.outcome(reference), sweeps.source


def test_the_tiles_that_the_model_chooses_give_the_bits_of_separate_sweeps(tiling):
    tiled = 0
    for seed in range(12):
        scales, features = {1: 30_000, 2: 60, 3: 12}, random_sweeps(seed).features
        sweeps = random_sweeps(seed, next(n for k, n in scales.items() if f"{k} axes" in features))
        with vy.open_backend("cuda", tile=False) as plain:
            assert sweeps.outcome(tiling) == sweeps.outcome(plain), sweeps.source
        tiled += "in tiles" in tiling.explain(sweeps.on(tiling)[0])
    assert tiled >= 3
