"""Runs one case on an open backend, in this process."""

from __future__ import annotations

import time
import traceback
from dataclasses import replace

from vyre_conformance.case import Case
from vyre_conformance.compare import Mismatch, tally
from vyre_conformance.reproduce import job_for_failure
from vyre_conformance.runner.outcome import Outcome, Reply, Status, failure_status
from vyre_conformance.runner.settings import Settings
from vyre_core import Backend, BackendError, DeviceLost, Job

_FRAMES_SHOWN = 6


def attempt(case: Case, backend: Backend, settings: Settings) -> Reply:
    """Run a case, unless the backend declares that it lacks what the case needs."""
    if lacking := case.lacking(backend):
        reason = f"{backend.name} declares that it lacks {', '.join(sorted(lacking))}"
        return Reply(Outcome(case.id, Status.SKIPPED, reason))
    lanes_before, start = tally.lanes, time.perf_counter()
    error = _error_of(case, backend)
    lanes, seconds = tally.lanes - lanes_before, time.perf_counter() - start
    if error is None:
        return Reply(Outcome(case.id, Status.PASSED, "", lanes, seconds))
    outcome = Outcome(case.id, failure_status(case.id, settings), _described(error), lanes, seconds)
    fit = isinstance(error, Exception) and not isinstance(error, DeviceLost) and _works(backend)
    if outcome.status is Status.XFAILED or not isinstance(error, Mismatch):
        return Reply(outcome, fit)
    if error.job:
        return Reply(_with_job(outcome, error.job, settings), fit)
    return Reply(outcome, fit, may_have_job=fit)


def add_job(case: Case, outcome: Outcome, backend: Backend, settings: Settings) -> Reply:
    """Run a failed case again to find the call that shows its fault, and save that."""
    if job := job_for_failure(case, backend):
        note = f"{case.id} failed on {backend.name}.\n{outcome.message}"
        outcome = _with_job(outcome, job.with_note(note), settings)
    return Reply(outcome, _works(backend))


def _error_of(case: Case, backend: Backend) -> BaseException | None:
    try:
        case.check(backend)
        # Work that is still queued may yet fail, and must not be blamed on the next case.
        backend.synchronize()
    except BaseException as error:  # Not even sys.exit(0) or pytest.skip() may pass for success.
        # Its frames hold the case's arrays, which the next case would count as live.
        traceback.clear_frames(error.__traceback__)
        return error
    return None


def _described(error: BaseException) -> str:
    if isinstance(error, Mismatch):
        # The explanation is the report. The suite's own frames would only bury it.
        return str(error)
    # Core wraps what a driver raises. The frames that its author needs are in the cause.
    unforeseen = error.__cause__ if isinstance(error, BackendError) else error
    frames = traceback.format_exception(unforeseen, limit=-_FRAMES_SHOWN) if unforeseen else []
    return "".join([f"{type(error).__name__}: {error}\n", *frames]).rstrip()


def _with_job(outcome: Outcome, job: Job, settings: Settings) -> Outcome:
    path = settings.job_file(outcome.id)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        job.save(path)
    except (OSError, BackendError) as refusal:
        return outcome.adding(f"The job could not be saved: {refusal}")
    return replace(outcome, job=str(path))


def _works(backend: Backend) -> bool:
    """A case may have caught the loss of the device, and raised something else."""
    try:
        backend.download_resident(backend.allocate_resident(4))
    except BaseException:
        return False
    return True
