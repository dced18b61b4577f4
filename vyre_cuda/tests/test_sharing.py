"""Sharing memory with other libraries: nothing is copied, and nothing runs out of order."""

import gc
from types import SimpleNamespace

import numpy as np
import pytest

import vyre_core as vy

cupy = pytest.importorskip("cupy")

N = 1 << 16
SLOW = """extern "C" __global__ void slow() {
  for (long long start = clock64(); clock64() - start < 200000000;);
}"""


@vy.kernel
def add_one(x: vy.ReadWrite[vy.i32]):
    x[vy.gid_x()] += 1


@vy.kernel
def add_left(x: vy.ReadWrite[vy.i32], ones: vy.Read[vy.i32]):
    i = vy.gid_x()
    x[i] += ones[max(i - 1, 0)]


def slowly_count_to(rounds, gpu):
    x, ones = gpu.zeros(N, vy.i32), gpu.array(np.ones(N, np.int32))
    gpu.run([vy.repeat([add_left.step(x, ones)], rounds)])
    return x


def stall():
    cupy.RawKernel(SLOW, "slow")((1,), (1,), ())


def warmed(gpu, array):
    """Compile and load every kernel first, since that waits and would hide a missing order."""
    add_one(gpu.zeros(N, vy.i32))
    array += 0
    array[:] = 0
    stall()
    cupy.cuda.Device().synchronize()
    return array


def test_a_round_trip_with_cupy_copies_nothing(gpu):
    before = gpu.stats()
    theirs = cupy.arange(12, dtype=cupy.int32).reshape(3, 4)
    ours = gpu.from_dlpack(theirs)
    add_one(ours.reshape(-1))
    for back in (cupy.from_dlpack(ours[1:]), cupy.asarray(ours[1:])):
        assert back.data.ptr == theirs[1:].data.ptr
        assert back.tolist() == [[5, 6, 7, 8], [9, 10, 11, 12]]
    after = gpu.stats()
    assert after.bytes_uploaded == before.bytes_uploaded
    assert after.bytes_downloaded == before.bytes_downloaded


def test_a_round_trip_with_pytorch_copies_nothing(gpu):
    torch = pytest.importorskip("torch")
    theirs = torch.arange(4, dtype=torch.int32, device="cuda")
    ours = gpu.from_dlpack(theirs)
    add_one(ours)
    for back in (torch.from_dlpack(ours), torch.as_tensor(ours, device="cuda")):
        assert back.data_ptr() == theirs.data_ptr()
        assert back.tolist() == [1, 2, 3, 4]


def test_a_round_trip_with_jax_copies_nothing(gpu, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jnp = pytest.importorskip("jax.numpy")
    theirs = jnp.arange(4, dtype=jnp.int32)
    ours = gpu.from_dlpack(theirs)
    assert ours.numpy().tolist() == [0, 1, 2, 3]
    assert jnp.from_dlpack(ours).unsafe_buffer_pointer() == theirs.unsafe_buffer_pointer()


@pytest.mark.parametrize("protocol", ["dlpack", "cuda_array_interface"])
def test_an_import_comes_after_the_work_on_cupys_stream(gpu, protocol):
    theirs = warmed(gpu, cupy.zeros(N, cupy.int32))
    with cupy.cuda.Stream(non_blocking=True):
        stall()
        theirs[:] = 2
        plain = SimpleNamespace(__cuda_array_interface__=theirs.__cuda_array_interface__)
        ours = gpu.from_dlpack(theirs if protocol == "dlpack" else plain)
    add_one(ours)
    assert set(ours.numpy().tolist()) == {3}


def test_an_import_comes_after_the_work_on_pytorchs_stream(gpu):
    torch = pytest.importorskip("torch")
    theirs = warmed(gpu, torch.zeros(N, dtype=torch.int32, device="cuda"))
    torch.cuda._sleep(1)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        theirs[:] = 2
        ours = gpu.from_dlpack(theirs)
    add_one(ours)
    assert set(ours.numpy().tolist()) == {3}


@pytest.mark.parametrize("take", ["from_dlpack", "asarray"])
def test_an_export_comes_after_the_steps_that_are_queued(gpu, take):
    with cupy.cuda.Stream(non_blocking=True):
        assert set(getattr(cupy, take)(slowly_count_to(50_000, gpu)).tolist()) == {50_000}


def test_the_default_stream_stays_in_order_after_the_hand_over(gpu):
    theirs = warmed(gpu, cupy.zeros(N, cupy.int32))
    ours, ones = gpu.from_dlpack(theirs), gpu.array(np.ones(N, np.int32))
    count = gpu.prepare([vy.repeat([add_left.step(ours, ones)], 20_000)])
    stall()
    theirs[:] = 2
    count()
    assert set(theirs.tolist()) == {20_002}


def test_each_side_keeps_the_others_memory_alive(gpu):
    imported = gpu.from_dlpack(cupy.full(N, 5, cupy.int32))
    ours = gpu.array(np.full(N, 6, np.int32))
    exported = cupy.from_dlpack(ours)
    ours.free()
    gc.collect()
    rivals = [(cupy.full(N, 99, cupy.int32), gpu.array(np.full(N, 99, np.int32))) for _ in range(8)]
    assert set(imported.numpy().tolist()) == {5}
    assert set(exported.tolist()) == {6}
    del rivals


def test_a_dropped_import_goes_back_to_its_owner(gpu):
    pool = cupy.get_default_memory_pool()
    gc.collect()
    gpu.synchronize()
    before = pool.used_bytes()
    add_one(gpu.from_dlpack(cupy.zeros(N, cupy.int32)))
    gpu.synchronize()
    assert pool.used_bytes() == before


def test_memory_that_vyre_would_misread_is_refused(gpu):
    for source in (np.ones(2), cupy.ones((2, 3)).T):
        with pytest.raises(vy.InvalidResource):
            gpu.from_dlpack(source)


@pytest.mark.parametrize("dtype", [vy.f16, vy.c64, vy.c128, vy.bool8, vy.bool_], ids=str)
def test_cupy_shares_halves_complex_numbers_and_bools(gpu, dtype):
    ours = gpu.array([1, 0, 0], dtype)
    theirs = cupy.from_dlpack(ours)
    theirs[2] = 1
    assert (theirs.dtype, ours.numpy().tolist()) == (dtype.numpy, [1, 0, 1])
    assert gpu.from_dlpack(theirs.copy()).astype(vy.c64).numpy().tolist() == [1, 0, 1]


def test_bf16_crosses_dlpack(gpu):
    ours = gpu.array([1.5, -2], vy.bf16)
    with vy.open_backend("cuda") as other:
        theirs = other.from_dlpack(ours)
        assert (theirs.dtype, theirs.numpy().tolist()) == (vy.bf16, [1.5, -2])
