"""A kernel's failures and prints reach the client as they do on any backend."""

import numpy as np
import pytest

import vyre_core as vy
from vyre_dask import Pool


@vy.kernel
def shifted(a: vy.Read[vy.u32], out: vy.Write[vy.u32], by: vy.i32):
    i = vy.index()
    out[i] = a[i + by]


@vy.kernel
def say(a: vy.Read[vy.u32]):
    print("value", a[vy.index()])


def launch(backend, by):
    """It waits for nothing, so a failure is left pending."""
    shifted(backend.array([4, 5, 6], vy.u32), backend.zeros(3, vy.u32), by)
    return by


@pytest.mark.parametrize("inner", ["reference", "reference:optimize=true,lower=gpu"])
def test_a_step_keeps_its_number_after_prints_and_repeats_that_must_settle(near, inner, capsys):
    with vy.open_backend("dask", client=near, inner=inner) as backend:
        a, out, flag = (backend.array(np.arange(n, dtype=np.uint32)) for n in (2, 2, 1))
        settling = vy.repeat([shifted.step(a, out, 0)], 3, flag)
        with pytest.raises(vy.OutOfBounds, match=r"step 2\.0 \(shifted\), lane 1, round 0"):
            backend.run([say.step(a), settling, vy.repeat([shifted.step(a, out, 1)], 2)])
        assert capsys.readouterr().out == "value 0\nvalue 1\n"
        # The worker has seen this launch, under another number.
        with pytest.raises(vy.OutOfBounds, match=r"step 0 \(shifted\)"):
            backend.run([shifted.step(a, out, 1)], [out])
        with pytest.raises(vy.OutOfBounds, match=r"step 1 \(shifted\)"):
            backend.run([vy.repeat([], 0), shifted.step(a, out, 1)], [out])


def test_closing_raises_a_pending_failure_and_still_closes_the_workers_backend(near, inners, until):
    backend = vy.open_backend("dask", client=near, inner="reference")
    launch(backend, 1)
    with pytest.raises(vy.OutOfBounds, match=r"a\[3\]"):
        backend.close()
    until(lambda: inners[0].stats().live_bytes == 0)


def test_an_item_that_leaves_a_failure_pending_raises_it(near):
    with Pool(near, inner="reference") as pool:
        with pytest.raises(vy.OutOfBounds, match=r"a\[3\]"):
            pool.map(launch, [0, 0, 1])
        assert pool.map(launch, [0] * 4) == [0] * 4


def test_an_item_that_raises_leaves_no_failure_for_a_later_map(near):
    def fails_twice(backend, item):
        raise KeyError(launch(backend, 1))

    with Pool(near, inner="reference") as pool:
        with pytest.raises(KeyError):
            pool.map(fails_twice, range(4))
        assert pool.map(launch, [0] * 4) == [0] * 4


def test_a_setup_that_leaves_a_failure_pending_raises_it_each_time(near):
    def setup(backend):
        return launch(backend, 1)

    with Pool(near, inner="reference") as pool:
        for _ in range(3):
            with pytest.raises(vy.OutOfBounds):
                pool.map(lambda state, item: item, range(4), setup=setup)
