"""The lock by which threads share a backend."""

from __future__ import annotations

import threading


class FairLock:
    """A lock that a busy thread cannot keep from the others. Use it as `with lock.in_line():`.

    A thread that releases a plain lock takes it again long before a waiting thread has woken. So
    a thread that has to wait holds a gate meanwhile, which all who come later must pass. Only
    `with` ever takes either lock, and so Ctrl-C cannot leave one held.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._gate = threading.Lock()

    def in_line(self) -> threading.Lock:
        """The lock, once those who were waiting for it have had it."""
        if self.lock.locked() or self._gate.locked():
            with self._gate, self.lock:
                pass
        return self.lock
