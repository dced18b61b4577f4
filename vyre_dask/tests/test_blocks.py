"""`map_blocks`, against one backend that holds the whole array."""

import os
import signal

import dask.array as da
import numpy as np
import pytest

import vyre_core as vy
from vyre_dask import map_blocks
from vyre_dask.blocks import tasks


@vy.kernel
def diffuse(src: vy.Read2[vy.f32], dst: vy.Write2[vy.f32]):
    y, x = vy.index()
    u = vy.padded(src, 0.0)
    around = u[y - 1, x] + u[y + 1, x] + u[y, x - 2] + u[y, x + 2]
    dst[y, x] = src[y, x] + 0.2 * (around - 4.0 * src[y, x])


@vy.kernel
def smooth_inside(src: vy.Read[vy.f32], weight: vy.Read[vy.f32], dst: vy.Write[vy.f32]):
    i = vy.gid_x()
    if i > 0 and i < len(src) - 1:
        dst[i] = weight[i - 1] * src[i - 1] + weight[i + 1] * src[i + 1]


@vy.kernel
def is_large(src: vy.Read[vy.f32], dst: vy.Write[vy.bool_]):
    dst[vy.gid_x()] = src[vy.gid_x()] > 0.5


def noise(*shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


def on_one_backend(kernel, rounds, host, *others):
    with vy.open_backend("reference") as backend:
        src, *others = map(backend.array, (host, *others))
        for _ in range(rounds):
            dst = backend.zeros(host.shape, vy.f32)
            kernel(src, *others, dst)
            src = dst
        return src.numpy()


def mapped(kernel, *arrays, **options):
    lazy = map_blocks(lambda *each: [kernel.step(*each)], *arrays, inner="reference", **options)
    return lazy.compute(scheduler="synchronous")


def assert_same_bits(got, expected):
    np.testing.assert_array_equal(got.view(np.uint32), expected.view(np.uint32), strict=True)


@pytest.mark.parametrize("kills", [False, True])
def test_a_stencil_on_two_processes_equals_that_on_one_backend(far, tmp_path, kills):
    host, marker = noise(64, 96), tmp_path / "killed"

    def passed_on(block):
        with open(tmp_path / "calls", "a") as calls:
            calls.write(".")
        if kills and (tmp_path / "calls").stat().st_size > 6 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    field = da.from_array(host, (32, 48))
    for _ in range(2):
        field = map_blocks(diffuse, field, rounds=4, inner="reference")
        field = field.map_blocks(passed_on, meta=field)
    assert_same_bits(field.compute(scheduler=far), on_one_backend(diffuse, 8, host))
    assert marker.exists() == kills


@pytest.mark.parametrize(
    ("shape", "chunks", "rounds"),
    [
        ((9, 9), (4, 4), 1),
        ((33, 65), (32, 32), 5),
        ((20, 7), (16, 7), 4),
        ((2, 3), (1, 1), 2),
        ((6, 6), (6, 6), 3),
        ((1, 1), (1, 1), 1),
    ],
)
def test_any_blocks_give_the_same_bits_at_their_seams_and_edges(shape, chunks, rounds):
    host = noise(*shape)
    got = mapped(diffuse, da.from_array(host, chunks), halo=2, rounds=rounds)
    assert_same_bits(got, on_one_backend(diffuse, rounds, host))


@pytest.mark.parametrize("sequence", [diffuse, lambda src, dst: diffuse.step(src, dst)])
def test_a_kernel_or_one_step_is_a_sequence_and_a_halo_may_go_by_axis(sequence):
    host = noise(4, 9)
    lazy = map_blocks(sequence, da.from_array(host, (4, 5)), halo={1: 2}, inner="reference")
    assert_same_bits(lazy.compute(scheduler="synchronous"), on_one_backend(diffuse, 1, host))


def test_a_sequence_that_gives_no_steps_is_refused():
    with pytest.raises(vy.InvalidInput, match="of type list"):
        map_blocks([diffuse], da.ones(4))
    for chunks in (2, 4):
        with pytest.raises(vy.InvalidInput, match="not steps"):
            map_blocks(
                lambda src, dst: None, da.ones(4, chunks=chunks), inner="reference"
            ).compute()


@pytest.mark.parametrize("halo", [None, 0, 1])
def test_the_halo_is_worked_out_though_none_or_too_small_a_one_is_given(halo):
    host = noise(8, 8)
    got = mapped(diffuse, da.from_array(host, 4), **({} if halo is None else {"halo": halo}))
    assert_same_bits(got, on_one_backend(diffuse, 1, host))


def test_other_arrays_come_in_the_same_blocks_and_unwritten_elements_are_zero():
    host, weight = noise(100), noise(100, seed=1)
    arrays = da.from_array(host, 40), da.from_array(weight, 7)
    got = mapped(smooth_inside, *arrays, halo=1, rounds=7)
    assert_same_bits(got, on_one_backend(smooth_inside, 7, host, weight))


@pytest.mark.parametrize("dtype", [vy.bool_, np.bool_])
@pytest.mark.parametrize("host", [noise(10), noise(10).astype(">f4"), noise(0)])
def test_the_result_may_have_another_type(host, dtype):
    got = mapped(is_large, da.from_array(host, 4), dtype=dtype)
    np.testing.assert_array_equal(got, host > 0.5, strict=True)


def test_nothing_runs_until_asked_and_then_one_backend_serves_and_keeps_no_array(monkeypatch):
    monkeypatch.setattr(tasks, "_backends", {})
    lazy = map_blocks(vy.copy, da.arange(40, chunks=10), inner="reference")
    assert (tasks._backends, lazy.dtype, lazy.chunks) == ({}, np.int64, ((10,) * 4,))
    assert lazy.compute(scheduler="threads").tolist() == list(range(40))
    ((backend, _),) = tasks._backends.values()
    assert (backend._engine.stats.live_bytes, backend.stats().waits) == (0, 4)


def test_an_error_on_a_worker_keeps_its_type_and_fix(near):
    lazy = map_blocks(lambda *each: [is_large.step(*each)], da.ones(4), inner="reference")
    with pytest.raises(vy.InvalidResource, match="Fix: convert"):
        lazy.compute(scheduler=near)


@pytest.mark.parametrize(
    ("arrays", "options", "text"),
    [
        ([np.ones(4)], {}, "not a Dask array"),
        ([da.ones(4), da.ones(5)], {}, "shape"),
        ([da.ones(4)[da.ones(4) > 0]], {}, "is not known"),
        ([da.ones(4, dtype=complex)], {}, "no type"),
        ([da.ones(4)], {"dtype": "nothing"}, "no type"),
        ([da.ones(4)], {"halo": -1}, "halo"),
        ([da.ones(4)], {"halo": (1, 1)}, "halo"),
        ([da.ones(4)], {"halo": {1: 1}}, "halo"),
        ([da.ones(4)], {"rounds": 0}, "rounds"),
        ([da.ones(4)], {"rounds": 2, "dtype": vy.u8}, "one round"),
    ],
)
def test_bad_arguments_are_refused_at_once(arrays, options, text):
    with pytest.raises(vy.InvalidInput, match=text):
        map_blocks(lambda src, dst: [], *arrays, **options)


@pytest.mark.parametrize("dtype", [vy.f32, vy.f16], ids=str)
def test_blocks_hold_vectors_and_halves(dtype):
    vector = vy.vec(3, dtype)

    @vy.kernel
    def turn(src: vy.Read[vector], dst: vy.Write[vector]):
        i = vy.index()
        dst[i] = vy.cross(vy.padded(src)[i - 1], (0, 0, 1))

    host = noise(20, 3).astype(dtype.numpy)
    lazy = map_blocks(
        lambda *each: [turn.step(*each)], da.from_array(host, (7, 3)), inner="reference"
    )
    wanted = np.cross(np.vstack([0 * host[:1], host[:-1]]), np.array([0, 0, 1], host.dtype))
    np.testing.assert_array_equal(lazy.compute(scheduler="sync"), wanted, strict=True)
