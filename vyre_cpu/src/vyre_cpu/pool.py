"""The threads that run `pool.ll`. They start at the first launch that could use them."""

from __future__ import annotations

import ctypes
import os
import threading
import weakref
from ctypes import c_int, c_void_p

import numpy as np

from vyre_core.plugin import aligned_bytes, pass_on_interruption
from vyre_cpu.printer.kernel import SCRATCH_BYTES
from vyre_cpu.runtime import runtime

# The layout of a `%Pool`, in words.
_HEAD_WORDS, _SEAT_WORDS, _LOCK, _SCRATCH = 32, 16, 2, 3

_allocate_lock = ctypes.PYFUNCTYPE(c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire_lock = ctypes.PYFUNCTYPE(c_int, c_void_p, c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)
_free_lock = ctypes.PYFUNCTYPE(None, c_void_p)(("PyThread_free_lock", ctypes.pythonapi))


class _Seats:
    """A `%Pool`, with its locks and its scratch. Each thread keeps it alive while it runs."""

    def __init__(self, count: int) -> None:
        self._words = aligned_bytes(8 * (_HEAD_WORDS + count * _SEAT_WORDS), 128).view(np.uint64)
        self._scratch = aligned_bytes(count * SCRATCH_BYTES).reshape(count, -1)
        self._words[0] = count
        self.address = self._words.ctypes.data
        seats = self._words[_HEAD_WORDS:].reshape(count, -1)
        for seat, scratch in zip(seats, self._scratch, strict=True):
            if not (lock := _allocate_lock()):
                raise MemoryError
            weakref.finalize(self, _free_lock, lock).atexit = False
            _acquire_lock(lock, 1)
            seat[_LOCK], seat[_SCRATCH] = lock, scratch.ctypes.data

    def work(self, number: int) -> None:
        runtime().work(self.address, number)

    def dismiss(self, count: int) -> None:
        for number in range(1, count):
            runtime().dismiss(self.address, number)


class Pool:
    """`size` threads, of which the first is whichever calls the backend."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._open()
        _pools.add(self)

    def _open(self) -> None:
        self._seats = _Seats(self._size)
        self._threads: list[threading.Thread] = []
        self.address = self._seats.address
        self.is_started = False
        # The threads of a backend that is dropped without being closed end too.
        self._dismiss = weakref.finalize(self, self._seats.dismiss, self._size)
        self._dismiss.atexit = False

    def start(self) -> None:
        """Start the other threads. The rest do the work of any that the system refuses."""
        self.is_started = True
        for number in range(1, self._size):
            name = f"vyre-cpu-{number}"
            thread = threading.Thread(None, self._seats.work, name, (number,), daemon=True)
            try:
                thread.start()
            except RuntimeError as error:
                pass_on_interruption(error)
                break
            self._threads.append(thread)

    def close(self) -> None:
        """End the threads, and wait for that."""
        self._dismiss()
        for thread in self._threads:
            thread.join()

    def after_fork(self) -> None:
        """In a child, which has none of the threads, begin again."""
        if self._dismiss.detach():
            self._open()


def _after_fork() -> None:
    for pool in tuple(_pools):
        pool.after_fork()


_pools: weakref.WeakSet[Pool] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
