"""Random sequences against the oracle. `VYRE_SEQUENCES` is their number: 1000 gives them all."""

import os
from collections import Counter

import numpy as np
import pytest

import vyre_core as vy

from .cases import assert_agrees, differentiate, solved
from .random_kernels import ARITHMETIC, COMPOUND, FORMS, REALS

ALL = 1000
SEEDS = int(os.environ.get("VYRE_SEQUENCES", "48"))
FEATURES = [
    *ARITHMETIC,
    *REALS,
    *COMPOUND,
    *(form for forms in FORMS.values() for form in forms),
    *("if", "for", "while", "break", "continue", "return", "local", "pair"),
    *("store", "update", "alias", "permute", "add", "spread", "scatter", "total", "shared store"),
    *("padded", "clamped", "wrapped", "lookup", "mask", "limit", "overlapping slices"),
    *("points", "view of another shape"),
    *(f"{axes} axes" for axes in range(1, 5)),
    *("fill", "copy", "swap", "when", "while_set", "repeat in 1", "repeat in 2"),
    *("device scalar", 'vy.param("rate")', 'times=vy.param("times")', "times=count"),
]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_gradient_is_the_oracles(vyre_backend, seed):
    assert_agrees(vyre_backend, *solved(seed), spare=[None, 1, 1.5, 3][seed % 4])


@pytest.mark.parametrize("seed", range(SEEDS // 16))
def test_the_bits_depend_on_neither_backend_nor_memory(seed):
    def bits(name, spare):
        with vy.open_backend(name) as backend:
            return [each.tobytes() for each in differentiate(backend, solved(seed)[0], spare)[1]]

    assert bits("reference", None) == bits("reference:lower=gpu", 1.5) == bits("cpu", 1)


@pytest.mark.slow
def test_the_cases_have_every_feature_and_are_not_trivial():
    """None is refused, since a refusal fails the test of its seed."""
    cases = [solved(seed) for seed in range(ALL)]
    telling = [case for case, _, gradients in cases if any(map(np.any, gradients))]
    assert len(telling) > 0.9 * ALL
    elements = np.concatenate([each.ravel() for *_, gradients in cases for each in gradients])
    assert np.mean(elements != 0) > 0.6
    counts = Counter(feature for case in telling for feature in case.features)
    assert {feature for feature in FEATURES if counts[feature] < 5} == set()
