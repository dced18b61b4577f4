"""What becomes of backends in a forked child, which has none of its parent's other threads."""

from __future__ import annotations

import os
from collections.abc import Callable
from weakref import WeakMethod

from vyre_core.errors import BackendUnavailable

_SPAWN = 'start workers with multiprocessing.get_context("spawn"), and open a backend in each.'

_watchers: set[WeakMethod[Callable[[], None]]] = set()
# The backends whose libraries have started, in this process and in its ancestors.
_started: set[str] = set()
_started_before_fork: set[str] = set()


def watch(name: str, after_fork: str, method: Callable[[], None]) -> None:
    """Have a forked child call a method of an open backend, for as long as that lives."""
    _watchers.add(WeakMethod(method, _watchers.discard))
    if after_fork == "unusable":
        _started.add(name)


def check_may_open(name: str) -> None:
    """Refuse a backend whose library cannot start again in this process."""
    if name in _started_before_fork:
        raise refusal(name)


def refusal(name: str) -> BackendUnavailable:
    """The error for a backend that a fork has ended."""
    return BackendUnavailable(
        f"This process was forked after the backend {name!r} opened, which did not survive that.",
        _SPAWN if name in _started_before_fork else "open a backend in each process.",
    )


def interruption(name: str) -> BackendUnavailable:
    """The error for a backend that would have survived the fork, had it been idle."""
    return BackendUnavailable(
        f"This process was forked while another thread was in a call of the backend {name!r}.",
        "fork between calls, or open another backend in the child.",
    )


def _in_child() -> None:
    _started_before_fork.update(_started)
    for watcher in tuple(_watchers):
        if method := watcher():
            method()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
