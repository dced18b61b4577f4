"""The quick level fails every backend that has one fault, and says what differed."""

import re

import pytest

from vyre_conformance.cases import all_cases
from vyre_conformance.compare import Mismatch
from vyre_core import Backend

from .mutants import MUTANTS
from .mutants.errors import Raiser
from .mutants.wrappers import Mutant


@pytest.fixture(scope="module")
def quick():
    # A catch must not depend on the seed.
    return [case for case in all_cases("quick") if not case.area.startswith("random")]


def first_mismatch(mutant, cases):
    """Only a wrong result counts: a mutant's own crash would pass for a `BackendError`."""
    with Backend(mutant.open()) as backend:
        for case in sorted(cases, key=lambda case: not re.match(mutant.first, case.id)):
            try:
                case.check(backend)
            except Mismatch as mismatch:
                return mismatch
    return None


@pytest.mark.parametrize("name", MUTANTS)
def test_the_quick_level_catches(name, quick):
    assert first_mismatch(MUTANTS[name], quick), "it passed every case"


def test_the_driver_that_raises_for_itself_passes_the_cases_on_errors_unmutated(quick):
    areas = {
        "views",
        "outside",
        "guards",
        "earliest",
        "delivery",
        "endings",
        "messages",
        "settling",
    }
    cases = [case for case in quick if case.area in areas]
    assert {case.area for case in cases} == areas
    assert first_mismatch(Mutant(Raiser, ""), cases) is None


def test_a_failure_shows_the_operator_the_lane_its_inputs_and_both_values(quick):
    report = str(first_mismatch(MUTANTS["min_by_select"], quick))
    lines = [line.strip() for line in report.splitlines()]
    assert lines[0] == "These differ from the reference: min(f32, f32) -> f32"
    assert lines[1].endswith("first lane 64")
    assert lines[2:6] == [
        "input a = 0x80000000 (-0.0)",
        "input b = 0x00000000 (0.0)",
        "got      0x00000000 (0.0)",
        "expected 0x80000000 (-0.0)",
    ]
