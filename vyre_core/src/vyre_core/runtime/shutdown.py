"""What becomes of backends that are still open when Python exits."""

from __future__ import annotations

import atexit
import os
import sys
import traceback
from collections.abc import Callable
from weakref import WeakMethod, finalize

from vyre_core.errors import BackendError

# How to wait for each backend, and the process that opened it.
_waits: dict[WeakMethod[Callable[[], None]], int] = {}


def watch(wait: Callable[[], None]) -> None:
    """Have a normal exit call a method of a backend that still lives, and show what it raises."""
    method = WeakMethod(wait)
    _waits[method] = os.getpid()
    finalize(wait.__self__, _waits.pop, method)  # type: ignore[attr-defined]
    # The last handler runs first, and so before the finalizers that take a driver apart.
    atexit.unregister(_at_exit)
    atexit.register(_at_exit)


def _at_exit() -> None:
    if hasattr(sys, "last_value"):  # An exception or Ctrl-C has ended the script.
        return
    for method, process in _waits.copy().items():
        if process == os.getpid() and (wait := method()):
            try:
                wait()
            except BackendError as error:
                print("A backend that was left open has failed:", file=sys.stderr)
                traceback.print_exception(error.with_traceback(None))
