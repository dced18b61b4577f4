"""Each way to run a repeat, forced in turn. `VYRE_SEQUENCES` is the number of random ones."""

import os
import signal
import threading

import numpy as np
import pytest

import vyre_core as vy
from vyre_conformance.cases import all_cases
from vyre_conformance.fuzz import check, random_grids, random_sequence
from vyre_conformance.fuzz.trial import Placed

STRATEGIES = ["auto", "block", "grid", "graph"]
SEQUENCES = int(os.environ.get("VYRE_SEQUENCES", "200"))


@vy.kernel
def spread(x: vy.Read[vy.u32], y: vy.Write[vy.u32], moved: vy.Write[vy.u32], k: vy.u32):
    i = vy.gid_x()
    line = vy.padded(x)
    y[i] = line[i - 1] + k * line[i + 1] + x[len(x) - 1 - i] + vy.u32(vy.round_index())
    moved[0] = 1


@vy.kernel
def grow(x: vy.ReadWrite[vy.u32]):
    i = vy.gid_x()
    x[i] = (x[i] * 3) ^ 5


@pytest.fixture(scope="module")
def forced(gpu):
    backends = {name: vy.open_backend("cuda", strategy=name) for name in STRATEGIES}
    yield backends
    for backend in backends.values():
        backend.close()


def sweeps(backend, n, times, k=3, flagged=False):
    a, b = backend.array(np.arange(n, dtype=np.uint32)), backend.zeros(n, vy.u32)
    moved = backend.zeros(1, vy.u32)
    body = [spread.step(a, b, moved, k, over=a), spread.step(b, a, moved, k, over=a)]
    return [vy.repeat(body, times, while_set=moved if flagged else None, may_run_out=flagged)], a


def swept(x, times, k):
    for sweep in range(2 * times):
        padded = np.pad(x, 1)
        x = padded[:-2] + k * padded[2:] + x[::-1] + sweep // 2
    return x


@pytest.mark.parametrize("first", range(0, SEQUENCES, 10))
def test_random_sequences_match_the_reference(forced, first):
    backend = forced[STRATEGIES[first // 10 % 4]]
    for seed in range(first, first + 10):
        check(random_sequence(1_000_000 + seed, backend.device), backend)
        check(random_grids(1_000_000 + seed, backend.device), backend)


@pytest.mark.parametrize("first", range(0, SEQUENCES // 10, 10))
def test_prepared_sequences_match_the_reference(gpu, first):
    with vy.open_backend("reference") as reference:
        for seed in range(first, first + 10):
            trial = random_sequence(2_000_000 + seed, gpu.device)
            ours, theirs = Placed(trial, gpu), Placed(trial, reference)
            prepared = gpu.prepare(ours.steps(0), ours.read)
            for _ in range(2):
                expected = reference.run(theirs.steps(0), theirs.read)
                assert [r.tobytes() for r in prepared()] == [r.tobytes() for r in expected], seed


@pytest.mark.parametrize(
    "name",
    ["cuda:strategy=block", "cuda:strategy=grid", "cuda:strategy=graph", "cuda:optimize=false"],
)
@pytest.mark.parametrize(
    "area", ["repeats", "limits", "scalars", "device_scalars", "conditions", "swaps"]
)
def test_the_suites_loops_hold_under_each_strategy(gpu, name, area):
    with vy.open_backend(name) as backend:
        for case in all_cases("quick"):
            if case.area == area:
                case.check(backend)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("flagged", [False, True])
def test_many_blocks_stay_in_step_and_take_new_scalars(forced, strategy, flagged):
    backend, n = forced[strategy], 300_001
    steps, a = sweeps(backend, n, 150, vy.param("k"), flagged)
    prepared, expected = backend.prepare(steps, [a[:1000]]), np.arange(n, dtype=np.uint32)
    for k in (3, 5, 7):
        expected = swept(expected, 150, k)
        assert np.array_equal(prepared(k=k)[0], expected[:1000])
    assert np.array_equal(a.numpy(), expected)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("flagged", [False, True])
def test_many_blocks_swap_for_any_count_with_a_scalar_on_the_device(forced, strategy, flagged):
    backend, expected = forced[strategy], np.arange(300_001, dtype=np.uint32)
    a, b = backend.array(expected), backend.zeros(len(expected), vy.u32)
    moved, k = backend.zeros(1, vy.u32), backend.array([3], vy.u32)
    body = [spread.step(a, b, moved, k, over=a), vy.swap(a, b)]
    loop = vy.repeat(body, vy.param("n"), moved if flagged else None, may_run_out=True)
    prepared = backend.prepare([vy.when(k, [loop]), loop], [a])
    for times in (1, 150, 7):
        for sweep in 2 * [*range(times)]:
            padded = np.pad(expected, 1)
            expected = padded[:-2] + 3 * padded[2:] + expected[::-1] + sweep
        assert np.array_equal(prepared(n=times)[0], expected)


@vy.kernel
def add_up(x: vy.ReadWrite[vy.f64], by: vy.f64, total: vy.ReadWrite[vy.f64]):
    i = vy.index()
    x[i] += by
    total[0] += x[i]


@vy.kernel
def note(total: vy.ReadWrite[vy.f64], by: vy.Write[vy.f64], totals: vy.Write[vy.f64]):
    totals[vy.round_index()], by[0], total[0] = total[0], total[0] % 7, 0.0


@pytest.mark.parametrize("times", [3, 500, vy.param("n")], ids=["unrolled", "looped", "counted"])
def test_a_total_and_the_small_step_after_it_share_a_launch(gpu, times):
    n, count = 300_001, 3 if times == 3 else 500
    x, totals = gpu.zeros(n, vy.f64), gpu.zeros(count, vy.f64)
    total, by = gpu.zeros(1, vy.f64), gpu.array([1.0])
    body = [add_up.step(x, by, total, over=x), note.step(total, by, totals, shape=1)]
    steps = [vy.repeat(body, times)]
    assert "(note): one block" in gpu.explain(steps)
    (found,) = gpu.prepare(steps, [totals])(**({} if isinstance(times, int) else {"n": count}))
    value, expected = 1, []
    for _ in range(count):
        expected.append(value * n)
        value += value * n % 7
    assert found.tolist() == expected


@pytest.mark.parametrize(
    ("n", "flagged", "choice"),
    [
        (1 << 11, False, "one block"),
        (1 << 16, True, "one cooperative kernel"),
        (1 << 16, False, "in the graph"),
        (1 << 22, True, "in the graph"),
    ],
)
def test_the_strategy_is_chosen_by_size(gpu, n, flagged, choice):
    text = gpu.explain(sweeps(gpu, n, 1000, flagged=flagged)[0], source=True)
    assert choice in text
    assert "__global__" in text


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_neither_graph_nor_code_grows_with_the_count(forced, strategy, monkeypatch):
    from vyre_cuda.graph import Graph

    nodes, add = [], Graph._add_launch
    monkeypatch.setattr(Graph, "_add_launch", lambda *args: nodes.append(0) or add(*args))
    backend = forced[strategy]
    backend.prepare(sweeps(backend, 5000, 1000)[0])
    compiles = backend.stats().compiles
    for times in (999_983, 2**32 - 1):
        nodes.clear()
        backend.prepare(sweeps(backend, 5000, times)[0])
        assert len(nodes) < 520
    assert backend.stats().compiles == compiles


@pytest.mark.parametrize("strategy", [*STRATEGIES[1:], "registers"])
def test_ctrl_c_ends_a_repeat_that_would_run_for_hours(forced, strategy):
    backend = forced.get(strategy, forced["auto"])
    steps, a = sweeps(backend, 1 << 14, 2**32 - 1)
    if strategy == "registers":
        steps = [vy.repeat([grow.step(a)], 2**32 - 1)]
    forever = backend.prepare([vy.repeat(steps, 1000)], [a[:1]])
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        forever()
    steps, a = sweeps(backend, 5000, 70)
    assert np.array_equal(backend.run(steps, [a])[0], swept(np.arange(5000, dtype="u4"), 70, 3))


def test_profile_counts_the_launches_and_takes_effect(gpu):
    steps, a = sweeps(gpu, 5000, 4, flagged=True)
    rows = gpu.profile(steps).rows
    assert [(row.label, row.launches) for row in rows] == [
        ("step 0.0 (spread)", 4),
        ("step 0.1 (spread)", 4),
    ]
    assert all(row.seconds > 0 for row in rows)
    assert np.array_equal(a.numpy(), swept(np.arange(5000, dtype=np.uint32), 4, 3))


def test_an_nvtx_range_names_the_kernels(gpu, monkeypatch):
    from vyre_cuda import executable

    ranges, push = [], executable.RangePush
    monkeypatch.setattr(executable, "RangePush", lambda name: ranges.append(name) or push(name))
    monkeypatch.setattr(executable, "_IS_PROFILED", True)
    steps, a = sweeps(gpu, 5000, 2)
    gpu.run([*steps, grow.step(a)])
    assert ranges == ["spread, grow"]
