"""What crosses the wire, and what the worker's backend makes of it."""

import gc
import pickle
import signal
import threading
import time

import numpy as np
import pytest
from distributed.comm.tcp import TCP

import vyre_core as vy
from vyre_core.runtime import backend as core_backend
from vyre_dask import driver


@vy.kernel
def add(x: vy.ReadWrite[vy.u32], amount: vy.u32):
    x[vy.gid_x()] += amount


@vy.kernel
def count_down(x: vy.ReadWrite[vy.u32], more: vy.Write[vy.u32]):
    x[0] -= 1
    if x[0] > 0:
        more[0] = 1


@vy.kernel
def race(x: vy.Write[vy.u32]):
    x[0] = vy.u32(vy.gid_x())


def test_a_whole_sequence_is_one_round_trip_with_its_loops_and_borrowed_memory(backend, wire):
    host, got = np.arange(1000, dtype=np.uint32), []

    def everything():
        left, more, rounds = (backend.array([n], vy.u32) for n in (7, 0, 0))
        body = [count_down.step(left, more), add.step(host, 2)]
        got.extend(backend.run([vy.repeat(body, 100, more, rounds)], read=[rounds]))

    sent, received = wire(everything)
    assert (len(sent), len(received)) == (1, 1)
    assert got[0].tolist() == [7]
    assert host.tolist() == list(range(14, 1014))


def test_only_the_ranges_come_back(backend, wire):
    x = backend.zeros(1 << 18, vy.u32)
    _, (few,) = wire(lambda: backend.run([add.step(x, 1)], read=[x[:2], x[-2:]]))
    _, (many,) = wire(lambda: backend.run([add.step(x, 1)], read=[x[:1002], x[-2:]]))
    assert few < 1000
    assert abs(many - few - 4000) < 100


def test_a_program_crosses_once_and_a_plan_too(backend, wire):
    @vy.kernel
    def big(x: vy.ReadWrite[vy.f32], a: vy.f32):
        x[vy.gid_x()] = vy.sin(a)

    size = len(pickle.dumps(big.program))
    x, y = backend.zeros(4, vy.f32), backend.zeros(8, vy.f32)
    (first,), _ = wire(lambda: backend.run([big.step(x, 1.0)]))
    (other_plan,), _ = wire(lambda: backend.run([big.step(y, 1.0)]))
    (same_plan,), _ = wire(lambda: backend.run([big.step(y, 2.0)]))
    assert first > size > 5 * other_plan
    assert other_plan > same_plan


def test_a_forgotten_program_is_sent_again_and_its_old_plans_work_on(backend, monkeypatch):
    monkeypatch.setattr(driver, "PROGRAMS_KEPT", 1)
    x, y = backend.zeros(2, vy.u32), backend.zeros(2, vy.u32)
    for amount in (1, 10):
        backend.run([add.step(x, amount), vy.copy(x, y)])
        backend.run([vy.fill(y, 5)])
    backend.run([add.step(y, 1)])
    assert (x.numpy().tolist(), y.numpy().tolist()) == ([11, 11], [6, 6])


def test_neither_a_repeated_nor_a_prepared_call_is_planned_again(backend, monkeypatch):
    x = backend.zeros(2, vy.u32)
    prepared = backend.prepare([add.step(x, vy.param("amount"))], read=[x])
    backend.run([add.step(x, 1)])
    monkeypatch.setattr(core_backend, "Call", None)
    backend.run([add.step(x, 20)])
    assert [prepared(amount=n)[0][0] for n in (300, 4000)] == [321, 4321]


def test_the_inner_optimiser_sees_the_loops_and_its_work_is_counted(near):
    with vy.open_backend("dask", client=near, inner="reference:optimize=true") as backend:
        x = backend.zeros(4, vy.u32)
        steps = [vy.repeat([add.step(x, 1), add.step(x, 2)], 50)]
        assert "50 rounds in registers" in backend.explain(steps)
        assert backend.run(steps, read=[x])[0].tolist() == [150] * 4
        stats = backend.stats()
    assert (stats.compiles, stats.launches, stats.waits) == (1, 1, 1)


def test_an_error_keeps_its_type_its_text_and_its_fix(near):
    errors = []
    for name, options in (
        ("reference:check=true", {}),
        ("dask:inner=[reference:check=true]", {"client": near}),
    ):
        with vy.open_backend(name, **options) as backend:
            x = backend.zeros(4, vy.u32)
            with pytest.raises(vy.CheckFailed) as caught:
                backend.run([race.step(x)], read=[x])
            errors.append(str(caught.value))
            assert backend.run([vy.fill(x, 3)], read=[x])[0].tolist() == [3] * 4
    assert errors[0] == errors[1]


def test_a_call_that_the_worker_refuses_changes_nothing_and_can_be_made_again(
    backend, inners, monkeypatch
):
    compile_ = inners[0]._engine.driver.compile

    def refuse_add(program):
        if program.name == "add":
            raise vy.CompileFailed("No.", "ask again.")
        return compile_(program)

    x = backend.array([1, 2], vy.u32)
    steps = [vy.fill(x, 9), add.step(x, 1)]
    with monkeypatch.context() as patch:
        patch.setattr(inners[0]._engine.driver, "compile", refuse_add)
        for door in (backend.run, backend.prepare):
            with pytest.raises(vy.CompileFailed, match="ask again"):
                door(steps)
    assert x.numpy().tolist() == [1, 2]
    assert backend.run(steps, read=[x])[0].tolist() == [10, 10]


def test_memory_that_does_not_fit_is_refused_until_there_is_room(backend, inners):
    inners[0]._engine.driver._free_bytes = 10_000
    with pytest.raises(vy.OutOfMemory):
        backend.allocate_resident(driver.DEFERRED_BYTES)
    hog, late = backend.zeros(10_000, vy.u8), backend.array([1, 2], vy.u32)
    with pytest.raises(vy.OutOfMemory):
        backend.run([vy.fill(hog, 1), add.step(late, 1)])
    assert not hog.numpy().any()
    hog.free()
    assert backend.run([add.step(late, 1)], read=[late])[0].tolist() == [2, 3]


def test_a_failed_upload_is_raised_by_the_next_call(backend, inners, monkeypatch):
    def fail(*args):
        raise vy.DispatchFailed("The bus.", "upload again.")

    monkeypatch.setattr(inners[0]._engine.driver, "write", fail)
    x = backend.array([1], vy.u32)
    with pytest.raises(vy.DispatchFailed, match="The bus"):
        x.numpy()


def test_a_transfer_that_dask_cuts_into_shards_arrives_whole(backend, monkeypatch):
    monkeypatch.setattr(TCP, "max_shard_size", 100_000)
    host = np.arange(100_000, dtype=np.float64)
    got = backend.array(host).numpy()
    np.testing.assert_array_equal(got, host)
    assert got.flags.writeable
    assert got.flags.aligned


def test_empty_memory_shows_nothing_of_the_workers(backend):
    x = backend.empty(4, vy.u8)
    assert backend.run([vy.fill(x[:1], 7)], read=[x])[0].tolist() == [7, 0, 0, 0]


def test_an_upload_is_done_with_its_data_when_it_returns(backend):
    host = np.ones(4, np.uint32)
    x = backend.array(host)
    host[:] = 7
    assert x.numpy().tolist() == [1] * 4


def test_a_large_free_reaches_the_worker_without_another_call(backend, inners, until):
    x = backend.allocate_resident(driver.DEFERRED_BYTES)
    assert inners[0].stats().live_bytes == driver.DEFERRED_BYTES
    backend.free_resident(x)
    until(lambda: inners[0].stats().live_bytes == 0)


def test_closing_frees_the_workers_memory_and_leaves_the_client_open(near, backend, inners):
    x = backend.zeros(1000, vy.u8)
    backend.run([vy.fill(x, 1)])
    assert inners[0].stats().live_bytes == 1000
    backend.close()
    assert inners[0].stats().live_bytes == 0
    assert near.submit(abs, -1).result() == 1


def test_a_dropped_backend_frees_the_workers_memory(near, inners, until):
    x = vy.open_backend("dask", client=near, inner="reference").zeros(1000, vy.u8)
    x.numpy()
    assert inners[0].stats().live_bytes == 1000
    del x
    gc.collect()
    until(lambda: inners[0].stats().live_bytes == 0)


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_ends_a_remote_repeat_and_the_backend_works_on(backend, inners, until):
    x, kept = backend.zeros(4, vy.u32), backend.array([5], vy.u32)

    def press_ctrl_c(launches):
        until(lambda: inners[0]._engine.stats.launches > launches + 10)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    for _ in range(3):
        threading.Thread(target=press_ctrl_c, args=[inners[0].stats().launches]).start()
        with pytest.raises(KeyboardInterrupt):
            backend.run([vy.repeat([add.step(x, 1)], 2**32 - 1)], read=[x])
        got = backend.run([vy.fill(x, 2)], read=[x, kept])
        assert [part.tolist() for part in got] == [[2] * 4, [5]]


def test_a_kernel_that_outlasts_the_timeout_is_not_taken_for_death(near, inners, monkeypatch):
    with vy.open_backend("dask", client=near, inner="reference", timeout=1) as backend:
        monkeypatch.setattr(inners[0]._engine.driver, "wait", lambda: time.sleep(1.5))
        assert backend.array([3], vy.u32).numpy().tolist() == [3]
