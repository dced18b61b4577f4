"""Threads may share a backend, and a forked child must not hang on it."""

from __future__ import annotations

import multiprocessing
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from vyre_conformance.build import U32, mix, own, program, put, step, u32
from vyre_conformance.case import Area
from vyre_conformance.cases.repeats import advance, advance_program
from vyre_conformance.compare import expect, expect_bits
from vyre_conformance.values import hashed
from vyre_core import Backend, BackendError, fill, param, repeat

AREA = Area("threads")

_THREADS = 4
_FORK_PATIENCE_SECONDS = 30


@AREA.case()
def a_new_thread_can_do_everything(backend: Backend) -> None:
    """Each call comes from a thread that has never touched the device."""
    host = hashed(U32, 500, "x")
    code = program([put("x", mix(own("x"), u32(0x7EAD)))], writes={"x": U32})
    with ThreadPoolExecutor(1) as thread:
        x = thread.submit(backend.array, host).result()
    for call in range(4):
        host = 3 * host + 0x7EAD
        with ThreadPoolExecutor(1) as thread:
            (got,) = thread.submit(backend.run, [step(code, x)], [x]).result()
        expect_bits(f"call {call + 1}", got, host)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(x.free).result()


@AREA.case()
def threads_on_their_own_arrays_do_not_disturb_each_other(backend: Backend) -> None:
    """Each allocates, runs, reads and frees."""

    def work(number: int) -> None:
        host = hashed(U32, 1000 + number, number)
        x = backend.array(host)
        for salt in range(8):
            advance(host, salt, 3)
            (got,) = backend.run([repeat([step(advance_program(), x, scalars=[salt])], 3)], [x])
            expect_bits(f"task {number}, call {salt + 1}", got, host)
        x.free()

    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(work, range(3 * _THREADS)))


@AREA.case()
def threads_may_share_a_prepared_call(backend: Backend) -> None:
    """Each gets back the value that it passed."""
    x = backend.zeros(2000, U32)
    prepared = backend.prepare([fill(x, param("value"))], read=[x[:3], x[-3:]])

    def work(value: int) -> None:
        for got in prepared(value=value):
            expect_bits(f"the call with {value}", got, [value] * 3)

    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(work, range(200)))


def a_forked_child_works_or_gets_a_clear_error(backend: Backend) -> None:
    """The parent is not harmed."""
    x = backend.zeros(4, U32)
    backend.run([fill(x, 1)], read=[x])

    def child() -> None:
        with suppress(BackendError):
            expect_bits("x in the child", backend.run([fill(x, 2)], read=[x])[0], [2] * 4)

    process = multiprocessing.get_context("fork").Process(target=child)
    with warnings.catch_warnings():
        # Python warns against forking a process with threads, which is the point here.
        warnings.simplefilter("ignore", DeprecationWarning)
        process.start()
    process.join(_FORK_PATIENCE_SECONDS)
    status = process.exitcode
    process.kill()
    process.join()
    expect(status == 0, "the child hung" if status is None else f"the child's status is {status}")
    expect_bits("x in the parent", backend.run([fill(x[:2], 3)], read=[x])[0], [3, 3, 1, 1])


if "fork" in multiprocessing.get_all_start_methods():
    AREA.case()(a_forked_child_works_or_gets_a_clear_error)
