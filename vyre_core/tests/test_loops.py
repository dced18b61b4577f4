"""`swap`, `when`, counts and scalars on the device, outer rounds, and lists of steps."""

import os
import random
from dataclasses import replace

import numpy as np
import pytest

import vyre_core as vy
from vyre_core.lower.passes import lower
from vyre_core.plugin import Loop, as_team
from vyre_core.runtime import planned

SEEDS = int(os.environ.get("VYRE_SEQUENCES", "12"))
LANES = 6


@vy.kernel
def sweep(old: vy.Read[vy.u32], new: vy.ReadWrite[vy.u32], k: vy.u32):
    i = vy.index()
    rounds = vy.round_index() + 16 * vy.round_index(1) + 256 * vy.round_index(2)
    new[i] = 3 * new[i] + vy.wrapped(old)[i + 1] + k + vy.u32(rounds)


@vy.kernel
def grow(x: vy.ReadWrite[vy.u32], k: vy.u32):
    x[vy.index()] = 5 * x[vy.index()] + k + vy.u32(vy.round_index())


@vy.kernel
def pick(word: vy.Write[vy.u32], k: vy.u32):
    word[vy.index()] = (k >> 3) % 4


@vy.kernel
def blur(old: vy.Read[vy.f32], new: vy.Write[vy.f32]):
    i = vy.index()
    new[i] = vy.clamped(old)[i - 1] + vy.clamped(old)[i + 1]


@vy.kernel
def axpy(x: vy.Read[vy.f32], y: vy.ReadWrite[vy.f32], a: float):
    y[vy.index()] += a * x[vy.index()]


class Drawn:
    """Random steps on slices of one array, each with a plain Python function that does the same.

    Such a function takes the rounds of the repeats around it, innermost first.
    """

    def __init__(self, seed, backend):
        self.dice = random.Random(seed)
        self.host = np.random.default_rng(seed).integers(0, 1 << 32, 5 * LANES + 4, np.uint32)
        self.host[-4:] %= 4
        self.memory, self.count = backend.array(self.host), 0

    def slices(self, *places):
        return [self.memory[place] for place in places], [self.host[place] for place in places]

    def fields(self, number):
        shift = self.dice.choice([0] * 9 + [2])
        starts = [LANES * k + shift for k in self.dice.sample(range(4), number)]
        return self.slices(*(slice(start, start + LANES) for start in starts))

    def element(self, start, stop):
        place = self.dice.randrange(start, stop)
        (array,), (host,) = self.slices(slice(place, place + 1))
        return array, host

    def word(self):
        """One of three, which stay below 4. The fourth gets counts of rounds."""
        return self.element(5 * LANES, 5 * LANES + 3)

    def scalar(self):
        return self.element(0, 4 * LANES) if self.dice.random() < 0.4 else (7, [7])

    def steps(self, depth):
        kinds = [self.sweep, self.grow, self.swap, self.swap, self.pick]
        kinds += [self.repeat] * (4 - depth) + [self.when] if depth < 3 else []
        made = [self.dice.choice(kinds)(depth) for _ in range(self.dice.randint(1, 4))]
        return [step for step, _ in made], lambda rounds: [model(rounds) for _, model in made]

    def sweep(self, depth):
        (arrays, (old, new)), (k, value) = self.fields(2), self.scalar()

        def model(rounds):
            seen = sum(16**level * index for level, index in enumerate(rounds))
            new[:] = 3 * new + np.roll(old, -1) + value[0] + seen

        return sweep.step(*arrays, k), model

    def grow(self, depth):
        (arrays, (x,)), (k, value) = self.fields(1), self.scalar()
        return grow.step(*arrays, k), lambda r: np.copyto(x, 5 * x + value[0] + sum(r[:1]))

    def swap(self, depth):
        arrays, (a, b) = self.fields(2)

        def model(rounds):
            a[:], b[:] = b.copy(), a.copy()

        return vy.swap(*arrays), model

    def pick(self, depth, word=None):
        (array, host), (k, value) = word or self.word(), self.element(0, 4 * LANES)
        return pick.step(array, k), lambda rounds: np.copyto(host, (value >> 3) % 4)

    def when(self, depth):
        (flag, host), (steps, run) = self.word(), self.steps(depth + 1)
        return vy.when(flag, steps), lambda rounds: host[0] and run(rounds)

    def repeat(self, depth):
        dice, (steps, run) = self.dice, self.steps(depth + 1)
        fixed = dice.randint(1, 5)
        times, count = dice.choice([(fixed, [fixed]), (vy.param("n"), None), self.word()])
        flag, is_set = self.word() if dice.random() < 0.4 else (None, None)
        rounds, ran = self.element(5 * LANES + 3, 5 * LANES + 4)
        last, run_last = self.pick(depth, (flag, is_set)) if flag is not None else ([], len)
        is_counted = dice.random() < 0.5

        def model(outer):
            done = 0
            for index in range(self.count if count is None else count[0]):
                if flag is not None:
                    is_set[0] = 0
                run((index, *outer))
                run_last(outer)
                done += 1
                if flag is not None and not is_set[0]:
                    break
            ran[0] = done if is_counted else ran[0]

        loop = vy.repeat(
            [steps, last], times, flag, rounds if is_counted else None, may_run_out=True
        )
        return loop, model


def check_random_steps(backend, seed):
    drawn = Drawn(seed, backend)
    steps, model = drawn.steps(0)
    spare = backend.zeros(1, vy.u32)
    steps = [steps, vy.fill(spare, vy.param("n"))]
    prepared = backend.prepare(steps, read=[drawn.memory])
    job = vy.Job.capture(backend, steps, [drawn.memory], params={"n": 3})
    for drawn.count in (3, 1, 4):
        model(())
        assert prepared(n=drawn.count)[0].tolist() == drawn.host.tolist(), seed
        if drawn.count == 3:
            assert job.run(backend)[0].tolist() == drawn.host.tolist(), seed


@pytest.mark.parametrize(
    "options", ["", ":optimize=true", ":lower=gpu,check=true", ":lower=cpu,optimize=true"]
)
def test_random_steps_do_what_plain_python_does(options):
    with vy.open_backend(f"reference{options}") as backend:
        for seed in range(SEEDS):
            check_random_steps(backend, seed)


def test_random_steps_do_the_same_in_one_launch_of_a_team(monkeypatch):
    def as_one(plan, device, runs):
        return replace(plan, steps=(as_team(lower(plan, device, runs).steps, 4, 2),))

    monkeypatch.setattr(planned, "lower", as_one)
    with vy.open_backend("reference:lower=gpu,optimize=true,check=true") as backend:
        for seed in range(1000, 1000 + SEEDS // 2):
            check_random_steps(backend, seed)


@pytest.fixture
def gpu_like():
    with vy.open_backend("reference:lower=gpu,optimize=true") as opened:
        yield opened


def schedule(backend, steps):
    """Each loop's count, and each launch's code, memory and lanes."""

    def shape(step):
        if isinstance(step, Loop):
            return step.times, [*map(shape, step.body)]
        return step.program, step.views, step.lanes

    return [*map(shape, backend.prepare(steps)._call.planned._lowered.steps)]


@pytest.mark.parametrize("kind", ["gpu", "cpu"])
@pytest.mark.parametrize("step", [blur.step, lambda x, y: axpy.step(x, y, 2.0)])
def test_a_repeat_with_a_swap_has_the_schedule_of_two_arrays_that_take_turns(kind, step):
    with vy.open_backend("reference", lower=kind, optimize=True, tile=False) as backend:
        a, b = backend.zeros(4096, vy.f32), backend.zeros(4096, vy.f32)
        by_hand = schedule(backend, [vy.repeat([step(a, b), step(b, a)], 500)])
        assert schedule(backend, [vy.repeat([step(a, b), vy.swap(a, b)], 1000)]) == by_hand


@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize(("times", "moves"), [(8, 0), (9, 1)])
def test_a_repeat_moves_swapped_data_at_most_once(gpu_like, times, moves, on_device):
    a, b = gpu_like.zeros(64, vy.f32), gpu_like.zeros(64, vy.f32)
    count = gpu_like.array([times], vy.u32) if on_device else times
    rows = gpu_like.profile([[vy.repeat([blur.step(a, b), vy.swap(a, b)], count)]]).rows
    assert sum(row.launches for row in rows if "swap" in row.label) == moves
    assert sum(row.launches for row in rows if "blur" in row.label) == times


def test_explain_says_why_a_swap_moves_its_data_in_every_round(gpu_like):
    x, flag = gpu_like.zeros(8, vy.u32), gpu_like.zeros(1, vy.u32)
    swap = vy.swap(x[:4], x[4:])
    text = gpu_like.explain([vy.repeat([grow.step(x, 1), swap], 9)])
    assert "step 0.1 (swap) moves its data: step 0.0 (grow) uses memory that lies only" in text
    assert "whether its `when` runs" in gpu_like.explain([vy.repeat([vy.when(flag, [swap])], 9)])


def test_steps_with_scalars_on_the_device_fuse_and_run_in_registers(gpu_like):
    x, y, z = (gpu_like.array(np.full(64, value, np.float32)) for value in (1, 2, 3))
    a = gpu_like.array([0.5], vy.f32)
    steps = [vy.repeat([axpy.step(x, y, a), axpy.step(x, z, a)], 10)]
    assert "10 rounds in registers of [step 0.0 (axpy) + step 0.1 (axpy)]" in gpu_like.explain(
        steps
    )
    assert [found[0] for found in gpu_like.run(steps, [y, z])] == [7, 8]


@pytest.mark.parametrize("times", [0, 6, 7, 8, 23])
def test_a_count_that_is_a_parameter_is_cut_into_launches_in_registers(monkeypatch, times):
    monkeypatch.setattr("vyre_core.schedule.sequence.rounds_in_a_launch", lambda *_: 7)
    with vy.open_backend("reference:lower=gpu,optimize=true") as backend:
        x, expected = backend.zeros(5, vy.u32), 0
        steps = [vy.repeat([grow.step(x, 1)], vy.param("n"))]
        assert "7 rounds in registers" in backend.explain(steps)
        for index in range(times):
            expected = (5 * expected + 1 + index) % 2**32
        assert backend.prepare(steps, [x])(n=times)[0].tolist() == 5 * [expected]


def test_a_called_kernel_tells_numbers_and_arrays_apart(backend):
    x, y, a = backend.array([1], vy.f32), backend.zeros(1, vy.f32), backend.array([1, 10], vy.f32)
    for given in 2 * (a[:1], 100.0, a[1:], backend.array([1000], vy.f32), 0.0):
        axpy(x, y, given)
    assert y.numpy().tolist() == [2222]


@pytest.mark.parametrize("options", ["", ":optimize=true", ":lower=gpu,optimize=true"])
@pytest.mark.parametrize("times", [4, 9])
def test_a_failure_names_the_round_as_it_was_written(options, times):
    @vy.kernel
    def peek(x: vy.Read[vy.u32], y: vy.Write[vy.u32]):
        y[vy.index()] = x[vy.index() + vy.round_index() // 3]

    with vy.open_backend(f"reference{options}") as backend:
        a, b = backend.zeros(4, vy.u32), backend.zeros(4, vy.u32)
        with pytest.raises(vy.OutOfBounds, match=r"step 0\.0 \(peek\), lane 3, round 3"):
            backend.run([vy.repeat([peek.step(a, b), vy.swap(a, b)], times)], [a])


@pytest.mark.parametrize("times", [3, 4])
def test_a_repeat_that_swaps_and_runs_out_has_not_settled(gpu_like, times):
    a, b, flag = (gpu_like.zeros(1, vy.u32) for _ in range(3))
    loop = vy.repeat([vy.fill(flag, 1), vy.swap(a, b)], vy.param("n"), flag)
    with pytest.raises(vy.NotSettled):
        gpu_like.prepare([loop], [a])(n=times)


def test_host_arrays_can_be_swapped(backend):
    a, b = np.zeros(3, np.float32), np.ones(3, np.float32)
    backend.run([vy.repeat([vy.swap(a, b)], 3)])
    assert (a.tolist(), b.tolist()) == ([1, 1, 1], [0, 0, 0])


def test_steps_are_numbered_as_if_their_lists_were_one(gpu_like):
    x = gpu_like.zeros(4, vy.u32)
    fill = vy.fill(x, 1)
    with pytest.raises(vy.InvalidResource, match=r"step 2\.1 \(swap\)"):
        gpu_like.run([[fill, (fill, [])], vy.repeat([[fill], [[vy.swap(x, x)]]], 2)])


def test_a_job_file_keeps_every_kind_of_step(backend, tmp_path):
    a, b = backend.array([1, 2], vy.u32), backend.array([30, 40], vy.u32)
    count = backend.array([2], vy.u32)
    inner = vy.repeat([sweep.step(a, b, count), vy.swap(a, b)], count)
    steps = [vy.when(count, [vy.repeat([inner], 2)]), vy.fill(b[1:], a[:1])]
    vy.Job.capture(backend, steps, [a, b]).save(tmp_path / "loops.vyre")
    replayed = vy.Job.load(tmp_path / "loops.vyre").run(backend)
    np.testing.assert_array_equal(replayed, backend.run(steps, [a, b]))


def test_outer_rounds_are_printed_and_stored():
    assert "round_index(2)" in str(sweep.program)
    text = sweep.program.to_json()
    assert vy.Program.from_json(text) == sweep.program
    with pytest.raises(vy.InvalidProgram, match="no repeat 16 levels out"):
        vy.Program.from_json(text.replace('"levels":2', '"levels":16'))
    with pytest.raises(vy.InvalidInput, match='has "levels"'):
        vy.Program.from_json(text.replace(',"levels":2', ""))


@pytest.mark.parametrize("levels", [-1, 16, 1.5])
def test_round_index_takes_only_levels_that_can_exist(levels):
    with pytest.raises(vy.InvalidProgram, match="a constant from 0 to 15"):

        @vy.kernel
        def look(x: vy.Write[vy.i32]):
            x[0] = vy.round_index(levels)


def containing_itself():
    steps = []
    steps.append(steps)
    return steps


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda x, u: vy.swap(x[:3], x[1:]), "two arrays that overlap"),
        (lambda x, u: vy.swap(x, u), r"swap f32\[4\] with u32\[4\]"),
        (lambda x, u: vy.swap(x[:1], x[1:]), r"swap f32\[1\] with f32\[3\]"),
        (lambda x, u: vy.swap(x.reshape(2, 2), np.zeros(4, "f4")), r"f32\[2, 2\] with f32\[4\]"),
        (lambda x, u: vy.when(True, []), "use Python's if"),
        (lambda x, u: vy.when(x[:1], []), "flag holds f32"),
        (lambda x, u: vy.when(u, []), "The flag"),
        (lambda x, u: vy.repeat([], x[:1]), "'times' is one u32"),
        (lambda x, u: vy.repeat([], vy.param("n")), "'n' has no value"),
        (lambda x, u: axpy.step(x, x, x), "'a' is one f32"),
        (lambda x, u: axpy.step(x, x, u[:1]), "'a' is one f32"),
        (lambda x, u: vy.fill(x, u[:1]), "is one f32"),
        (lambda x, u: [[3]], "int stands where a step should"),
        (lambda x, u: containing_itself(), "contains itself"),
    ],
)
def test_a_bad_step_is_refused(backend, make, message):
    with pytest.raises(vy.BackendError, match=message):
        backend.run([make(backend.zeros(4, vy.f32), backend.zeros(4, vy.u32))])


@pytest.mark.parametrize(("count", "message"), [(-1, "does not fit"), (0, "give at least 1")])
def test_a_bad_count_is_refused_when_it_is_given(backend, count, message):
    steps = [vy.repeat([], vy.param("n"), backend.zeros(1, vy.u32))]
    with pytest.raises(vy.InvalidLaunch, match=message):
        backend.prepare(steps)(n=count)
    with pytest.raises(vy.InvalidLaunch, match=message):
        vy.Job.capture(backend, steps, params={"n": count})
