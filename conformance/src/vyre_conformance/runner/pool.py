"""Spreads the cases of a run over several workers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from queue import SimpleQueue
from typing import Self

from vyre_conformance.runner.identity import Identity
from vyre_conformance.runner.outcome import Outcome, Status
from vyre_conformance.runner.selection import GATE_FAILED
from vyre_conformance.runner.settings import Settings
from vyre_conformance.runner.worker import Worker
from vyre_core import BackendUnavailable


class Pool:
    """Workers, and a thread to wait for each. Leaving the `with` block ends them all."""

    def __init__(self, settings: Settings, size: int) -> None:
        self._workers = [Worker(settings) for _ in range(size)]
        self._threads = ThreadPoolExecutor(size)
        self._idle: SimpleQueue[Worker] = SimpleQueue()
        for worker in self._workers:
            self._idle.put(worker)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with ExitStack() as closing:
            for worker in self._workers:
                worker.cancel()
                closing.callback(worker.close)
            self._threads.shutdown(cancel_futures=True)

    def open(self) -> Identity:
        """Open the backend in every worker, or raise `BackendUnavailable`."""
        identity, *_ = self._threads.map(Worker.open, self._workers)
        return identity

    def run(
        self,
        gate: Sequence[str],
        selected: Sequence[str],
        fail_fast: bool,
        record: Callable[[Outcome], None],
    ) -> str | None:
        """Run `gate` and then `selected`. Returns why the run stopped early, if it did.

        A case of the gate that was not selected is recorded only if it fails.
        """
        try:
            for outcome in self._outcomes(gate):
                if outcome.id in selected or outcome.status is Status.FAILED:
                    record(outcome)
                if outcome.status is Status.FAILED:
                    return GATE_FAILED
            for outcome in self._outcomes([case for case in selected if case not in gate]):
                record(outcome)
                if fail_fast and outcome.status is Status.FAILED:
                    return "--fail-fast was given."
        except BackendUnavailable as error:
            return f"A fresh worker did not start. {error}"
        return None

    def _outcomes(self, ids: Sequence[str]) -> Iterator[Outcome]:
        futures = [self._threads.submit(self._run_one, case_id) for case_id in ids]
        return (future.result() for future in as_completed(futures))

    def _run_one(self, case_id: str) -> Outcome:
        worker = self._idle.get()
        try:
            return worker.run(case_id)
        finally:
            self._idle.put(worker)
