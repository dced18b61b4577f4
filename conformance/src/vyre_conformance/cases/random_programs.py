"""Random programs and sequences, compared with the reference."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from vyre_conformance.case import Case
from vyre_conformance.fuzz import (
    Trial,
    check,
    random_grids,
    random_indices,
    random_program,
    random_sequence,
    with_checks,
)
from vyre_conformance.fuzz.grids import large_grid
from vyre_core import Backend
from vyre_core.plugin import DeviceInfo

Generator = Callable[[int, DeviceInfo], Trial]


def _checked(generate: Generator) -> Generator:
    return lambda seed, device: with_checks(generate(seed, device), device)


# Two runs with different seeds share no trial.
_TRIALS_A_SEED = 100_000
# A case is short enough for the timeout even where each program takes a second to compile.
_COUNTS: dict[str, tuple[Generator, int, dict[str, int]]] = {
    "programs": (random_program, 10, {"quick": 60, "full": 2000}),
    "sequences": (random_sequence, 2, {"quick": 50, "full": 500}),
    "grids": (random_grids, 2, {"quick": 24, "full": 400}),
    "large_grids": (large_grid, 1, {"quick": 0, "full": 40}),
    "checked_indices": (_checked(random_indices), 2, {"quick": 8, "full": 400}),
    "checked_programs": (_checked(random_program), 4, {"quick": 4, "full": 400}),
    "checked_sequences": (_checked(random_sequence), 2, {"quick": 4, "full": 200}),
    "checked_grids": (_checked(random_grids), 2, {"quick": 6, "full": 300}),
    "checked_large_grids": (_checked(large_grid), 1, {"quick": 0, "full": 10}),
}


def random_cases(level: str, seed: int) -> list[Case]:
    """The random cases of a level. Their names do not depend on the seed, and none is skipped."""
    return [
        Case(
            "random",
            f"{name}[{first}-{first + each - 1}]",
            partial(_check_trials, generate, seed * _TRIALS_A_SEED + first, each),
            frozenset(),
            "quick" if first < counts["quick"] else "full",
        )
        for name, (generate, each, counts) in _COUNTS.items()
        for first in range(0, counts[level], each)
    ]


def _check_trials(generate: Generator, first: int, count: int, backend: Backend) -> None:
    for seed in range(first, first + count):
        check(generate(seed, backend.device), backend)
