"""A call as a whole: its cache, its refusal, its failure, its counters, and threads."""

import random
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import vyre_core as vy
from vyre_core.plugin import Stats


@pytest.fixture
def planner(make_driver):
    """A driver that takes whole plans, and knows which of its executables are still held."""

    class Planner(make_driver):
        plans = 0

        def prepare(self, plan, stats):
            def bind(slots):
                def executable(scalars):
                    self.log.append(("execute", scalars))

                self.log.append(("bind", [slot.memory for slot in slots]))
                self.held.add(executable)
                return executable

            self.plans += 1
            return bind

    driver = Planner()
    driver.held = weakref.WeakSet()
    return driver


def test_new_steps_of_a_known_structure_reuse_its_plan_with_their_own_scalars(planner, add):
    backend = vy.Backend(planner)
    x = backend.zeros(4, vy.u32)
    for amount in (1, 2):
        backend.run([vy.repeat([add(x[1:], x[1:], amount)], 3)])
    assert planner.plans == 1
    assert planner.calls("execute") == [b"\1" + bytes(7), b"\2" + bytes(7)]
    x.free()
    assert not planner.held


def test_new_arrays_of_a_known_structure_reuse_its_plan(planner, add):
    backend = vy.Backend(planner)
    for _ in range(3):
        x, y = backend.zeros(4, vy.u32), backend.zeros(4, vy.u32)
        backend.run([add(x, y), vy.copy(y[1:], y[:-1])])
        bound = planner.calls("bind")[-1]
        assert [id(memory) for memory in bound[:2]] == [
            id(a.handle._allocation.memory) for a in (x, y)
        ]
    assert planner.plans == 1
    backend.run([add(x, x), vy.copy(y[1:], y[:-1])])
    assert planner.plans == 2


def test_a_kernel_called_on_new_arrays_is_planned_once_and_writes_those(backend, monkeypatch):
    @vy.kernel
    def double(x: vy.Read2[vy.i32], y: vy.Write2[vy.i32], k: vy.i32):
        y[vy.gid_y(), vy.gid_x()] = k * x[vy.gid_y(), vy.gid_x()]

    arrays = [backend.array([[1, 2]], vy.i32), backend.empty((1, 2), vy.i32)]
    double(*arrays, 2)
    with monkeypatch.context() as patch:
        patch.delattr("vyre_core.runtime.planned.Binder")
        for k in (3, 4, 5):
            arrays.append(backend.empty((1, 2), vy.i32))
            for _ in range(k - 2):
                double(*arrays[-2:], k)
    assert [array.numpy()[0, 1] for array in arrays] == [2, 4, 12, 48, 240]


def test_a_plan_is_not_reused_for_shared_arrays_that_overlap_otherwise(add):
    host = np.arange(24, dtype=np.uint32)
    with vy.open_backend("reference", optimize=True) as backend:
        for start in (12, 4):
            src, dst = backend.from_dlpack(host[:8]), backend.from_dlpack(host[start : start + 8])
            expected = host[:8].copy()
            backend.run([vy.copy(src, dst)])
            assert host[start : start + 8].tolist() == expected.tolist()
        assert backend.stats().launches == 1 + 2


def test_new_scalars_lengths_and_counts_compile_nothing(mock, driver, add):
    for n in range(1, 6):
        x = mock.zeros(n, vy.u32)
        mock.run([vy.repeat([add(x, x, n, lanes=n)], n)])
    assert len(driver.calls("compile")) == mock.stats().compiles == 1


def test_calls_that_differ_in_one_detail_are_never_confused(backend, add):
    rng = random.Random(0)
    hosts = [np.arange(4, dtype=np.uint32), np.zeros(4, np.uint32)]
    arrays = [backend.array(host) for host in hosts]
    for _ in range(500):
        src, dst, at, lanes, times = (rng.randrange(2) for _ in range(5))
        amount, part = rng.randrange(9), np.s_[at * 2 : at * 2 + 2]
        step = add(arrays[src][part], arrays[dst][part], amount, lanes=lanes + 1)
        (result,) = backend.run([vy.repeat([step], times + 1)], [arrays[dst]])
        for _ in range(times + 1):
            hosts[dst][part][: lanes + 1] = hosts[src][part][: lanes + 1] + amount
        assert result.tolist() == hosts[dst].tolist()


def test_reads_of_the_same_bytes_keep_their_own_type_and_shape(mock):
    x = mock.zeros(4, vy.u32)
    reads = [x, x.view(vy.f32), x.view(vy.bool_), x.reshape(2, 2), x.handle]
    results = [mock.run([], [read])[0] for read in reads]
    assert [(result.dtype.name, result.shape) for result in results] == [
        ("uint32", (4,)),
        ("float32", (4,)),
        ("bool", (4,)),
        ("uint32", (2, 2)),
        ("uint8", (16,)),
    ]


def test_a_cached_call_does_not_excuse_a_wrong_one(mock, add):
    x = mock.zeros(1, vy.u32)
    mock.run([add(x, x, lanes=1), vy.repeat([], 1)], [vy.ResidentReadRange(x, 0, 1)])
    for first, second, size in [
        (add(x, x, lanes=True), vy.repeat([], 1), 1),
        (add(x, x, lanes=1), vy.repeat([], 1.0), 1),
        (add(x, x, lanes=1), vy.repeat([], 1), 1.0),
        (add(x, x, -1, lanes=1), vy.repeat([], 1), 1),
        (add(x, x, vy.param("p"), lanes=1), vy.repeat([], 1), 1),
        (add(x.view(vy.i32), x, lanes=1), vy.repeat([], 1), 1),
    ]:
        with pytest.raises(vy.BackendError):
            mock.run([first, second], [vy.ResidentReadRange(x, 0, size)])


def test_equal_programs_share_a_kernel_but_keep_their_own_lines(mock, driver):
    for line in (1, 2):
        program = vy.Program.wrapped([], 1, [vy.Node.return_().at("kernel.py", line)])
        mock.run([vy.ResidentDispatchStep(program, [], lanes=1)])
    assert [launch.program.body[0].location.line for launch in driver.calls("launch")] == [1, 2]
    assert len(driver.calls("compile")) == 1


def test_the_cache_holds_a_bounded_number_of_plans(planner, add):
    backend = vy.Backend(planner)
    x = backend.zeros(1, vy.u32)
    for lanes in range(1, 1500):
        backend.run([add(x, x, lanes=lanes)])
    assert len(planner.held) < 1000


def test_the_cache_holds_bounded_scratch_memory(mock, driver):
    x = mock.zeros(1 << 20, vy.u8)
    for shift in range(1, 100):
        mock.run([vy.copy(x[shift:], x[:-shift])])
    assert sum(map(len, driver.live.values())) < 32 << 20


def test_ten_thousand_steps_run_in_order(mock, driver, add):
    x = mock.zeros(10_000, vy.u32)
    mock.run([add(x[k : k + 1], x[k : k + 1], k) for k in range(10_000)])
    assert [launch.scalars[0] for launch in driver.calls("launch")] == list(range(10_000))


def test_a_refusal_names_the_step_and_runs_none_before_it(mock, driver, add):
    x, host = mock.zeros(2, vy.u32), np.ones(2, np.uint32)
    with pytest.raises(vy.InvalidResource, match=r"step 1\.1 \(add\)"):
        mock.run([add(host, host), vy.repeat([add(x, x), add(x, x.view(vy.f32))], 2)])
    assert mock.stats() == Stats(live_bytes=8)
    assert len(driver.live) == 1


@pytest.mark.parametrize(
    ("stage", "raised", "seen"),
    [
        ("compile", OSError("no compiler"), vy.CompileFailed),
        ("allocate", MemoryError(), vy.OutOfMemory),
    ],
)
def test_everything_is_compiled_and_allocated_before_anything_runs(
    mock, driver, add, stage, raised, seen
):
    x = mock.zeros(2, vy.u32)
    mock.run([add(x, x, lanes=1)])
    steps = [add(x, x), vy.copy(bytes(8), x)]
    driver.fail(stage, raised)
    with pytest.raises(seen):
        mock.run(steps)
    assert (mock.stats().launches, len(driver.live)) == (1, 1)
    driver.before.clear()
    mock.run(steps)
    assert mock.stats().launches == 3


def test_a_failure_is_raised_by_the_next_call_that_waits(mock, driver, add):
    x, cause = mock.zeros(1, vy.u32), RuntimeError("fault 700")
    driver.fail("wait", cause)
    mock.run([add(x, x)])
    for call in (mock.synchronize, x.numpy):
        with pytest.raises(vy.DispatchFailed, match="fault 700") as caught:
            call()
        assert caught.value.__cause__ is cause


def test_stats_are_a_snapshot_of_what_was_done(mock, add):
    before = mock.stats()
    x = mock.array([1, 2, 3], vy.u32)
    mock.run([vy.repeat([add(x, x)], 5)], [x[1:]])
    assert before == Stats()
    assert mock.stats() == replace(
        before,
        live_bytes=12,
        compiles=1,
        launches=5,
        waits=1,
        bytes_uploaded=12,
        bytes_downloaded=8,
    )


def test_threads_share_a_backend_and_a_prepared_sequence(backend, add):
    total = backend.zeros(1, vy.u32)
    prepared = backend.prepare([add(total, total, vy.param("k"))])

    def work(k):
        own = backend.zeros(3, vy.u32)
        prepared(k=k)
        return backend.run([add(own, own, k), add(total, total)], [own])[0].tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(200))) == [[k] * 3 for k in range(200)]
    assert total.numpy()[0] == sum(range(200)) + 200
    assert backend.stats().live_bytes == 4


def test_an_array_cannot_change_under_the_calls_that_know_it(mock):
    x = mock.zeros(4, vy.u32)
    with pytest.raises(AttributeError):
        x.shape = (2, 2)
    with pytest.raises(AttributeError):
        x.dtype = vy.u64


def test_a_step_keeps_the_lists_as_they_were_when_it_was_made(mock, driver, add):
    resources, scalars, lanes = [mock.zeros(4, vy.u32)] * 2, [7], [3]
    step = vy.ResidentDispatchStep(add.program, resources, scalars=scalars, lanes=lanes)
    resources[0], scalars[0], lanes[0] = None, 8, 4
    mock.run([step])
    (launch,) = driver.calls("launch")
    assert (launch.scalars, launch.lanes) == ((7,), (3, 1, 1))
