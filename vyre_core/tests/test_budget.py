"""Optimising costs no more than it saves, and plans serve every array of their structure."""

import random

import numpy as np
import pytest

import vyre_core as vy
from vyre_core.runtime import planned


@vy.kernel
def scale(x: vy.ReadWrite[vy.u32]):
    x[vy.gid_x()] *= 3


@vy.kernel
def shift(x: vy.ReadWrite[vy.u32]):
    x[vy.gid_x()] += 7


@vy.kernel
def flip(x: vy.ReadWrite[vy.u32]):
    x[vy.gid_x()] ^= 5


@vy.kernel
def twice(x: vy.Read2[vy.f32], y: vy.Write2[vy.f32]):
    y[vy.gid_y(), vy.gid_x()] = 2 * x[vy.gid_y(), vy.gid_x()]


MEANINGS = {scale: lambda v: v * 3, shift: lambda v: v + 7, flip: lambda v: v ^ 5}


@pytest.fixture
def fast(driver):
    return vy.Backend(driver, optimize=True)


def test_steps_in_ever_new_orders_compile_only_their_own_kernels():
    kernels = random.Random(0).choices([*MEANINGS], k=400)
    expected = np.arange(8, dtype=np.uint32)
    with vy.open_backend("reference", optimize=True) as backend:
        x = backend.array(expected)
        steps = [kernel.step(x) for kernel in kernels]
        (got,) = backend.run(steps, [x])
        assert backend.stats().compiles == 3
        assert "would take longer than it saves" in backend.explain(steps)
    for kernel in kernels:
        expected = MEANINGS[kernel](expected)
    assert np.array_equal(got, expected)


def test_a_call_that_keeps_coming_is_fused_once_that_has_paid(fast):
    x = fast.empty(1 << 24, vy.u32)
    steps = [kernel.step(x) for kernel in random.Random(0).choices([*MEANINGS], k=128)]
    launches = []
    for _ in range(200):
        before = fast.stats().launches
        fast.run(steps)
        launches.append(fast.stats().launches - before)
    assert (launches[0], launches[-1]) == (128, 4)


def test_a_new_array_of_a_known_structure_reuses_the_plan(monkeypatch):
    plans, lower = [], planned.lower
    monkeypatch.setattr(planned, "lower", lambda *given: plans.append(1) or lower(*given))
    with vy.open_backend("reference", optimize=True, lower="gpu") as backend:
        results = [backend.array(np.ones((2, 3), np.float32))]
        for _ in range(5):
            results.append(backend.empty((2, 3), vy.f32))
            twice(*results[-2:])
        assert len(plans) == 1
        twice(results[0], results[0])
        assert len(plans) == 2
        assert [result.numpy()[1, 2] for result in results] == [2, 2, 4, 8, 16, 32]


def test_sequences_that_are_prepared_alike_share_a_plan_but_not_their_arrays(monkeypatch):
    plans, lower = [], planned.lower
    monkeypatch.setattr(planned, "lower", lambda *given: plans.append(1) or lower(*given))
    with vy.open_backend("reference", optimize=True, lower="gpu") as backend:
        arrays = [backend.zeros(2, vy.u32) for _ in range(3)]
        calls = [backend.prepare([vy.fill(x, k), shift.step(x)], [x]) for k, x in enumerate(arrays)]
        assert [call()[0].tolist() for call in calls] == [[7, 7], [8, 8], [9, 9]]
        assert len(plans) == 1
