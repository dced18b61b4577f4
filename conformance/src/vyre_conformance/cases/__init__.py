"""The cases, one module for each area of the specification."""

from __future__ import annotations

from importlib import import_module

from vyre_conformance.case import Case
from vyre_conformance.cases.random_programs import random_cases
from vyre_conformance.defaults import LEVELS
from vyre_core import InvalidInput

# In the order of running: each area leans on those before it.
_AREAS = (
    "transfers",
    "matrix",
    "operators",
    "numerics",
    "control",
    "bounds",
    "geometry",
    "workgroups",
    "atomics",
    "subgroups",
    "bindings",
    "lanewise",
    "borrowed",
    "fill_copy",
    "limits",
    "repeats",
    "sums",
    "scalars",
    "device_scalars",
    "conditions",
    "swaps",
    "ranges",
    "views",
    "tiling",
    "outside",
    "guards",
    "earliest",
    "delivery",
    "endings",
    "messages",
    "settling",
    "lifetime",
    "safety",
    "random_numbers",
    "vectors",
    "more_types",
    "names",
    "threads",
)


def all_cases(level: str = "full", seed: int = 0) -> list[Case]:
    """The cases of a level, in the same order in every process. `seed` picks the random ones."""
    if level not in LEVELS:
        raise InvalidInput(f"There is no level {level!r}.", f"choose {' or '.join(LEVELS)}.")
    written = [case for area in _AREAS for case in import_module(f"{__name__}.{area}").AREA.cases]
    cases = [case for case in written if LEVELS.index(case.level) <= LEVELS.index(level)]
    return cases + random_cases(level, seed)
