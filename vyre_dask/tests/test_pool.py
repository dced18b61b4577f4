"""`Pool.map`."""

import ctypes
import os
import signal
import threading
import time
import uuid
from functools import partial

import numpy as np
import pytest
from distributed import Client

import vyre_core as vy
from vyre_algorithms.graph import upload_resident_csr_queue_graph
from vyre_dask import Pool, spread

NODES = 300


@pytest.fixture
def pool(near, inners):
    with Pool(near, inner="reference") as opened:
        yield opened


def load_graph(backend):
    targets = np.random.default_rng(0).integers(0, NODES, 2 * NODES)
    offsets, kinds = np.arange(NODES + 1) * 2, np.ones(2 * NODES, np.uint32)
    return upload_resident_csr_queue_graph(backend, NODES, offsets, targets, kinds)


def meet(folder, backend):
    """A setup that returns once two workers have run it, so that both get items."""
    name = uuid.uuid4().hex
    (folder / name).touch()
    while len(os.listdir(folder)) < 2:
        time.sleep(0.01)
    return name


def die():
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize("kills", [False, True])
def test_searches_on_two_processes_equal_those_on_one_backend(far, tmp_path, kills):
    marker, meeting = tmp_path / "killed", tmp_path / "meeting"
    meeting.mkdir()

    def setup(backend):
        graph = load_graph(backend)
        graph.bfs(0)
        meet(meeting, backend)
        return graph

    def search(graph, source):
        depths = graph.bfs(source).numpy()
        if kills and source == 5 and not marker.exists():
            marker.touch()
            die()
        return os.getpid(), depths

    with Pool(far, inner="reference") as pool:
        processes, got = zip(*pool.map(search, range(12), setup=setup), strict=True)
    with vy.open_backend("reference") as backend:
        graph = load_graph(backend)
        np.testing.assert_array_equal(got, [graph.bfs(n).numpy() for n in range(12)], strict=True)
    assert marker.exists() == kills
    assert kills or len(set(processes)) == 2


def test_an_item_that_kills_every_worker_is_given_up_after_a_restarted_one_has_tried(far, tmp_path):
    def fatal(backend, item):
        if item == "poison":
            (tmp_path / str(os.getpid())).touch()
            die()

    with (
        Pool(far, inner="reference", timeout=60) as pool,
        pytest.raises(vy.DeviceLost, match="item 1"),
    ):
        pool.map(fatal, ["fine", "poison"])
    assert len(os.listdir(tmp_path)) == spread.MOST_LOSSES


def test_results_keep_the_order_of_the_items_and_progress_counts_them(pool):
    def square(backend, n):
        time.sleep(0.1 if n == 0 else 0)
        return n * n

    reports = []
    got = pool.map(square, iter(range(6)), progress=lambda *report: reports.append(report))
    assert got == [0, 1, 4, 9, 16, 25]
    assert reports == [(done, 6) for done in range(7)]
    assert pool.map(square, []) == []


@pytest.mark.parametrize(
    ("terminal", "progress", "is_shown"),
    [("1", True, True), ("1", False, False), ("0", True, False)],
)
def test_a_bar_is_shown_only_on_a_terminal(pool, monkeypatch, capsys, terminal, progress, is_shown):
    monkeypatch.setenv("TTY_COMPATIBLE", terminal)
    monkeypatch.setenv("TERM", "xterm")
    pool.map(lambda backend, item: item, range(3), progress=progress)
    assert ("3/3" in capsys.readouterr().err) == is_shown


def test_a_setup_runs_once_a_worker_however_many_maps_have_it(pool, tmp_path):
    def state(name, item):
        time.sleep(0.02)
        return name

    for _ in range(2):
        assert set(pool.map(state, range(6), setup=partial(meet, tmp_path))) == set(
            os.listdir(tmp_path)
        )
        assert pool.map(lambda backend, item: backend.name, [0]) == ["reference"]
    assert len(os.listdir(tmp_path)) == 2


def test_a_slow_setup_holds_up_no_map_and_is_not_started_again(pool, tmp_path, until):
    def setup(backend):
        name = meet(tmp_path, backend)
        while name == min(os.listdir(tmp_path)) and len(os.listdir(tmp_path)) == 2:
            time.sleep(0.01)
        return name

    (quick,) = set(pool.map(lambda name, _: name, range(4), setup=setup))
    (tmp_path / "~go").touch()
    until(lambda: set(pool.map(lambda name, _: name, range(4), setup=setup)) != {quick})
    assert len(os.listdir(tmp_path)) == 3


def test_a_setup_whose_data_has_changed_runs_again(pool):
    data = [1]

    def setup(backend):
        return backend.array(data, vy.u32)

    for data[0] in (1, 2):
        assert pool.map(lambda x, _: x.numpy()[0], range(4), setup=setup) == [data[0]] * 4


def test_the_users_exception_arrives_as_itself_with_the_workers_traceback(pool):
    class Refusal(Exception):
        pass

    def refuse(*args):
        raise Refusal("no")

    for arguments in ({"fn": refuse}, {"fn": max, "setup": refuse}):
        with pytest.raises(Refusal) as caught:
            pool.map(items=[1, 2, 3], **arguments)
        assert caught.value.args == ("no",)
        assert "in refuse" in caught.value.__notes__[0]
    with pytest.raises(vy.InvalidInput, match="is not a shape"):
        pool.map(lambda backend, n: backend.zeros(n, vy.u8), [-1])
    assert pool.map(lambda backend, n: -n, [1, 2]) == [-1, -2]


def test_an_exception_keeps_its_type_whatever_its_cause_and_its_init(pool):
    class RefusalError(Exception):
        def __init__(self, item, why):
            super().__init__(f"{item} is {why}")
            self.item = item

    def refuse(backend, item):
        raise RefusalError(item, "odd")

    def fail(backend, item):
        raise ValueError("no") from OSError(threading.Lock())

    with pytest.raises(RefusalError, match="3 is odd") as caught:
        pool.map(refuse, [3])
    assert caught.value.item == 3
    with pytest.raises(ValueError, match="no"):
        pool.map(fail, [0])


def test_what_cannot_be_pickled_is_named(pool):
    def raise_a_lock(backend, item):
        raise RuntimeError("the cause", threading.Lock())

    with pytest.raises(vy.DispatchFailed, match="the cause"):
        pool.map(raise_a_lock, [0])
    with pytest.raises(vy.InvalidInput, match="Item 1"):
        pool.map(lambda backend, item: 0, [0, threading.Lock()])
    with pytest.raises(vy.InvalidInput, match="result"):
        pool.map(lambda backend, item: threading.Lock(), [0])
    with pytest.raises(vy.InvalidInput, match="result"):
        pool.map(lambda backend, item: ctypes.pointer(ctypes.c_int()), [0])
    with pytest.raises(vy.InvalidResource, match="download"):
        pool.map(lambda backend, item: backend.zeros(1, vy.u8), [0])


def test_a_failed_map_stops_the_items_that_are_running(pool, inners, tmp_path):
    def work(backend, item):
        meet(tmp_path, backend)
        if item:
            raise ValueError
        backend.run([vy.repeat([vy.fill(backend.zeros(1, vy.u8), 1)], 2**32 - 1)])

    with pytest.raises(ValueError):  # noqa: PT011
        pool.map(work, [0, 1])
    # Each of these would wait for its backend's repeat.
    for inner in inners:
        inner.synchronize()


def test_a_worker_that_has_lost_its_device_gets_no_more_items(pool, inners, monkeypatch, tmp_path):
    def lost(nbytes):
        raise vy.DeviceLost("A fault.", "restart.")

    def work(state, n):
        return int(state.array([n], vy.u32).numpy()[0])

    def setup(backend):
        meet(tmp_path, backend)
        return backend

    monkeypatch.setattr(inners[0]._engine.driver, "allocate", lost)
    assert pool.map(work, range(20), setup=setup) == list(range(20))
    assert len(inners) == 2


def test_closing_frees_every_workers_memory(pool, inners, tmp_path):
    def setup(backend):
        x = backend.zeros(1000, vy.u8)
        meet(tmp_path, backend)
        return x

    pool.map(lambda x, item: None, range(2), setup=setup)
    assert [inner.stats().live_bytes for inner in inners] == [1000, 1000]
    pool.close()
    assert [inner.stats().live_bytes for inner in inners] == [0, 0]
    with pytest.raises(vy.BackendUnavailable, match="closed"):
        pool.map(max, [0])


def test_a_pool_whose_workers_are_gone_gives_up(make_cluster):
    with (
        make_cluster(n_workers=1, processes=False) as cluster,
        Client(cluster, set_as_default=False) as client,
        Pool(client, "reference", timeout=0.5) as pool,
    ):
        cluster.sync(cluster.workers[0].close)
        with pytest.raises(vy.DeviceLost, match="no worker left"):
            pool.map(max, [0])
        with pytest.raises(vy.BackendUnavailable, match="no worker"):
            Pool(client, timeout=0.2)


def test_bad_arguments_are_refused(near, pool):
    with pytest.raises(vy.BackendUnavailable, match="No backend is named 'nothing'"):
        Pool(near, inner="nothing")
    with pytest.raises(vy.InvalidInput, match="timeout"):
        Pool(near, timeout=0)
    with pytest.raises(vy.InvalidInput, match="Client"):
        Pool(near.scheduler.address)
    with pytest.raises(vy.InvalidInput, match="cannot be called"):
        pool.map([1], max)
    with pytest.raises(vy.InvalidInput, match="iterable"):
        pool.map(max, 5)
