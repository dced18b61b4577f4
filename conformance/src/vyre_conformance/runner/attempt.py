"""Runs one case on an open backend, in this process."""

from __future__ import annotations

import time
import traceback

from vyre_conformance.case import Case
from vyre_conformance.compare import Mismatch, tally
from vyre_conformance.runner.outcome import Outcome, Status, failure_status
from vyre_conformance.runner.settings import Settings
from vyre_core import Backend, BackendError, DeviceLost, Job


def attempt(case: Case, backend: Backend, settings: Settings) -> tuple[Outcome, bool]:
    """The outcome, and whether the backend is fit for another case."""
    if lacking := case.lacking(backend):
        reason = f"{backend.name} declares that it lacks {', '.join(sorted(lacking))}"
        return Outcome(case.id, Status.SKIPPED, reason), True
    lanes_before, start = tally.lanes, time.perf_counter()
    status, message, saved, fit = Status.PASSED, "", None, True
    try:
        case.check(backend)
        # Work that is still queued may yet fail, and must not be blamed on the next case.
        backend.synchronize()
    except BaseException as error:  # Not even sys.exit(0) or pytest.skip() may pass for success.
        status, message = failure_status(case.id, settings), _described(error)
        if status is Status.FAILED and isinstance(error, Mismatch) and error.job:
            try:
                saved = _save(error.job, case, settings)
            except (OSError, BackendError) as refusal:
                message += f"\nThe job could not be saved: {refusal}"
        fit = _survived(backend, error)
    lanes, seconds = tally.lanes - lanes_before, time.perf_counter() - start
    return Outcome(case.id, status, message, lanes, seconds, saved), fit


def _described(error: BaseException) -> str:
    if isinstance(error, Mismatch):
        # The explanation is the report. The suite's own frames would only bury it.
        return str(error)
    # Core wraps what a driver raises. The frames that its author needs are in the cause.
    unforeseen = error.__cause__ if isinstance(error, BackendError) else error
    frames = traceback.format_exception(unforeseen) if unforeseen else []
    return "".join([f"{type(error).__name__}: {error}\n", *frames]).rstrip()


def _save(job: Job, case: Case, settings: Settings) -> str:
    path = settings.job_file(case.id)
    path.parent.mkdir(parents=True, exist_ok=True)
    job.save(path)
    return str(path)


def _survived(backend: Backend, error: BaseException) -> bool:
    if isinstance(error, DeviceLost) or not isinstance(error, Exception):
        return False
    # A case may have caught the loss of the device, and raised something else.
    try:
        backend.download_resident(backend.allocate_resident(4))
    except BaseException:
        return False
    return True
