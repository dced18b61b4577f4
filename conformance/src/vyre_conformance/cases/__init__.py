"""The cases, one module for each area of the specification."""

from __future__ import annotations

from importlib import import_module

from vyre_conformance.case import Case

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
    "scalars",
    "ranges",
    "lifetime",
    "names",
    "threads",
)


def all_cases() -> list[Case]:
    """Every case, in the same order in every process."""
    return [case for area in _AREAS for case in import_module(f"{__name__}.{area}").AREA.cases]
