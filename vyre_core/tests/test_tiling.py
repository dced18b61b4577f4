"""Repeats that are tiled in time, run on the reference with the race checker."""

import os
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import vyre_core as vy
from vyre_conformance.fuzz import random_sweeps
from vyre_conformance.recording import WrappedReference
from vyre_core.plugin import dispatches
from vyre_core.runtime import planned

TRIALS = int(os.environ.get("VYRE_SEQUENCES", "60"))
In, Out, Flag = vy.Read2[vy.f32], vy.ReadWrite2[vy.f32], vy.Write[vy.u32]


@pytest.fixture
def tiling(tiny_tiles):
    options = "reference:lower=gpu,optimize=true,check=true,subgroup_size=8"
    with vy.open_backend(options) as backend:
        yield backend


def grids(backend, count=2, shape=(40, 48)):
    return [backend.array(each) for each in np.random.default_rng(0).random((count, *shape), "f4")]


def same_when_tiled(tiling, make):
    """`make` gives steps and the arrays to compare, on a backend."""
    steps, arrays = make(tiling)
    assert "in tiles" in tiling.explain(steps)
    found = tiling.run(steps, arrays)
    with vy.open_backend("reference") as reference:
        expected = reference.run(*make(reference))
    assert [each.tobytes() for each in found] == [each.tobytes() for each in expected]
    return found


@vy.kernel
def smooth(a: In, b: Out):
    i, j = vy.index()
    if 0 < i < a.shape[0] - 1 and 0 < j < a.shape[1] - 1:
        b[i, j] = 0.25 * (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])


@pytest.mark.slow
@pytest.mark.parametrize("half", [0, 1])
def test_random_sweeps_give_the_same_bits_and_the_same_failures(tiling, backend, half, monkeypatch):
    lower, features, tiled = planned.lower, Counter(), 0

    def validated(*arguments):
        made = lower(*arguments)
        assert all(replace(step.program) == step.program for step in dispatches(made.steps))
        return made

    monkeypatch.setattr(planned, "lower", validated)
    for seed in range(half, TRIALS, 2):
        sweeps = random_sweeps(seed)
        assert sweeps.outcome(tiling) == sweeps.outcome(backend), f"{seed}:\n{sweeps.source}"
        if "in tiles" in tiling.explain(sweeps.on(tiling)[0]):
            features, tiled = features + Counter(sweeps.features), tiled + 1
    assert tiled >= 0.8 * TRIALS / 2
    wanted = {"1 axes", "2 axes", "3 axes", "swap", "in place", "wrapped", "while_set", "totals"}
    assert wanted | {"forcing", "frames", "vectors"} <= features.keys()


@pytest.mark.parametrize("times", [0, 1, 2, 7, 12])
def test_a_count_may_be_a_parameter(tiling, backend, times):
    found = []
    for each in (tiling, backend):
        a, b = grids(each)
        loop = vy.repeat([smooth.step(a, b), vy.swap(a, b)], vy.param("n"))
        found.append([array.tobytes() for array in each.prepare([loop], [a, b])(n=times)])
    assert found[0] == found[1]


@pytest.mark.parametrize("times", [4, 5, 7])
@pytest.mark.parametrize("swaps", [False, True])
def test_a_nan_keeps_its_payload_only_where_nothing_is_stored(tiling, times, swaps):
    def make(backend):
        words = np.random.default_rng(0).integers(0xFF800001, 1 << 32, (2, 40, 48), np.uint32)
        a, b = (backend.array(each.view("f4")) for each in words)
        body = [smooth.step(a, b), vy.swap(a, b) if swaps else smooth.step(b, a)]
        return [vy.repeat(body, times)], [a, b]

    found = same_when_tiled(tiling, make)[0].view("u4")
    assert (found[0] > 0xFF800000).all()
    assert (found[1:-1, 1:-1] == 0x7FC00000).all()


@vy.kernel
def settle(a: In, b: Out, moved: Flag, tolerance: float):
    i, j = vy.index()
    u = vy.clamped(a)
    b[i, j] = 0.2 * (a[i, j] + u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
    if abs(b[i, j] - a[i, j]) > tolerance:
        moved[0] = 1


def test_a_flag_ends_the_repeat_on_the_same_round_wherever_in_a_launch_that_is(tiling):
    def make(backend):
        (a, b), (moved, rounds) = grids(backend), (backend.zeros(1, vy.u32) for _ in range(2))
        body = [settle.step(a, b, moved, tolerance, over=a), vy.swap(a, b)]
        return [vy.repeat(body, 50, moved, rounds)], [rounds, moved, a, b]

    ends = set()
    for tolerance in np.geomspace(0.7, 0.016, 16).tolist():  # noqa: B007
        ends.add(int(same_when_tiled(tiling, make)[0][0]))
    assert {end % 6 for end in ends} == set(range(6))


def test_a_tiled_repeat_that_runs_out_says_so(tiling):
    (a, b), moved = grids(tiling), tiling.zeros(1, vy.u32)
    steps = [vy.repeat([settle.step(a, b, moved, 0, over=a), vy.swap(a, b)], 5, moved)]
    assert "in tiles" in tiling.explain(steps)
    with pytest.raises(vy.NotSettled, match="after all 5 rounds"):
        tiling.run(steps, [a])


def test_an_index_that_only_a_stale_halo_would_make_stray_raises_nothing(tiling):
    @vy.kernel
    def look_up(a: In, b: Out, table: vy.Read[vy.f32]):
        i, j = vy.index()
        u = vy.wrapped(a)
        b[i, j] = table[int(u[i - 1, j] + u[i, j + 1] + u[i + 1, j]) - 3]

    def make(backend):
        a, b = backend.array(np.ones((40, 48), "f4")), backend.zeros((40, 48), vy.f32)
        table = backend.array([1], vy.f32)
        body = [look_up.step(a, b, table, over=a), look_up.step(b, a, table, over=a)]
        return [vy.repeat(body, 5)], [a, b]

    same_when_tiled(tiling, make)


@vy.kernel
def flat(a: vy.Read[vy.f32], b: vy.Write[vy.f32], w: int):
    y, x = vy.index()
    if 0 < y < len(a) // w - 1 and 0 < x < w - 1:
        b[y * w + x] = 0.5 * (a[y * w + x - 1] + a[(y + 1) * w + x + 1])


@vy.kernel
def sized(a: In, b: Out, n: int, m: int):
    i, j = vy.index()
    b[i, j] = 0.5 * (a[(i + 1) % n, j] + a[i, min(j + 1, m - 1)])


@vy.kernel
def transposed(a: In, b: Out):
    i, j = vy.gid_x(), vy.gid_y()
    b[i, j] = 0.5 * (vy.padded(a)[i + 1, j] + vy.padded(a)[i, j - 2])


@vy.kernel
def red_or_black(a: Out, colour: int):
    i, j = vy.index()
    if (i + j) % 2 == colour:
        u = vy.padded(a)
        a[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


@vy.kernel
def stream(f: vy.Read3[vy.f32], g: vy.Write3[vy.f32]):
    i, j = vy.index()
    for k in range(2):
        g[k, i, j] = vy.wrapped(f)[1 - k, i + k, j - 1]


@vy.kernel
def spread(a: vy.Read2[vy.bool_], b: vy.Write2[vy.bool_]):
    i, j = vy.index()
    b[i, j] = vy.padded(a, False)[i - 1, j] != vy.padded(a, True)[i, j + 1]


SPELLINGS = {
    "flat": lambda a, b: [flat.step(a.reshape(-1), b.reshape(-1), 48, shape=a.shape)],
    "sizes as parameters": lambda a, b: [sized.step(a, b, 40, 48)],
    "transposed": lambda a, b: [transposed.step(a, b, lanes=(40, 48))],
    "red and black": lambda a, b: [red_or_black.step(a, 0), red_or_black.step(a, 1)],
    "planes": lambda a, b: [
        stream.step(a.reshape(2, 20, 48), b.reshape(2, 20, 48), shape=(20, 48))
    ],
    "bools": lambda a, b: [spread.step(a.view(vy.bool_), b.view(vy.bool_))],
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_is_tiled(tiling, spelling):
    def make(backend):
        a, b = grids(backend)
        return [vy.repeat([SPELLINGS[spelling](a, b), SPELLINGS[spelling](b, a)], 5)], [a, b]

    same_when_tiled(tiling, make)


def test_a_staggered_grid_is_tiled(tiling):
    @vy.kernel
    def push(h: In, u: Out, v: Out):
        i, j = vy.index()
        if j > 0:
            u[i, j] -= 0.3 * (h[i, j] - h[i, j - 1])
        if i > 0:
            v[i, j] -= 0.3 * (h[i, j] - h[i - 1, j])

    @vy.kernel
    def rise(h: Out, u: In, v: In):
        i, j = vy.index()
        h[i, j] -= 0.3 * (u[i, j + 1] - u[i, j] + v[i + 1, j] - v[i, j])

    def make(backend):
        h, u, v = (grids(backend, 1, shape)[0] for shape in ((40, 47), (40, 48), (41, 47)))
        return [vy.repeat([push.step(h, u, v, over=h), rise.step(h, u, v, over=h)], 8)], [h, u, v]

    same_when_tiled(tiling, make)


@vy.kernel
def helical(a: vy.Read[vy.f32], b: vy.Write[vy.f32], w: int):
    y, x = vy.index()
    b[y * w + x] = vy.padded(a)[y * w + x + 1]


@vy.kernel
def mirror(a: In, b: Out):
    i, j = vy.index()
    b[i, j] = a[a.shape[0] - 1 - i, j]


@vy.kernel
def tick(clock: vy.ReadWrite[vy.f32]):
    clock[0] *= 2


@vy.kernel
def smear(a: In, trace: vy.Write[vy.f32]):
    trace[vy.index() + vy.round_index()] = a[3, vy.index()]


@vy.kernel
def moving(a: In, trace: vy.Write[vy.f32]):
    trace[vy.index()] = a[4 * vy.round_index(), vy.index()]


@vy.kernel
def listed(grid: In, trace: Out, rows: vy.Read[vy.i32]):
    k = vy.index()
    trace[vy.round_index(), k] = grid[rows[k], 3]


@vy.kernel
def overwritten(a: In, trace: Out, k: int):
    trace[vy.round_index(), 0] = a[5, 5]
    trace[vy.round_index(), k] = a[25, 29]


@vy.kernel
def ends(a: Out):
    j = vy.index()
    a[0, j], a[a.shape[0] - 1, j] = a[a.shape[0] - 1, j], a[0, j]


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (lambda a, b, w: mirror.step(b, a), "reads 'a' at a place that is no fixed neighbour"),
        (lambda a, b, w: moving.step(b, w, shape=48), "(moving) writes 'trace', and two lanes"),
        (
            lambda a, b, w: listed.step(b, w[:80].reshape(8, 10), w[90:].view(vy.i32), shape=10),
            "(listed) uses 'grid' at an index that is loaded",
        ),
        (lambda a, b, w: overwritten.step(b, w.reshape(10, 10), 0, shape=1), "no fixed neighbour"),
        (lambda a, b, w: tick.step(w[:1]), "uses none of the grids"),
        (lambda a, b, w: smear.step(b, w, shape=48), "two lanes may store to one element"),
        (lambda a, b, w: ends.step(a, shape=48), "stores to several cells"),
        (lambda a, b, w: smooth.step(b[1:], a[1:]), "overlaps other memory"),
        (lambda a, b, w: vy.repeat([smooth.step(b, a)], 2), "holds a repeat"),
    ],
)
def test_explain_says_why_a_repeat_is_not_tiled(tiling, step, reason):
    (a, b), words = grids(tiling), tiling.zeros(100, vy.f32)
    text = tiling.explain([vy.repeat([smooth.step(a, b), step(a, b, words)], 8)])
    assert reason in next(line for line in text.splitlines() if "(repeat) is not tiled" in line)


def test_a_flat_index_that_runs_on_into_the_next_row_is_not_taken_for_two(tiling):
    a, b = (each.reshape(-1) for each in grids(tiling))
    body = [helical.step(*pair, 48, shape=(40, 48)) for pair in ((a, b), (b, a))]
    assert "not tiled in time" in tiling.explain([vy.repeat(body, 8)])


class Small(WrappedReference):
    room = 1 << 40

    def __init__(self):
        super().__init__(subgroup_size=8, lower="gpu")

    def allocate(self, nbytes):
        if nbytes > self.room:
            raise vy.OutOfMemory("There is no room.", "free something.")
        return super().allocate(nbytes)


@pytest.mark.usefixtures("tiny_tiles")
@pytest.mark.parametrize("has_run", [False, True])
def test_without_room_for_a_second_copy_the_repeat_runs_as_it_is(has_run):
    def run():
        a, b = grids(backend)
        steps = [vy.repeat([smooth.step(a, b), smooth.step(b, a)], 6)]
        return backend.run(steps, [a])[0].tobytes(), backend.explain(steps)

    with vy.Backend(Small(), optimize=True) as backend:
        expected, text = run()
        assert "in tiles" in text
    with vy.Backend(driver := Small(), optimize=True) as backend:
        for _ in range(3 * has_run):
            run()
        driver.room = 4 * 40 * 48
        found, text = run()
    assert found == expected
    assert "no room for a second copy" in text


def test_the_model_tiles_a_large_grid_deeply_and_leaves_a_short_repeat():
    with vy.open_backend("reference:lower=gpu,optimize=true") as backend:
        a, b = (backend.empty((2048, 2048), vy.f32) for _ in range(2))
        body = [smooth.step(a, b), smooth.step(b, a)]
        assert int(backend.explain([vy.repeat(body, 240)]).split("up to ")[1].split()[0]) >= 3
        assert "too soon" in backend.explain([vy.repeat(body, 4)])


@vy.kernel
def poke(a: Out):
    a[7, 2] += vy.f32(vy.round_index())


@vy.kernel
def sides(a: Out):
    i = vy.index()
    a[i, 0], a[i, a.shape[1] - 1] = a[i, 1], a[i, a.shape[1] - 2]


WAVES = {
    "swap": lambda a, b: [smooth.step(a, b), vy.swap(a, b), poke.step(a, shape=1)],
    "wrap": lambda a, b: [sized.step(a, b, *a.shape), sides.step(b, shape=len(b)), vy.swap(b, a)],
    "in place": SPELLINGS["red and black"],
}


@pytest.mark.usefixtures("tiny_tiles")
@pytest.mark.parametrize("style", WAVES)
def test_a_cpu_runs_rounds_in_waves_without_a_race(backend, style):
    found = []
    with vy.open_backend("reference:lower=cpu,optimize=true,check=true") as cpu:
        for each in (backend, cpu):
            a, b = grids(each, shape=(16 * cpu.device.cpu_cores + 35, 4))
            steps = [vy.repeat(WAVES[style](a, b), vy.param("n"))]
            found.append([array.tobytes() for array in each.prepare(steps, [a, b])(n=5)])
        assert "in waves" in cpu.explain(steps)
    assert found[0] == found[1]


@vy.kernel
def strided(a: In, t: Out):
    j = vy.index()
    t[vy.round_index(), j] = a[5, 4 * j + 2] - a[6, 4 * j + 1]


@vy.kernel
def sources(a: Out, t: In):
    j = vy.index()
    a[21, 3 * j + 4] += vy.f32(j)


@vy.kernel
def two_cells(a: In, t: Out):
    t[vy.round_index(), 0] = a[5, 5]
    t[vy.round_index(), 1] = a[25, 17]


@vy.kernel
def every_fourth(a: In, t: Out):
    j = vy.index()
    if vy.round_index() % 4 == 0:
        t[vy.round_index() // 4, j] = a[5, j]


@vy.kernel
def latest(a: In, t: Out):
    j = vy.index()
    t[0, j] = a[25, j]


@pytest.mark.usefixtures("tiny_tiles")
@pytest.mark.parametrize("device", ["gpu,subgroup_size=8", "cpu"])
@pytest.mark.parametrize(
    ("small", "lanes"), [(strided, 6), (sources, 6), (two_cells, 1), (every_fourth, 6), (latest, 6)]
)
def test_receivers_and_sources_are_tiled_without_a_race(backend, device, small, lanes):
    found = []
    with vy.open_backend(f"reference:optimize=true,tile=true,check=true,lower={device}") as tiling:
        for each in (backend, tiling):
            a, b = grids(each, shape=(24 * tiling.device.cpu_cores + 40, 24))
            t = each.zeros((9, 6), vy.f32)
            steps = [
                vy.repeat([smooth.step(a, b), small.step(b, t, shape=lanes), vy.swap(a, b)], 9)
            ]
            found.append([array.tobytes() for array in each.run(steps, [a, b, t])])
        assert ", tiled" in tiling.explain(steps)
    assert found[0] == found[1]


def test_a_step_that_records_two_cells_fails_in_the_round_that_it_would_untiled(tiling, backend):
    messages = []
    for each in (backend, tiling):
        (a, b), t = grids(each), each.zeros((6, 2), vy.f32)
        steps = [vy.repeat([smooth.step(a, b), two_cells.step(b, t, shape=1), vy.swap(a, b)], 9)]
        with pytest.raises(vy.OutOfBounds) as raised:
            each.run(steps, [t])
        messages.append(raised.value.message)
    assert "in tiles" in tiling.explain(steps)
    assert messages[0] == messages[1]


@vy.kernel
def look_up(a: Out, table: vy.Read[vy.f32]):
    i, j = vy.index()
    a[i, j] = table[int(a[i, j])]


@vy.kernel
def add_up(a: In, total: vy.ReadWrite[vy.f32]):
    total[0] += a[vy.index()]


def test_explain_says_what_keeps_a_cpu_from_tiling():
    with vy.open_backend("reference:lower=cpu,optimize=true") as cpu:
        a, b = (cpu.empty((2048, 2048), vy.f32) for _ in range(2))
        table, flag, sweep = cpu.zeros(4, vy.f32), cpu.zeros(1, vy.u32), smooth.step(a, b)
        repeats = {
            "stay in the cache": vy.repeat([smooth.step(*grids(cpu))], 8),
            "(look_up) has an index that may fall outside": vy.repeat(
                [sweep, look_up.step(a, table, over=a)], 8
            ),
            "(add_up) adds to a total": vy.repeat([sweep, add_up.step(b, table, over=a)], 8),
            "it has while_set, and holds a swap": vy.repeat(
                [settle.step(a, b, flag, 0, over=a), vy.swap(a, b)], 8, flag
            ),
        }
        for reason, repeat in repeats.items():
            assert reason in cpu.explain([repeat])


def test_explain_gives_only_the_rounds_and_the_steps_that_a_repeat_has():
    with vy.open_backend("reference:lower=cpu,optimize=true") as cpu:
        (a, b), flag = grids(cpu), cpu.zeros(1, vy.u32)
        body = [settle.step(a, b, flag, 0, over=a), vy.swap(a, b)]
        endless, once = (cpu.explain([vy.repeat(body, times, flag)]) for times in (None, 1))
    assert "as one: until its flag stays clear" in endless
    assert "atomics" not in endless
    assert "up to 1 round on one core" in once
