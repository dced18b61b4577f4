"""Repeats that are tiled in time give the same bits on the GPU as those that are not."""

import os

import pytest

import vyre_core as vy
from vyre_conformance.fuzz import random_sweeps

TRIALS = int(os.environ.get("VYRE_SEQUENCES", "30"))
# In these, ptxas 13.0 left lanes apart after one of them had looped over atomics.
PARTING = 87, 189, 1171


@pytest.fixture
def tiling(gpu):
    """It has no plans from other tests, whose tiles may be other ones."""
    with vy.open_backend("cuda") as backend:
        yield backend


@pytest.mark.usefixtures("tiny_tiles")
@pytest.mark.parametrize("seed", sorted({*range(TRIALS), *PARTING}))
def test_tiny_tiles_give_the_references_bits(tiling, seed):
    sweeps = random_sweeps(seed, scale=2)
    with vy.open_backend("reference") as reference:
        assert sweeps.outcome(tiling) == sweeps.outcome(reference), sweeps.source


def test_the_tiles_that_the_model_chooses_give_the_bits_of_separate_sweeps(tiling):
    tiled = 0
    for seed in range(12):
        sweeps = random_sweeps(seed)
        sweeps = random_sweeps(seed, scale={1: 30_000, 2: 60, 3: 12}[sweeps.arrays["a"].ndim])
        with vy.open_backend("cuda", tile=False) as plain:
            assert sweeps.outcome(tiling) == sweeps.outcome(plain), sweeps.source
        tiled += "in tiles" in tiling.explain(sweeps.on(tiling)[0])
    assert tiled >= 3
