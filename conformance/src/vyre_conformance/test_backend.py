"""The suite as pytest sees it: one test for each case."""

from __future__ import annotations

import pytest

from vyre_conformance.case import Case
from vyre_conformance.cases import all_cases
from vyre_conformance.compare import Mismatch
from vyre_core import Backend


@pytest.mark.parametrize("case", all_cases(), ids=lambda case: case.id)
def test_case(case: Case, vyre_backend: Backend) -> None:
    """The backend behaves as the case's name says."""
    if lacking := case.lacking(vyre_backend):
        pytest.skip(f"{vyre_backend.name} declares that it lacks {', '.join(sorted(lacking))}")
    try:
        case.check(vyre_backend)
    except Mismatch as mismatch:
        # The explanation is the report. The suite's own frames would only bury it.
        raise pytest.fail.Exception(str(mismatch), pytrace=False) from None
