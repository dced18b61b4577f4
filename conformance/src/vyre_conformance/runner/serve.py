"""The program of a worker process.

It reads `Settings` and answers with an `Identity`, or with why the backend cannot open. Then it
gives a `Reply` to each case id, and to each `Outcome` that wants a job, until it reads None.
"""

from __future__ import annotations

import faulthandler
import os
import pickle
import threading
from queue import SimpleQueue
from typing import Any, BinaryIO

from vyre_conformance.cases import all_cases
from vyre_conformance.runner.attempt import add_job, attempt
from vyre_conformance.runner.identity import identify
from vyre_conformance.runner.outcome import Outcome
from vyre_conformance.runner.pipes import kill_group, receive_into, send
from vyre_conformance.runner.settings import Settings
from vyre_core import BackendError, open_backend


def main() -> None:
    """Serve the runner on standard input and output."""
    requests, replies = _private_pipes()
    faulthandler.enable()
    settings: Settings = pickle.load(requests)
    inbox: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=_listen, args=(requests, inbox), daemon=True).start()
    cases = {case.id: case for case in all_cases(settings.level, settings.seed)}
    try:
        backend = open_backend(settings.backend)
    except BackendError as error:
        send(replies, (error.message, error.fix))
        return
    with backend:
        send(replies, identify(backend))
        while request := inbox.get():
            # The runner ends a hang. This only records where it was.
            faulthandler.dump_traceback_later(settings.timeout)
            if isinstance(request, Outcome):
                reply = add_job(cases[request.id], request, backend, settings)
            else:
                reply = attempt(cases[request], backend, settings)
            faulthandler.cancel_dump_traceback_later()
            send(replies, reply)


def _private_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Move the pipes to where a backend that prints, or its compiler, cannot disturb them."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return requests, replies


def _listen(requests: BinaryIO, inbox: SimpleQueue[Any]) -> None:
    receive_into(inbox, requests)
    # The runner is gone, however it ended.
    kill_group(os.getpid())


if __name__ == "__main__":
    main()
