"""Ctrl-C ends every kind of long repeat, and the backend goes on working."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import vyre_core as vy
from load_checks.expect import expect, expect_error
from load_checks.kernels import prove_working, shrink, spread, stir

_FOREVER = 2**32 - 1


def check(
    backend: vy.Backend,
    lengths: Sequence[int] = (1 << 10, 1 << 18),
    after: float = 0.25,
    most_seconds: float = 2.0,
) -> Iterator[str]:
    """Press Ctrl-C `after` so many seconds. Small and large repeats take different strategies."""
    prove_working(backend)
    delays = []
    for length in lengths:
        for kind, endless in _endless_calls(backend, length, after).items():
            # Some drivers finish compiling in the first launch, which Ctrl-C cannot end.
            first, _ = _interrupt(backend, endless, after)
            delay, recovery = _interrupt(backend, endless, after)
            delays.append(delay)
            yield (
                f"{kind}, {length:,} lanes: {delay * 1e3:.1f} ms ({first * 1e3:.1f} the first "
                f"time), and a right result {recovery * 1e3:.0f} ms later"
            )
    expect(max(delays) <= most_seconds, f"every repeat to end within {most_seconds} s")


def _endless_calls(
    backend: vy.Backend, length: int, after: float
) -> dict[str, Callable[[], object]]:
    x, y, ones = (backend.array(np.ones(length, np.uint32)) for _ in range(3))
    flag = backend.zeros(1, vy.u32)
    sweeps = [spread.step(x, y), spread.step(y, x)]

    def forever(steps: Sequence[vy.Step], while_set: vy.Array | None = None) -> vy.Prepared:
        return backend.prepare([vy.repeat(steps, _FOREVER, while_set)], read=[x[:1]])

    stencil, queue = forever(sweeps), backend.prepare([vy.repeat(sweeps, _FOREVER)])

    def queued() -> None:
        queue()
        backend.synchronize()

    def with_a_waiter() -> None:
        def arrive_later() -> None:
            time.sleep(after / 2)
            prove_working(backend)

        with ThreadPoolExecutor(1) as pool:
            waiter = pool.submit(arrive_later)
            try:
                stencil()
            finally:
                waiter.result()

    return {
        "in registers": forever([stir.step(x, 1)]),
        "with a flag": forever([shrink.step(ones, flag, 0, shape=ones.shape)], flag),
        "a stencil": stencil,
        "nested": forever([vy.repeat(sweeps, 1000), stir.step(x, 1)]),
        "queued, then synchronize": queued,
        "until a waiting thread has its result": with_a_waiter,
    }


def _interrupt(
    backend: vy.Backend, endless: Callable[[], object], after: float
) -> tuple[float, float]:
    """The seconds from the signal to the call's end, and from there to a right result."""
    pressed = []

    def press() -> None:
        pressed.append(time.perf_counter())
        os.kill(os.getpid(), signal.SIGINT)

    # A shell starts its background jobs with the signal ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(after, press)
    try:
        with expect_error(KeyboardInterrupt):
            timer.start()
            endless()
        ended = time.perf_counter()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    prove_working(backend)
    return ended - pressed[0], time.perf_counter() - ended
