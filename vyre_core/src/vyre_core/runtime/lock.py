"""The lock by which threads share a backend."""

from __future__ import annotations

from _thread import RLock
from typing import TYPE_CHECKING

from vyre_core.errors import BackendUnavailable


class _Lock(RLock):  # type: ignore[misc]
    """A lock that Ctrl-C cannot leave held, as it can a plain one on Python 3.14."""

    if TYPE_CHECKING:

        def _is_owned(self) -> bool: ...

    def __enter__(self) -> None:  # type: ignore[override]
        if self._is_owned():
            raise BackendUnavailable(
                "The backend was called from inside one of its own calls, as by a signal handler.",
                "have the handler set a flag, and make the call when the first has returned.",
            )
        try:
            self._take()
        except BaseException:
            if self._is_owned():
                self.release()
            raise

    _take = RLock.acquire


class FairLock(_Lock):  # type: ignore[misc]
    """A lock that a busy thread cannot keep from the others.

    A thread that releases a plain lock takes it again long before a waiting thread has woken. So
    a thread that has to wait holds a gate meanwhile, which all who come later must pass.
    """

    def __init__(self) -> None:
        self.is_waited_for = False
        self._gate = _Lock()

    def _take(self) -> None:  # type: ignore[override]
        if self.is_waited_for or not self.acquire(False):
            with self._gate:
                self.is_waited_for = True
                self.acquire()
                self.is_waited_for = False

    def reset(self) -> bool:
        """In a forked child, free the lock of the parent's other threads. True if one held it."""
        self.is_waited_for, self._gate = False, _Lock()
        if self.acquire(False):
            self.release()
            return False
        self._at_fork_reinit()  # type: ignore[attr-defined]
        return True
