"""What `vyre conform` does, from its options to its exit status."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from vyre_conformance import defaults
from vyre_conformance.cases import all_cases
from vyre_conformance.runner.files import check_folder, check_reports, write_whole
from vyre_conformance.runner.outcome import Outcome, Status
from vyre_conformance.runner.page import to_html
from vyre_conformance.runner.pool import Pool
from vyre_conformance.runner.report import Report, facts
from vyre_conformance.runner.selection import gate, select
from vyre_conformance.runner.settings import Settings
from vyre_conformance.runner.terminal import Terminal
from vyre_conformance.runner.xfail import PASSES, read_xfail, unknown_entries


def run_and_report(
    *,
    backend: str,
    level: str,
    seed: int,
    json_file: str | None,
    html_file: str | None,
    xfail: Path | None,
    keywords: Sequence[str],
    shard: str | None,
    jobs: int,
    timeout: float,
    fail_fast: bool,
    save_jobs: Path | None,
) -> int:
    """Check all input, run the cases, write the reports, and return the exit status."""
    start = time.perf_counter()
    job_folder = save_jobs or Path(defaults.JOB_FOLDER)
    settings = Settings(backend, level, seed, timeout, job_folder, read_xfail(xfail))
    cases = all_cases(level, seed)
    selected = select(cases, keywords, shard)
    check_reports(
        [path for path in (json_file, html_file) if path is not None], [xfail, job_folder]
    )
    if save_jobs:
        check_folder(save_jobs)

    terminal = Terminal()
    outcomes = {case_id: Outcome(case_id, Status.NOT_RUN) for case_id in selected}
    with Pool(settings, min(jobs, len(selected))) as pool:
        identity = pool.open()
        terminal.heading(facts(settings, identity))
        with terminal.progress(len(selected)) as advance:

            def record(outcome: Outcome) -> None:
                outcomes[outcome.id] = outcome
                advance(outcome)

            stopped = pool.run(gate(cases), selected, fail_fast, record)

    report = Report(
        settings,
        identity,
        [outcomes[case.id] for case in cases if case.id in outcomes],
        _stale_entries(settings, outcomes),
        stopped,
        whole=len(selected) == len(cases),
        seconds=time.perf_counter() - start,
    )
    # These run last to first, and one that fails does not cost the others.
    with ExitStack() as outputs:
        outputs.callback(terminal.summary, report)
        if html_file:
            outputs.callback(write_whole, html_file, to_html(report))
        if json_file:
            outputs.callback(write_whole, json_file, report.to_json())
    return 0 if report.as_expected else 1


def _stale_entries(settings: Settings, outcomes: dict[str, Outcome]) -> dict[str, str]:
    passing = {
        case_id: PASSES
        for case_id, outcome in outcomes.items()
        if case_id in settings.expected and outcome.status is Status.PASSED
    }
    return passing | unknown_entries(settings.expected, settings.seed)
