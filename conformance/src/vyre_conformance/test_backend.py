"""The suite as pytest sees it: one test for each case, run in a worker as `vyre conform` does."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NoReturn

import pytest

from vyre_conformance.cases import all_cases
from vyre_conformance.runner.outcome import Outcome, Status
from vyre_conformance.runner.selection import GATE_FAILED, gate
from vyre_conformance.runner.settings import Settings
from vyre_conformance.runner.text import printable
from vyre_conformance.runner.worker import Worker
from vyre_conformance.runner.xfail import PASSES, read_xfail, unknown_entries
from vyre_core import BackendError


class _Suite:
    """The cases of one pytest process. Upload and download go first, whatever was selected."""

    def __init__(self, session: pytest.Session) -> None:
        self.settings = settings = _settings(session.config)
        self.unknown = unknown_entries(settings.expected, settings.seed)
        self._session = session
        self._gate = gate(all_cases(settings.level, settings.seed))
        self._passed: dict[str, Outcome] = {}
        self._worker = Worker(settings)

    def run(self, case_id: str) -> Outcome:
        try:
            for first in self._gate:
                self._require(first)
                if first == case_id:
                    return self._passed[first]
            return self._worker.run(case_id)
        except BackendError as error:
            self._stop("The backend cannot be opened.", str(error))

    def close(self) -> None:
        self._worker.close()

    def _require(self, case_id: str) -> None:
        if case_id not in self._passed:
            outcome = self._worker.run(case_id)
            if outcome.status is Status.FAILED:
                self._stop(GATE_FAILED, f"{case_id}\n{outcome.explanation(self.settings)}")
            self._passed[case_id] = outcome

    def _stop(self, reason: str, details: str) -> NoReturn:
        self._session.shouldfail = reason
        _fail(details)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """A test for each case, and a failing one for each xfail entry that names no case."""
    settings = _settings(metafunc.config)
    ids = [case.id for case in all_cases(settings.level, settings.seed)]
    metafunc.parametrize("case_id", [*ids, *unknown_entries(settings.expected, settings.seed)])


@pytest.fixture(scope="session")
def suite(request: pytest.FixtureRequest) -> Iterator[_Suite]:
    """One worker for all the cases of this process."""
    with closing(_Suite(request.session)) as opened:
        yield opened


def test_case(case_id: str, suite: _Suite) -> None:
    """The backend behaves as the case's name says."""
    if case_id in suite.unknown:
        _fail(f"Stale xfail entry {case_id!r}: {suite.unknown[case_id]}.")
    outcome, expected = suite.run(case_id), suite.settings.expected
    if outcome.status is Status.FAILED:
        _fail(outcome.explanation(suite.settings))
    if outcome.status is Status.SKIPPED:
        pytest.skip(printable(outcome.message))
    if outcome.status is Status.XFAILED:
        pytest.xfail(printable(expected[case_id]))
    if case_id in expected:
        _fail(f"Stale xfail entry {case_id!r}: {PASSES}.")


def _settings(config: pytest.Config) -> Settings:
    option = config.option
    try:
        return Settings(
            option.vyre_backend,
            option.vyre_level,
            option.vyre_seed,
            option.vyre_timeout,
            Path(option.vyre_save_jobs),
            read_xfail(option.vyre_xfail),
        )
    except BackendError as error:
        _fail(str(error))


def _fail(explanation: str) -> NoReturn:
    raise pytest.fail.Exception(printable(explanation), pytrace=False) from None
