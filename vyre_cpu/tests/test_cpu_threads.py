"""The pool: how many threads it has, when they end, and what signals and forks do to it."""

import gc
import os
import signal
import subprocess
import sys
import threading
import time
import warnings
from pathlib import Path

import numpy as np
import pytest

import vyre_core as vy
from vyre_cpu import cores

LENGTH = 1 << 18
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="the system has no fork")


@vy.kernel
def rotate(old: vy.Read[vy.u32], new: vy.Write[vy.u32]):
    i = vy.index()
    new[i] = vy.wrapped(old)[i - 1] + 1


def rotating(backend, length, rounds):
    a, b = backend.array(np.arange(length, dtype=np.uint32)), backend.zeros(length, vy.u32)
    return [vy.repeat([rotate.step(a, b), rotate.step(b, a)], rounds)], [a]


def prove_working(backend, length=LENGTH, rounds=5):
    (found,) = backend.run(*rotating(backend, length, rounds))
    assert np.array_equal(found, np.roll(np.arange(length), 2 * rounds) + 2 * rounds)


def pool_threads():
    return {thread for thread in threading.enumerate() if thread.name.startswith("vyre-cpu")}


@pytest.mark.parametrize("threads", [1, 2, 7])
@pytest.mark.parametrize(("length", "rounds"), [(1, 3), (5000, 20_000), (LENGTH + 3, 300)])
def test_each_step_sees_all_that_the_one_before_wrote(threads, length, rounds):
    with vy.open_backend("cpu", threads=threads) as backend:
        prove_working(backend, length, rounds)


@vy.kernel
def tally(counts: vy.ReadWrite[vy.u32]):
    z, y, x = vy.index()
    vy.atomic_add(counts, (z * 301 + y) * 7 + x, 1)


def test_every_lane_runs_once_while_threads_sleep_and_wake():
    with vy.open_backend("cpu", threads=5) as backend:
        counts = backend.zeros(11 * 301 * 7, vy.u32)
        for pause in np.random.default_rng(0).random(500):
            tally(counts, shape=(11, 301, 7))
            time.sleep(pause * 2e-4)
        assert set(counts.numpy()) == {500}


def test_threads_start_with_the_first_launch_and_end_with_the_backend():
    before = pool_threads()
    with vy.open_backend("cpu:threads=4") as backend:
        assert backend.zeros(3, vy.u32).numpy().tolist() == [0, 0, 0]
        assert pool_threads() <= before
        prove_working(backend)
        assert len(pool_threads() - before) == 3
    assert pool_threads() <= before


def test_the_threads_of_a_dropped_backend_end():
    before, backend = pool_threads(), vy.open_backend("cpu:threads=3")
    prove_working(backend)
    started = pool_threads() - before
    del backend
    gc.collect()
    for thread in started:
        thread.join(60)
    assert [thread.is_alive() for thread in started] == [False, False]


def test_the_caller_does_the_work_of_threads_that_cannot_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    with vy.open_backend("cpu:threads=4") as backend:
        prove_working(backend)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads a thread's state from /proc")
def test_idle_threads_sleep():
    before = pool_threads()
    with vy.open_backend("cpu:threads=2") as backend:
        prove_working(backend)
        (thread,) = pool_threads() - before
        status = Path(f"/proc/self/task/{thread.native_id}/status")
        for _ in range(6000):
            if "sleeping" in status.read_text():
                break
            time.sleep(0.01)
        assert "sleeping" in status.read_text()


@pytest.mark.parametrize("threads", [0, -1, 5000, "many"])
def test_a_bad_number_of_threads_is_refused(threads):
    with pytest.raises(vy.InvalidInput, match="threads"):
        vy.open_backend("cpu", threads=threads)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 6),
        ({"cpu.max": "max 100000\n"}, 6),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 6),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
    ],
)
def test_the_default_follows_the_affinity_and_the_quota(files, expected, monkeypatch, tmp_path):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cores, "_CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2, 8, 9, 10}, raising=False)
    with vy.open_backend("cpu") as backend:
        assert backend.device.cpu_cores == expected


@vy.kernel
def spin(found: vy.Write[vy.u32]):
    x = vy.gid_x()
    for _ in range(50_000):
        x = x * x + 12345
    if x == 7:
        found[0] = 1


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("work", ["a small repeat", "a large repeat", "one launch"])
def test_ctrl_c_from_another_thread_ends_it_and_the_backend_works_on(work, threads):
    """The other thread runs only if the call has let go of the GIL."""
    with vy.open_backend("cpu", threads=threads) as backend:
        if work == "one launch":
            endless = backend.prepare([spin.step(backend.zeros(1, vy.u32), shape=2**30)])
        else:
            endless = backend.prepare(
                *rotating(backend, LENGTH if "large" in work else 9, 2**32 - 1)
            )
        timer = threading.Timer(0.2, signal.raise_signal, [signal.SIGINT])
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            endless()
        prove_working(backend)


def test_a_handler_that_returns_lets_the_call_go_on():
    """The handler itself ends the repeat, through memory that it shares with it."""
    with vy.open_backend("cpu") as backend:
        wanted, flag, rounds = np.ones(1, np.uint32), *(backend.zeros(1, vy.u32) for _ in "ab")
        copying = [vy.copy(backend.from_dlpack(wanted), flag)]
        call = backend.prepare([vy.repeat(copying, while_set=flag, rounds=rounds)], read=[flag])
        previous = signal.signal(signal.SIGINT, lambda *_: wanted.fill(0))
        try:
            threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
            assert call()[0].tolist() == [0]
        finally:
            signal.signal(signal.SIGINT, previous)


@needs_fork
def test_a_forked_child_goes_on_with_threads_of_its_own():
    with vy.open_backend("cpu:threads=3") as backend:
        prove_working(backend)
        kept = backend.array([4, 5], vy.u32)
        with warnings.catch_warnings(action="ignore"):  # Python warns of threads, and so does JAX.
            child = os.fork()
        if not child:
            status = 1
            try:
                prove_working(backend, rounds=7)
                backend.run([vy.fill(kept[:1], 9)])
                status = 0 if (kept.numpy().tolist(), len(pool_threads())) == ([9, 5], 2) else 1
                backend.close()
            finally:
                os._exit(status)
        prove_working(backend)
        assert os.waitpid(child, 0)[1] == 0
        assert kept.numpy().tolist() == [4, 5]


def test_a_process_exits_with_its_backend_open_and_a_daemon_thread_in_a_call():
    script = f"""
import runpy, threading, time, vyre_core as vy
tests = runpy.run_path({__file__!r})
backend = vy.open_backend("cpu:threads=3")
endless = backend.prepare(*tests["rotating"](backend, 1 << 18, 2**32 - 1))
threading.Thread(target=endless, daemon=True).start()
time.sleep(0.3)
print("done")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (done.returncode, done.stdout.strip(), done.stderr) == (0, b"done", b"")
