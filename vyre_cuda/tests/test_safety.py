"""Accepted work is finished, and other libraries' data and state stay as they were."""

import ctypes
import gc
import os
import signal
import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

import vyre_core as vy
from vyre_cuda import LaunchConfig, cuda_export

cupy = pytest.importorskip("cupy")

N = 1 << 16
# Some tenths of a second's work, when it is tiled in time.
ROUNDS = 4_000_000
ONE = LaunchConfig(1, 1)


@vy.kernel
def add_one(x: vy.ReadWrite[vy.i32]):
    x[vy.gid_x()] += 1


@vy.kernel
def left_plus_one(old: vy.Read[vy.i32], new: vy.Write[vy.i32]):
    i = vy.gid_x()
    new[i] = old[max(i - 1, 0)] + 1


@cuda_export("__global__ void move(const int* src, int* dst) { *dst = *src; }")
def move(src: vy.Read[vy.i32], dst: vy.Write[vy.i32]) -> None: ...


def queue_count(x, rounds=ROUNDS):
    """Take x from zeros to `rounds`, in a loop that cannot run in registers."""
    y = x.backend.zeros(N, vy.i32)
    x.backend.run([vy.repeat([left_plus_one.step(x, y), left_plus_one.step(y, x)], rounds // 2)])


class TimedOut(BaseException):
    pass


@contextmanager
def timing_out():
    """The block must be ended by a signal handler's exception."""

    def time_out(*_):
        raise TimedOut

    handler = signal.signal(signal.SIGUSR1, time_out)
    timer = threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGUSR1])
    timer.start()
    try:
        with pytest.raises(TimedOut):
            yield
    finally:
        timer.cancel()
        signal.signal(signal.SIGUSR1, handler)


@pytest.mark.parametrize("strategy", ["graph", "grid"])
@pytest.mark.parametrize("take", ["from_dlpack", "asarray"])
def test_closing_finishes_the_work_on_an_array_that_cupy_has(gpu, strategy, take):
    with vy.open_backend("cuda", strategy=strategy) as backend:
        x = backend.zeros(N, vy.i32)
        theirs = getattr(cupy, take)(x)
        queue_count(x, 100_000)
    assert set(theirs.tolist()) == {100_000}


def test_closing_does_not_wait_for_work_whose_results_nobody_can_see(gpu):
    with vy.open_backend("cuda") as backend:
        queue_count(backend.zeros(N, vy.i32), 50 * ROUNDS)
        start = time.perf_counter()
    assert time.perf_counter() - start < 10


@pytest.mark.parametrize("wait", ["synchronize", "small read", "large read"])
def test_a_signal_handlers_exception_in_a_later_wait_cuts_no_loop_short(gpu, wait):
    x = gpu.zeros(N, vy.i32)
    waits = {"synchronize": gpu.synchronize, "small read": x[:1].numpy, "large read": x.numpy}
    waits[wait]()
    queue_count(x)
    with timing_out():
        waits[wait]()
    assert set(x.numpy().tolist()) == {ROUNDS}


def test_an_import_outlives_its_loops_though_the_wait_to_free_it_is_ended(gpu):
    pool = cupy.get_default_memory_pool()
    gc.collect()
    gpu.synchronize()
    before = pool.used_bytes()
    x = gpu.from_dlpack(cupy.zeros(N, cupy.int32))
    queue_count(x)
    with timing_out():
        x.free()
    gc.collect()
    assert pool.used_bytes() == before + 4 * N
    gpu.synchronize()
    assert pool.used_bytes() == before


def test_pytorch_on_its_own_stream_takes_finished_results_through_the_array_interface(gpu):
    torch = pytest.importorskip("torch")
    x = gpu.zeros(N, vy.i32)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.as_tensor(x, device="cuda").tolist()
        queue_count(x, 100_000)
        assert set(torch.as_tensor(x, device="cuda").tolist()) == {100_000}


def flagged(array, flags):
    """A producer that sets flags, which lie 24 bytes into a `DLManagedTensorVersioned`."""
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )

    def export(stream=None, max_version=None):
        capsule = array.__dlpack__(stream=stream, max_version=max_version)
        if max_version:
            address = pointer_of(capsule, b"dltensor_versioned") + 24
            ctypes.c_uint64.from_address(address).value = flags
        return capsule

    return SimpleNamespace(
        __dlpack__=export, __dlpack_device__=array.__dlpack_device__, shape=array.shape
    )


@pytest.fixture(params=["jax", "array interface", "dlpack"])
def read_only(request, gpu, monkeypatch):
    """An array that holds [7]."""
    if request.param == "jax":
        monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        jnp = pytest.importorskip("jax.numpy")
        return jnp.full(1, 7, jnp.int32).block_until_ready()
    array = cupy.full(1, 7, cupy.int32)
    if request.param == "dlpack":
        return flagged(array, 1)
    interface = array.__cuda_array_interface__ | {"data": (array.data.ptr, True)}
    return SimpleNamespace(__cuda_array_interface__=interface, shape=(1,), owner=array)


def test_a_read_only_array_can_be_read_but_is_written_by_no_door(gpu, read_only):
    shared, out = gpu.from_dlpack(read_only), gpu.zeros(1, vy.i32)
    kernel, stream = move.load(gpu), gpu.stream()
    with vy.open_backend("cuda") as other:
        for write in (
            lambda: add_one(shared),
            lambda: shared.upload([1]),
            lambda: add_one(other.from_dlpack(shared)),
            lambda: kernel.launch(stream, ONE, out, shared),
            lambda: kernel.launch(stream, ONE, out, read_only),
            lambda: gpu.run([kernel.step(ONE, out, read_only)]),
        ):
            with pytest.raises(vy.InvalidResource, match="read-only"):
                write()
    kernel.launch(stream, ONE, read_only, out)
    assert out.numpy().tolist() == shared.numpy().tolist() == [7]
    assert shared.__cuda_array_interface__["data"][1] is True


def test_an_array_whose_library_hands_out_a_copy_is_refused(gpu):
    with pytest.raises(vy.InvalidResource, match="copies"):
        gpu.from_dlpack(flagged(cupy.zeros(1, cupy.int32), 2))


def test_a_managed_array_is_shared_both_ways(gpu):
    theirs = cupy.ndarray(4, cupy.int32, cupy.cuda.malloc_managed(16))
    theirs[:] = 5
    ours = gpu.from_dlpack(theirs)
    add_one(ours)
    assert theirs.tolist() == [6] * 4
    assert cupy.from_dlpack(ours).data.ptr == theirs.data.ptr
    assert ours.__dlpack_device__() == theirs.__dlpack_device__()


@pytest.mark.parametrize("length", [0, N - 1])
def test_a_consumer_that_asks_for_a_copy_gets_one_of_the_finished_results(gpu, length):
    x = gpu.zeros(N, vy.i32)
    queue_count(x, 20_000)
    with cupy.cuda.Stream(non_blocking=True):
        copied = cupy.from_dlpack(x[1 : 1 + length], copy=True)
        gpu.run([vy.fill(x, 1)], read=[x[:1]])
        assert copied.tolist() == [20_000] * length


def test_numpy_can_ask_for_a_copy_on_the_host(gpu):
    assert np.from_dlpack(gpu.array([1, 2], vy.i32), device="cpu", copy=True).tolist() == [1, 2]


def test_cupys_current_stream_stays_as_it_was(gpu):
    x, theirs = gpu.zeros(N, vy.i32), cupy.cuda.Stream().use()
    try:
        for call in (lambda: gpu.zeros(1, vy.u32), x.numpy, lambda: cupy.from_dlpack(x)):
            call()
            assert cupy.cuda.get_current_stream() == theirs
    finally:
        cupy.cuda.Stream.null.use()


@contextmanager
def pytorch_capturing():
    torch = pytest.importorskip("torch")
    counter, graph = torch.zeros(1, device="cuda"), torch.cuda.CUDAGraph()
    counter += 0
    with torch.cuda.graph(graph):
        counter += 1
        yield
    graph.replay()
    assert counter.item() == 1


@contextmanager
def cupy_capturing():
    counter = cupy.zeros(1)
    counter += 0
    with cupy.cuda.Stream() as stream:
        stream.begin_capture()
        try:
            counter += 1
            yield
        finally:
            graph = stream.end_capture()
        graph.launch()
        assert counter.item() == 1


@pytest.mark.parametrize("capturing", [pytorch_capturing, cupy_capturing])
def test_work_is_refused_inside_another_librarys_capture_which_stays_whole(gpu, capturing):
    x, y = gpu.zeros(1, vy.i32), gpu.zeros(1, vy.i32)
    kernel, stream = move.load(gpu), gpu.stream()
    with stream.capture() as graph:
        kernel.launch(stream, ONE, x, y)
    add_one(x)
    calls = (
        lambda: add_one(x),
        lambda: x.upload([9]),
        lambda: kernel.launch(stream, ONE, x, y),
        lambda: graph.launch(stream),
    )
    gc.collect()
    gpu.synchronize()
    with capturing():
        for call in calls:
            with pytest.raises(vy.Unsupported, match="capturing a CUDA graph"):
                call()
    add_one(x)
    assert (x.numpy()[0], y.numpy()[0]) == (2, 0)


@pytest.mark.parametrize("is_captured", [False, True])
def test_a_hand_written_kernel_finds_an_empty_array_cleared_and_keeps_its_stores(gpu, is_captured):
    kernel, stream, seven = move.load(gpu), gpu.stream(), gpu.array([7], vy.i32)
    for _ in range(20):
        gpu.array(np.full(1 << 22, -1, np.int32)).free()
        x = gpu.empty(1 << 22, vy.i32)
        if is_captured:
            with stream.capture() as graph:
                kernel.launch(stream, ONE, seven, x[-1:])
            graph.launch(stream)
        else:
            kernel.launch(stream, ONE, seven, x[-1:])
        found = x.numpy()
        assert (found[-1], np.count_nonzero(found)) == (7, 1)
