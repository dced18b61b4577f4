"""Finds the call behind a failed case, and makes a job of it."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, cast

from vyre_conformance.case import Case
from vyre_conformance.oracle import reference_for
from vyre_conformance.values import Values
from vyre_core import Backend, BackendError, Job, Step, repeat

_JOBS_KEPT = 256


def job_for_failure(case: Case, backend: Backend) -> Job | None:
    """A call of a failed case that differs from the reference's.

    The case is run again to find that call, and the job expects the reference's results. There
    is none for a fault that no single call shows on this backend, given fresh memory.
    """
    recorder = _Recorder(backend)
    # It is meant to fail again, and no other way of failing may hide the first report.
    with suppress(Exception):
        case.check(cast(Backend, recorder))
    # A case stops soon after the faulty call. Earlier ones may differ only in an atomic's order.
    for job in reversed(recorder.jobs):
        with suppress(BackendError):
            expected = job.run(reference_for(backend))
            pairs = zip(job.run(backend), expected, strict=True)
            if any(got.tobytes() != wanted.tobytes() for got, wanted in pairs):
                return job.expecting(expected)
    return None


class _Recorder:
    """Stands in for a backend, and captures each call before it is made."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.jobs: deque[Job] = deque(maxlen=_JOBS_KEPT)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    def _capture(self, steps: list[Step], read: list[Any], params: Any = None) -> None:
        # A fault may show only in memory that is read later, or only in the call's own ranges.
        for read_all in (True, False):
            with suppress(BackendError):
                job = Job.capture(self._backend, steps, read, params=params, read_all=read_all)
                self.jobs.append(job)

    def run(self, steps: Iterable[Step], read: Iterable[Any] = ()) -> list[Values]:
        steps, read = list(steps), list(read)
        self._capture(steps, read)
        return self._backend.run(steps, read)

    def prepare(
        self, steps: Iterable[Step], read: Iterable[Any] = ()
    ) -> Callable[..., list[Values]]:
        listed, reads = list(steps), list(read)
        prepared = self._backend.prepare(listed, reads)

        def call(**params: Any) -> list[Values]:
            self._capture(listed, reads, params)
            return prepared(**params)

        return call

    def dispatch_resident_sequence_read_ranges_into(
        self, steps: Iterable[Step], ranges: Iterable[Any], outputs: Iterable[Any]
    ) -> None:
        steps, ranges = list(steps), list(ranges)
        self._capture(steps, ranges)
        self._backend.dispatch_resident_sequence_read_ranges_into(steps, ranges, outputs)

    def dispatch_resident_repeated_sequence_read_ranges_into(
        self,
        prefix: Iterable[Step],
        repeated: Iterable[Step],
        repeat_count: int,
        ranges: Iterable[Any],
        outputs: Iterable[Any],
    ) -> None:
        steps = [*prefix, repeat(repeated, repeat_count)]
        self.dispatch_resident_sequence_read_ranges_into(steps, ranges, outputs)
