"""What both ends of a worker's pipes use."""

from __future__ import annotations

import os
import pickle
import signal
import sys
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, Any


def send(pipe: IO[bytes], message: object) -> None:
    """Write one message."""
    pickle.dump(message, pipe)
    pipe.flush()


def receive_into(inbox: SimpleQueue[Any], pipe: IO[bytes]) -> None:
    """Queue each message until the other end closes, and then close this one."""
    with pipe, suppress(EOFError, pickle.UnpicklingError):
        while True:
            inbox.put(pickle.load(pipe))


def kill_group(leader: int) -> None:
    """End a worker, and whatever it started."""
    with suppress(ProcessLookupError, PermissionError):
        if sys.platform == "win32":
            os.kill(leader, signal.SIGTERM)
        else:
            os.killpg(leader, signal.SIGKILL)
