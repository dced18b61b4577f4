"""A failure comes once, from the next call that waits, and costs no wait of its own."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import cast

import numpy as np

import vyre_core as vy
from vyre_conformance.case import Area
from vyre_conformance.compare import expect, expect_bits
from vyre_conformance.failures import expect_failure, no_failure, outside
from vyre_core import Backend
from vyre_core.plugin import BackendAccess, Driver

AREA = Area("delivery")

_FAILURE = {(2,): outside("a", (3,), (3,))}


@vy.kernel
def _shifted(a: vy.Read[vy.u32], out: vy.Write[vy.u32], by: vy.i32) -> None:
    i = vy.index()
    out[i] = a[i + by]


def _launch(backend: Backend, by: int) -> vy.Array:
    """Queue a launch, which fails if `by` is 1."""
    out = backend.zeros(3, vy.u32)
    with no_failure("A call that does not wait"):
        _shifted(backend.array([4, 5, 6], vy.u32), out, by)
    return out


_WAITS: dict[str, Callable[[Backend, vy.Array], object]] = {
    "synchronize": lambda backend, other: backend.synchronize(),
    "numpy": lambda backend, other: other.numpy(),
    "download": lambda backend, other: backend.download_resident(other.handle),
    "read": lambda backend, other: backend.run([vy.fill(other, 1)], [other]),
    "empty_read": lambda backend, other: backend.run([], [other[:0]]),
    "prepared": lambda backend, other: backend.prepare([vy.fill(other, 1)], [other])(),
    "borrowed": lambda backend, other: backend.run([vy.copy(other, np.zeros(2, np.uint32))]),
}


@AREA.case(wait=_WAITS)
def the_next_call_that_waits_raises_once(backend: Backend, wait: str) -> None:
    """Whatever it reads, and though the launch's arrays are gone. The backend then works on."""
    other = backend.array([8, 9], vy.u32)
    call = partial(_WAITS[wait], backend, other)
    for _ in range(2):
        _launch(backend, 1)
        with no_failure("A call that does not wait"):
            backend.run([vy.fill(backend.zeros(5, vy.u32), 1)])
            backend.upload_resident(other, np.array([8, 9], np.uint32))
        expect_failure(call, "_shifted", _FAILURE)
        with no_failure("A call after the error has been raised"):
            call()
            backend.synchronize()
            expect_bits("a later launch", _launch(backend, 0).numpy(), [4, 5, 6])


@AREA.case()
def close_raises_a_failure_that_nothing_has_waited_for(backend: Backend) -> None:
    """The backend that closes is a second one on the same driver, which stays open."""
    driver = BackendAccess(backend).driver
    names = (name for name in dir(driver) if not name.startswith("_") and name != "close")
    second = Backend(cast(Driver, SimpleNamespace(**{n: getattr(driver, n) for n in names})))
    _launch(second, 1)
    expect_failure(second.close, "_shifted", _FAILURE)
    with no_failure("Closing again"):
        second.close()


@AREA.case()
def checks_add_no_wait(backend: Backend) -> None:
    """Launches wait for nothing, and a read waits once, for its own data."""
    a, out = backend.array([4, 5, 6], vy.u32), backend.zeros(3, vy.u32)
    passing, failing = (_shifted.step(a, out, by) for by in (0, 1))
    backend.synchronize()

    def waits(call: Callable[[], object], count: int, what: str) -> None:
        before = backend.stats().waits
        call()
        made = backend.stats().waits - before
        expect(made == count, f"{what} waited {made} times, not {count}")

    with no_failure("A launch that stays inside, or a call that does not wait"):
        waits(partial(backend.run, [passing, vy.repeat([passing], 5)]), 0, "a call with no read")
        waits(out.numpy, 1, "a read after checked launches")
        waits(partial(backend.run, [passing], [out]), 1, "a checked call with a read")
        waits(partial(backend.run, [failing]), 0, "a failing call with no read")
    expect_failure(out.numpy, "_shifted", _FAILURE)


@AREA.case()
def arrays_that_a_failing_call_does_not_write_are_kept(backend: Backend) -> None:
    """So are the results of the calls before it."""
    a, out, before = backend.array([4, 5, 6], vy.u32), backend.zeros(3, vy.u32), _launch(backend, 0)
    expect_failure(partial(backend.run, [_shifted.step(a, out, 1)], [out]), "_shifted", _FAILURE)
    with no_failure("A read after the error has been raised"):
        expect_bits("the input", a.numpy(), [4, 5, 6])
        expect_bits("an earlier result", before.numpy(), [4, 5, 6])
