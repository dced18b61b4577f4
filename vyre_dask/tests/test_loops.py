"""Swaps, whens, and counts and scalars on the device, on a worker and in blocks."""

import dask.array as da
import numpy as np
import pytest

import vyre_core as vy
from vyre_dask import map_blocks


@vy.kernel
def blur(old: vy.Read[vy.u32], new: vy.Write[vy.u32], k: vy.u32):
    i = vy.index()
    new[i] = vy.padded(old)[i - 1] + k * vy.padded(old)[i + 1]


@vy.kernel
def add(x: vy.ReadWrite[vy.u32], k: vy.u32):
    x[vy.index()] += k


@vy.kernel
def add_outer_round(x: vy.ReadWrite[vy.u32]):
    x[vy.index()] += vy.u32(vy.round_index(1))


def blurred(x, times):
    for _ in range(times):
        x = np.pad(x, 1)[:-2] + 3 * np.pad(x, 1)[2:]
    return x


def test_the_worker_renames_swapped_arrays_and_fuses_steps_with_scalars_on_the_device(near):
    host = np.arange(40, dtype=np.uint32)
    inner = "reference:lower=gpu,optimize=true,tile=false"
    with vy.open_backend("dask", client=near, inner=inner) as backend:
        a, b, k = backend.array(host), backend.array(host), backend.array([3], vy.u32)
        loop = vy.repeat([blur.step(a, b, k), add.step(b, k), vy.swap(a, b)], vy.param("n"))
        steps = [vy.when(k, [loop])]
        text = backend.explain(steps)
        assert "2 rounds as one" in text
        assert "step 0.0.0 (blur) + step 0.0.1 (add)" in text
        prepared = backend.prepare(steps, [a])
        for times in (3, 0, 4):
            for _ in range(times):
                host = blurred(host, 1) + 3
            assert prepared(n=times)[0].tolist() == host.tolist()


def mapped(sequence, host, **options):
    lazy = map_blocks(sequence, da.from_array(host, 25), inner="reference", **options)
    return lazy.compute(scheduler="synchronous")


@pytest.mark.parametrize("times", [1, 2, 3])
def test_blocks_take_swaps_and_lists_of_steps(times):
    def sequence(src, dst):
        return [[vy.repeat([blur.step(src, dst, 3), vy.swap(src, dst)], times)], vy.swap(src, dst)]

    host = np.arange(100, dtype=np.uint32)
    assert mapped(sequence, host, rounds=2).tolist() == blurred(host, 2 * times).tolist()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda x, word: vy.when(word, [add.step(x, 1)]), "has a vy.when"),
        (lambda x, word: vy.repeat([add.step(x, 1)], word), "count is not an integer"),
        (lambda x, word: vy.repeat([add.step(x, 1)], vy.param("n")), "count is not an integer"),
        (lambda x, word: add.step(x, word), "an array for a scalar"),
        (lambda x, word: vy.fill(x, x[:1]), "an array for a scalar"),
        (lambda x, word: vy.swap(x[:50], x[50:]), "the same rows of two arrays"),
        (lambda x, word: add_outer_round.step(x), "the round of an outer repeat"),
    ],
)
def test_blocks_refuse_what_depends_on_other_blocks(make, message):
    with pytest.raises(vy.Unsupported, match=message):
        mapped(lambda src, dst: make(dst, dst.backend.zeros(1, vy.u32)), np.zeros(100, np.uint32))
