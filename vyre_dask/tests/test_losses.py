"""Dead workers, schedulers and clients, as a backend meets them."""

import os
import subprocess
import sys
import threading

import dask
import psutil
import pytest
from distributed import Client, Worker

import vyre_core as vy
import vyre_dask
from vyre_dask.worker import server

FOR_EVER = 2**32 - 1

CLIENT = """
import sys
import vyre_core as vy

backend = vy.open_backend("dask", address=sys.argv[1], inner="reference")
x = backend.zeros(1000, vy.u8)
backend.run([vy.repeat([vy.fill(x, 1)], 2**32 - 1)])
"""


def open_on_a_process(client, **options):
    address, pid = min(client.run(os.getpid).items())
    backend = vy.open_backend("dask", client=client, inner="reference", worker=address, **options)
    return backend, psutil.Process(pid)


def assert_stays_lost(backend, x):
    for call in (x.numpy, backend.synchronize, lambda: backend.array([1], vy.u32)):
        with pytest.raises(vy.DeviceLost):
            call()
    backend.close()


def test_a_worker_killed_in_a_call_is_lost_and_stays_so_after_its_restart(far, until):
    backend, worker = open_on_a_process(far)
    x = backend.array([7], vy.u32)
    threading.Timer(0.1, worker.kill).start()
    with pytest.raises(vy.DeviceLost, match="is lost"):
        backend.run([vy.repeat([vy.fill(x, 1)], FOR_EVER)], read=[x])
    until(lambda: not worker.is_running())
    far.wait_for_workers(2, timeout=60)
    assert_stays_lost(backend, x)


def test_a_frozen_worker_is_lost_after_the_timeout(far):
    # On a busy machine, a new worker's imports can take longer than the timeout.
    open_on_a_process(far)[0].close()
    backend, worker = open_on_a_process(far, timeout=1)
    x = backend.array([7], vy.u32)
    worker.suspend()
    try:
        with pytest.raises(vy.DeviceLost, match="silent for 1 s"):
            x.numpy()
    finally:
        worker.resume()
    assert_stays_lost(backend, x)


def test_a_new_worker_at_the_same_address_never_answers_for_the_old(make_cluster):
    async def start(port):
        options = {"host": "127.0.0.1", "port": port, "dashboard_address": "127.0.0.1:0"}
        return await Worker(cluster.scheduler_address, **options)

    with make_cluster(n_workers=0, processes=False) as cluster:
        first = cluster.sync(start, 0)
        old = vy.open_backend("dask", address=cluster.scheduler_address, inner="reference")
        x = old.array([7], vy.u32)
        old.synchronize()
        cluster.sync(first.close)
        second = cluster.sync(start, first.port)
        with vy.open_backend("dask", address=cluster.scheduler_address, inner="reference") as new:
            assert new.device == old.device
            y = new.array([8], vy.u32)
            assert y.numpy().tolist() == [8]
            assert_stays_lost(old, x)
        cluster.sync(second.close)


def test_a_dead_scheduler_takes_backends_and_pools_with_it(make_cluster):
    # The cluster's own closing tries to reach the scheduler for this long.
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "1s"}),
        make_cluster(n_workers=1, processes=False) as cluster,
    ):
        client = Client(cluster.scheduler_address, set_as_default=False, timeout=1)
        backend = vy.open_backend("dask", client=client, inner="reference")
        pool = vyre_dask.Pool(client, "reference", timeout=1)
        x = backend.array([7], vy.u32)
        threading.Timer(0.1, cluster.sync, [cluster.scheduler.close]).start()
        with pytest.raises(vy.DeviceLost):
            backend.run([vy.repeat([vy.fill(x, 1)], FOR_EVER)], read=[x])
        assert_stays_lost(backend, x)
        with pool, pytest.raises(vy.DeviceLost):
            pool.map(lambda backend, item: item, [1])
        with pytest.raises(vy.BackendUnavailable):
            vy.open_backend("dask", client=client, timeout=1)
        client.close()


def test_a_reply_that_cannot_be_sent_is_a_loss_and_no_hang(backend, monkeypatch):
    async def fail(comm, reply):
        raise MemoryError

    x = backend.array([7], vy.u32)
    monkeypatch.setattr(server, "send", fail)
    assert_stays_lost(backend, x)


def test_closing_the_client_frees_the_memory_of_its_backends_and_pools(near, inners, until):
    with Client(near.scheduler.address, set_as_default=False) as client:
        backend = vy.open_backend("dask", client=client, inner="reference")
        x = backend.zeros(1000, vy.u8)
        backend.synchronize()
        pool = vyre_dask.Pool(client, "reference")
        pool.map(lambda x, item: item, [0], setup=lambda inner: inner.zeros(1000, vy.u8))
        assert sum(inner.stats().live_bytes for inner in inners) >= 2000
    until(lambda: not any(inner.stats().live_bytes for inner in inners))
    assert_stays_lost(backend, x)
    with pool, pytest.raises(vy.DeviceLost, match="client is closed"):
        pool.map(max, [0])


def test_a_killed_client_has_its_work_stopped_and_its_memory_freed(near, inners, until):
    with subprocess.Popen([sys.executable, "-c", CLIENT, near.scheduler.address]) as client:
        try:
            # `stats` would wait for the repeat.
            until(lambda: inners and inners[0]._engine.stats.launches > 0)
            assert inners[0]._engine.stats.live_bytes == 1000
        finally:
            client.kill()
    until(lambda: inners[0]._engine.stats.live_bytes == 0)
