"""Random programs and sequences, compared with the reference."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from vyre_conformance.case import Case
from vyre_conformance.fuzz import Trial, check, random_program, random_sequence
from vyre_core import Backend
from vyre_core.plugin import DeviceInfo

Generator = Callable[[int, DeviceInfo], Trial]

_TRIALS_A_CASE = 10
# Two runs with different seeds share no trial.
_TRIALS_A_SEED = 100_000
_COUNTS: dict[str, tuple[Generator, dict[str, int]]] = {
    "programs": (random_program, {"quick": 60, "full": 2000}),
    "sequences": (random_sequence, {"quick": 50, "full": 500}),
}


def random_cases(level: str, seed: int) -> list[Case]:
    """The random cases of a level. Their names do not depend on the seed, and none is skipped."""
    return [
        Case(
            "random",
            f"{name}[{first}-{first + _TRIALS_A_CASE - 1}]",
            partial(_check_trials, generate, seed * _TRIALS_A_SEED + first),
            frozenset(),
            "quick" if first < counts["quick"] else "full",
        )
        for name, (generate, counts) in _COUNTS.items()
        for first in range(0, counts[level], _TRIALS_A_CASE)
    ]


def _check_trials(generate: Generator, first: int, backend: Backend) -> None:
    for seed in range(first, first + _TRIALS_A_CASE):
        check(generate(seed, backend.device), backend)
