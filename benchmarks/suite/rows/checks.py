"""The cost of the checks that are not proved away: each kernel beside itself without them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

import vyre_core as vy
from suite.bench import Bench, contest
from suite.gathers import Problem
from suite.results import Result

COUNT = 1 << 26


def run(bench: Bench, result: Result, make: Callable[[int], Problem]) -> None:
    """Both must give the host's answer exactly."""
    backend, problem = bench.backend, make(COUNT)
    out = backend.empty(len(problem.expected), vy.f32)

    def reset() -> None:
        backend.run([vy.fill(out, -1)])
        backend.synchronize()

    def is_right(*_: object) -> bool:
        return np.array_equal(out.numpy(), problem.expected)

    steps = problem.steps(out).items()
    entries = {name: partial(backend.prepare, [step], [out[:1]]) for name, step in steps}
    contest(result, entries, reset, is_right, rounds=20, calls=5)
