"""Small runs of the checks of benchmarks/load.py, and the faults that they have shown."""

import gc
import itertools
import os
import sys
import threading
import time
import weakref
from pathlib import Path

import numpy as np
import pytest

import vyre_core as vy
from vyre_core.plugin import DeviceInfo

if sys.platform != "linux":
    pytest.skip("the checks need Linux", allow_module_level=True)

sys.path.append(str(Path(__file__).resolve().parents[1] / "benchmarks"))

from load_checks import cache_folder, exhaustion, far_end, interrupts, mixed
from load_checks.kernels import after_stir, stir

HANG_SECONDS = 180


@pytest.fixture
def backend_name(pytestconfig):
    return pytestconfig.getoption("--vyre-backend")


@pytest.fixture
def caching(backend_name):
    if cache_folder.caching_backend(backend_name) != backend_name:
        pytest.skip("the reference has no cache on disk: use --vyre-backend cpu")
    return backend_name


def test_mixed_calls_from_threads_are_right_and_leave_no_memory_behind(vyre_backend):
    assert list(mixed.check(vyre_backend, calls=400, warm_up=400))


def test_the_far_end_of_a_buffer_above_4_gib_is_not_its_start(vyre_backend):
    if vyre_backend.device.limits.max_allocation_bytes < 5 << 30:
        pytest.skip("needs 5 GiB in one allocation")
    assert list(far_end.check(vyre_backend, is_whole=False))


@pytest.mark.slow
def test_exhausted_memory_comes_back_when_it_is_freed_or_lost_in_a_cycle(backend_name):
    if "cuda" in backend_name and "PYTEST_XDIST_WORKER" in os.environ:
        pytest.skip("takes all of the GPU's memory, which tests beside it need")
    # A backend of its own, since a pool keeps the GPU's memory from other tests until it closes.
    with vy.open_backend(backend_name) as backend:
        assert list(exhaustion.check(backend))


def test_ctrl_c_ends_each_kind_of_repeat(vyre_backend):
    assert list(interrupts.check(vyre_backend, [1024], after=0.03, most_seconds=HANG_SECONDS))


def test_processes_fill_one_cold_cache_together(caching):
    assert list(cache_folder.check_shared(caching, processes=2, kernels=1))


def test_a_cache_that_cannot_be_written_changes_no_result(caching):
    assert list(cache_folder.check_unwritable(caching, kernels=1))


def is_interrupted(work, moment):
    """Press Ctrl-C at one of the places in Vyre's bookkeeping where Python looks for signals."""
    moments = itertools.count()
    books = ("backend.py", "prepared.py", "lock.py", "heap.py", "cache.py", "call.py")

    def press(frame, event, _):
        is_place = event in ("call", "c_return") and frame.f_code.co_filename.endswith(books)
        if is_place and next(moments) == moment:
            raise KeyboardInterrupt

    sys.setprofile(press)
    try:
        work()
    except KeyboardInterrupt:
        pass
    finally:
        sys.setprofile(None)
    return next(moments) > moment


def test_ctrl_c_at_any_moment_loses_no_array_and_spoils_no_cached_call(monkeypatch):
    monkeypatch.setattr("vyre_core.runtime.cache._MAX_CALLS", 1)
    host = np.arange(8, dtype=np.uint32)
    with vy.open_backend("reference") as backend:
        x = backend.array(host)

        def work():
            y = backend.zeros(8, vy.u32)
            backend.run([], read=[x])
            backend.prepare([stir.step(y, 1)])()
            backend.run([], read=[y])
            y.free()

        moment = 0
        while is_interrupted(work, moment):
            assert x.numpy().tolist() == host.tolist(), moment
            assert backend.stats().live_bytes == host.nbytes, moment
            moment += 1
        assert moment > 100


def test_ctrl_c_is_not_swallowed_while_an_array_is_dropped(vyre_backend):
    x = vyre_backend.zeros(8, vy.u32)
    held = [x, vyre_backend.prepare([stir.step(x, 1)])]
    del x
    events = []
    sys.setprofile(lambda frame, event, _: events.append(event))
    held.clear()
    sys.setprofile(None)
    # An exception that is raised in a finalizer is printed and ignored.
    assert "call" not in events


def test_ordinary_calls_leave_no_device_memory_to_the_collector():
    host = np.arange(1000, dtype=np.uint32)
    with vy.open_backend("reference") as backend:
        gc.disable()
        try:
            x = backend.array(host)
            (got,) = backend.run([stir.step(x, 1)], read=[x])
            memory = weakref.ref(x.handle._allocation.memory)
            del x
            backend.synchronize()
            assert memory() is None
        finally:
            gc.enable()
    assert got.tolist() == after_stir(host, 1).tolist()


def test_a_busy_thread_does_not_overtake_one_that_waits():
    order, is_inside, may_leave = [], threading.Event(), threading.Event()

    class Driver:
        device = DeviceInfo("slow")
        allocate = free = write = None

        def wait(self):
            order.append(threading.current_thread().name)
            is_inside.set()
            may_leave.wait()

    backend = vy.Backend(Driver())
    busy = threading.Thread(target=lambda: [backend.synchronize() for _ in range(200)], name="busy")
    waiter = threading.Thread(target=backend.synchronize, name="waiter")
    busy.start()
    is_inside.wait()
    waiter.start()
    while not backend._engine.lock.is_waited_for:
        time.sleep(0.001)
    may_leave.set()
    busy.join()
    waiter.join()
    assert order.index("waiter") <= 2


def test_a_call_from_inside_a_call_is_refused():
    class Driver:
        device = DeviceInfo("nested")
        allocate = free = write = None

        def wait(self):
            backend.stats()

    backend = vy.Backend(Driver())
    with pytest.raises(vy.BackendUnavailable, match="inside one of its own calls"):
        backend.synchronize()
    assert backend.stats().live_bytes == 0
