"""Ctrl-C for a thread that is not the main one."""

from __future__ import annotations

import ctypes
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")

# Work gets this long to clean up. After that it can be interrupted again, as by a second Ctrl-C.
_CLEANING_SECONDS = 1.0


class Interruptible:
    """One piece of work that another thread may end with `KeyboardInterrupt`.

    That is the one way to stop a long repeat that every backend knows, and recovers from.
    """

    def __init__(self) -> None:
        self.is_interrupted = False
        self._lock = threading.RLock()
        self._thread: int | None = None
        self._in_peace_until = 0.0

    def run(self, work: Callable[[], T]) -> T:
        """Do the work. An interrupt is raised inside this call, or not at all."""
        try:
            with self._lock:
                if self.is_interrupted:
                    raise KeyboardInterrupt
                self._thread = threading.get_ident()
            return work()
        finally:
            try:
                self._leave()
            finally:
                self._leave()  # The interrupt may have cut the first one short.

    def interrupt(self) -> None:
        """End the work, or keep it from starting."""
        with self._lock:
            self.is_interrupted = True
            if self._thread is not None and time.monotonic() > self._in_peace_until:
                self._in_peace_until = time.monotonic() + _CLEANING_SECONDS
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(self._thread), ctypes.py_object(KeyboardInterrupt)
                )

    def _leave(self) -> None:
        # On Python 3.14, an interrupt as a `with` begins leaves this thread holding the lock.
        with suppress(RuntimeError):
            self._lock.release()
        with self._lock:
            self._thread = None
        # Python delivers an exception that is still on its way at the next call, which is this.
        threading.get_ident()
