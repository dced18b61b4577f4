"""The lock by which threads share a backend."""

from __future__ import annotations

from _thread import RLock
from typing import TYPE_CHECKING, Self

from vyre_core.errors import BackendUnavailable


class FairLock(RLock):  # type: ignore[misc]
    """A lock that a busy thread cannot keep from the others, and that Ctrl-C cannot leave held.

    A thread that releases a plain lock takes it again long before a waiting thread has woken. So
    a thread that has to wait holds a gate meanwhile, which all who come later must pass. And on
    Python 3.14, an interrupt as `with` begins leaves a plain lock held.
    """

    if TYPE_CHECKING:

        def _is_owned(self) -> bool: ...

    def __init__(self) -> None:
        self.is_waited_for = False
        self._gate = RLock()

    def __enter__(self) -> Self:  # type: ignore[override]
        if self._is_owned():
            raise BackendUnavailable(
                "The backend was called from inside one of its own calls, as by a signal handler.",
                "have the handler set a flag, and make the call when the first has returned.",
            )
        try:
            if self.is_waited_for or not self.acquire(False):
                self._gate.acquire()
                self.is_waited_for = True
                self.acquire()
                self.is_waited_for = False
                self._gate.release()
        except BaseException:
            for lock in (self._gate, self):
                if lock._is_owned():  # type: ignore[attr-defined]
                    lock.release()
            raise
        return self

    def reset(self) -> bool:
        """In a forked child, free the lock of the parent's other threads. True if one held it."""
        self.is_waited_for, self._gate = False, RLock()
        if self.acquire(False):
            self.release()
            return False
        self._at_fork_reinit()  # type: ignore[attr-defined]
        return True
