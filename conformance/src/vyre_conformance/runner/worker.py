"""Keeps a backend in a process of its own, so that a crash or a hang costs only one case."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import CancelledError
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import IO, Any, cast

from vyre_conformance.runner.identity import Identity
from vyre_conformance.runner.outcome import Outcome, Reply, Status, failure_status
from vyre_conformance.runner.pipes import kill_group, receive_into, send
from vyre_conformance.runner.settings import Settings
from vyre_conformance.runner.text import printable
from vyre_core import BackendUnavailable

_POLL_SECONDS = 0.05
# A short timeout is meant for cases, not for importing a backend's libraries.
_LEAST_OPENING_SECONDS = 60
_CLOSING_SECONDS = 5
_STACK_DUMP_SECONDS = 0.5
_OUTPUT_BYTES_SHOWN = 8000


class Worker:
    """Runs cases one at a time, in a fresh process whenever the last one is lost."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._process: _Process | None = None
        self._cancelled = threading.Event()

    def open(self) -> Identity:
        """Start the process unless it is running, or raise `BackendUnavailable`."""
        if self._process is None:
            self._process = _Process(self._cancelled)
            try:
                self._identity = self._greet(self._process)
            except BaseException:
                self._kill()
                raise
        return self._identity

    def run(self, case_id: str) -> Outcome:
        """Run a case. A failure's message ends with whatever the backend printed."""
        self.open()
        process = cast(_Process, self._process)
        try:
            reply = self._attempt(process, case_id)
            is_failure = reply.outcome.status in (Status.FAILED, Status.XFAILED)
            # This is kept out of the job's note: it may name the user's folders.
            output = process.output() if is_failure else ""
            if reply.may_have_job:
                reply = self._add_job(process, reply.outcome)
        except BaseException:
            self._kill()
            raise
        if not reply.fit:
            self._kill()
        return reply.outcome.adding(output)

    def cancel(self) -> None:
        """From another thread, make `open` and `run` give up with `CancelledError`."""
        self._cancelled.set()

    def close(self) -> None:
        """Give the backend a moment to close, and leave no process behind."""
        try:
            if self._process:
                self._process.finish()
        finally:
            self._kill()

    def _greet(self, process: _Process) -> Identity:
        try:
            reply = process.ask(self._settings, max(self._settings.timeout, _LEAST_OPENING_SECONDS))
        except _Lost as lost:
            reply = (
                f"{lost}\n{process.output()}".strip(),
                "check the backend and its installation.",
            )
        if isinstance(reply, Identity):
            return reply
        reason, fix = reply
        message = f"The backend {self._settings.backend!r} cannot be opened. {reason}"
        raise BackendUnavailable(printable(message), printable(fix))

    def _attempt(self, process: _Process, case_id: str) -> Reply:
        start = time.perf_counter()
        try:
            return cast(Reply, process.ask(case_id, self._settings.timeout))
        except _Lost as lost:
            status, seconds = failure_status(case_id, self._settings), time.perf_counter() - start
            return Reply(Outcome(case_id, status, str(lost), seconds=seconds), fit=False)

    def _add_job(self, process: _Process, outcome: Outcome) -> Reply:
        """This is a request of its own, so that a crash or a hang in it cannot cost the report."""
        try:
            return cast(Reply, process.ask(outcome, self._settings.timeout))
        except _Lost as lost:
            outcome = outcome.adding(f"The search for a job was given up. {lost}")
            return Reply(outcome.adding(process.output()), fit=False)

    def _kill(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()


class _Lost(Exception):
    """The process ended, or did not answer in time."""


class _Process:
    def __init__(self, cancelled: threading.Event) -> None:
        self._cancelled = cancelled
        self._log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (`kill` closes it)
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", f"{__package__}.serve"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            # It must find the same plugins as this process does.
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            # In its own group it ends together with its compilers, and Ctrl-C does not fail a case.
            start_new_session=True,
        )
        self._requests = cast(IO[bytes], self._child.stdin)
        self._replies: SimpleQueue[Any] = SimpleQueue()
        arguments = (self._replies, self._child.stdout)
        threading.Thread(target=receive_into, args=arguments, daemon=True).start()

    def ask(self, request: object, seconds: float) -> Any:
        self._log.seek(0)
        self._log.truncate()
        self._tell(request)
        deadline = time.monotonic() + seconds + _STACK_DUMP_SECONDS
        while not self._cancelled.is_set():
            # Looked at first, so that an answer sent just before the end is not missed.
            status = self._child.poll()
            with suppress(Empty):
                return self._replies.get(timeout=_POLL_SECONDS)
            if status is not None:
                raise _Lost(_ending(status))
            if time.monotonic() > deadline:
                raise _Lost(
                    f"The backend hung: no answer within the timeout of {seconds:g} s. "
                    "If it is only slow, give it longer with --timeout."
                )
        raise CancelledError

    def output(self) -> str:
        """The end of what was printed since the last request, under a heading."""
        size = self._log.seek(0, os.SEEK_END)
        self._log.seek(max(0, size - _OUTPUT_BYTES_SHOWN))
        text = self._log.read().decode(errors="backslashreplace").strip()
        return f"Output of the process:\n{text}" if text else ""

    def finish(self) -> None:
        self._tell(None)
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(_CLOSING_SECONDS)

    def kill(self) -> None:
        kill_group(self._child.pid)
        self._child.wait()
        self._log.close()
        with suppress(OSError):
            self._requests.close()

    def _tell(self, request: object) -> None:
        # If the process has ended, waiting for its answer says how.
        with suppress(OSError):
            send(self._requests, request)


def _ending(status: int) -> str:
    if status < 0:
        return f"The backend crashed with signal {-status} ({signal.strsignal(-status)})."
    return f"The backend ended its process with exit status {status}."
