"""`memory` bounds what a gradient allocates, and changes no bit of it."""

import gc

import numpy as np
import pytest

import vyre_core as vy
from vyre_autodiff import gradient
from vyre_core.runtime.memory.heap import Heap

from .cases import least_memory
from .kernels import react, total

CELLS = 500
STATE = 8 * CELLS


@vy.kernel
def goes_on(going: vy.Write[vy.u32]):
    going[0] = vy.u32(vy.round_index() < 2 + 3 * vy.round_index(1))


def simulation(backend, form):
    a, b, rate = map(backend.array, np.random.default_rng(0).random((3, CELLS)) / 2)
    loss, going = backend.zeros(1, vy.f64), backend.zeros(1, vy.u32)
    sweep, score = [react.step(a, b, rate), vy.swap(a, b)], total.step(a, loss, over=a)
    settling = vy.repeat([sweep, goes_on.step(going)], while_set=going)
    steps = {
        "flat": [vy.repeat(sweep, 25), score],
        "nested": [vy.repeat([vy.repeat(sweep, 5), score], 4)],
        "growing": [vy.repeat([settling, score], 4)],
        "in turn": [vy.repeat(sweep, 11), score, vy.repeat(sweep, 12), score],
    }[form]
    return steps, {"of": loss, "wrt": [a, rate]}


@pytest.fixture
def held(monkeypatch):
    """The bytes that arrays hold after each allocation."""
    allocate, seen = Heap.allocate, []

    def spy(heap, *args, **options):
        made = allocate(heap, *args, **options)
        seen.append(heap._stats.live_bytes)
        return made

    monkeypatch.setattr(Heap, "allocate", spy)
    return seen


@pytest.mark.parametrize("form", ["flat", "nested", "growing", "in turn"])
def test_any_memory_is_kept_to_and_gives_the_same_bits(held, form):
    results, peaks = set(), []
    for spare in (0, 1, 2.5, 7, 100):
        with vy.open_backend("reference") as backend:
            steps, wanted = simulation(backend, form)
            memory = least_memory(backend, steps, **wanted) + int(spare * STATE)
            gc.collect()
            held.clear()
            before = backend.stats().live_bytes
            found = gradient(backend, steps, memory=memory, **wanted)()
            peaks.append(max(held) - before)
            # Beside the checkpoints there are three adjoints, two results, and some single words.
            assert peaks[-1] <= memory + 5 * STATE + 1000
            results.add(tuple([each.numpy().tobytes() for each in found]))
    assert len(results) == 1
    assert peaks[-1] > peaks[0] + 4 * STATE


def test_the_least_memory_is_the_least(vyre_backend):
    steps, wanted = simulation(vyre_backend, "nested")
    least = least_memory(vyre_backend, steps, **wanted)
    with pytest.raises(vy.OutOfMemory, match=f"needs {least:,} bytes"):
        gradient(vyre_backend, steps, memory=least - 1, **wanted)
