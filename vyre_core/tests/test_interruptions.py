"""A signal handler's exception reaches the caller as itself, and a full disk is named."""

import errno
import os
import signal
from functools import partial
from pathlib import Path
from zipfile import ZipFile

import pytest

import vyre_core as vy
from vyre_core.plugin import DiskCache
from vyre_reference.driver import ReferenceDriver


def plain(number, frame):
    raise TimeoutError("too slow")


def starred(*_):
    raise TimeoutError("too slow")


def indirect(handler, number, frame):
    handler(None, None)


@pytest.fixture(params=[plain, starred, partial(indirect, plain)])
def time_out(request):
    """A function that is struck by a signal whose handler raises."""
    before = signal.signal(signal.SIGTERM, request.param)
    yield lambda *_, **__: signal.raise_signal(signal.SIGTERM)
    signal.signal(signal.SIGTERM, before)


@pytest.mark.parametrize("method", ["allocate", "write", "compile", "launch", "wait", "read"])
def test_a_timeout_inside_a_driver_is_not_taken_for_its_failure(mock, driver, time_out, method):
    def work():
        x = mock.array([1], vy.u32)
        return mock.run([vy.fill(x[:0], 2), vy.copy(x, mock.zeros(1, vy.u32))], read=[x])[0]

    driver.before[method] = time_out
    with pytest.raises(TimeoutError):
        work()
    driver.before.clear()
    assert work().tolist() == [1]


def test_a_drivers_own_timeout_is_its_failure(mock, driver):
    driver.fail("wait", TimeoutError("no answer"))
    with pytest.raises(vy.DispatchFailed, match="no answer"):
        mock.synchronize()


def test_a_timeout_while_a_backend_opens_does_not_pass_it_over(monkeypatch, time_out):
    monkeypatch.setattr(ReferenceDriver, "__init__", time_out)
    with pytest.raises(TimeoutError):
        vy.open_backend("reference")


def test_the_cache_does_not_swallow_a_timeout(monkeypatch, tmp_path, time_out):
    monkeypatch.setenv("VYRE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(Path, "read_bytes", time_out)
    with pytest.raises(TimeoutError):
        DiskCache("test").fetch(["key"], bytes)


def test_a_timeout_does_not_make_a_job_file_bad(backend, monkeypatch, tmp_path, time_out):
    job = vy.Job.capture(backend, [])
    job.save(tmp_path / "call.job")
    monkeypatch.setattr(ZipFile, "open", time_out)
    for call in (job.save, vy.Job.load):
        with pytest.raises(TimeoutError):
            call(tmp_path / "call.job")


@pytest.mark.parametrize("cause", [errno.ENOSPC, errno.EDQUOT])
def test_a_full_disk_is_named_in_any_drivers_compile(mock, driver, cause):
    driver.fail("compile", OSError(cause, os.strerror(cause)))
    with pytest.raises(vy.CompileFailed, match=r"(?s)disk is full.*free some space"):
        mock.run([vy.fill(mock.zeros(1, vy.u32), 1)])
