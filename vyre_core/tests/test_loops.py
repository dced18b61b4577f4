"""`swap`, `when`, counts and scalars on the device, outer rounds, and lists of steps."""

import os
import random

import numpy as np
import pytest

import vyre_core as vy
from vyre_core.lower.team import as_team
from vyre_core.plugin import DeviceInfo, Loop, dispatches, is_swap

SEEDS = int(os.environ.get("VYRE_SEQUENCES", "25"))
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

        loop = vy.repeat([steps, last], times, flag, rounds if is_counted else None, may_run_out=True)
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
