"""`Pool`: a backend on every worker."""

from __future__ import annotations

import hashlib
import math
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self, TypeVar

from distributed import Client
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from vyre_core import Backend, BackendUnavailable, DeviceLost, InvalidInput
from vyre_dask.cluster import Cluster
from vyre_dask.crew import Crew
from vyre_dask.messages import Task, pickled
from vyre_dask.options import TIMEOUT
from vyre_dask.spread import Spread

Item = TypeVar("Item")
Result = TypeVar("Result")


class Pool:
    """The backend `inner` on every worker of a client's cluster, those that join later included.

        with Pool(client, inner="cuda") as pool:
            depths = pool.map(lambda graph, node: graph.bfs(node).numpy(), nodes, setup=load)

    A worker that is silent for `timeout` seconds is taken for dead, and a pool without workers
    waits that long for one. Threads may share a pool; their maps take turns.
    """

    def __init__(
        self, client: Client, inner: str | None = None, *, timeout: float = TIMEOUT
    ) -> None:
        if not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
            raise InvalidInput(f"The timeout is {timeout!r}.", "give seconds, more than 0.")
        self._crew = Crew(Cluster(client, timeout), inner)
        self._lock = threading.Lock()
        self._closed = False
        self._process = os.getpid()
        weakref.finalize(self, self._crew.abort)
        try:
            self._open()
        except BaseException:
            self._crew.abort()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def map(
        self,
        fn: Callable[[Any, Item], Result],
        items: Iterable[Item],
        *,
        setup: Callable[[Backend], object] | None = None,
        progress: bool | Callable[[int, int], object] = True,
    ) -> list[Result]:
        """`[fn(state, item) for item in items]`, spread over the workers.

        `state` is what `setup(backend)` has returned on that worker, or else the backend. It is
        kept for later maps, until one has another setup. An item whose worker is lost runs again
        elsewhere, so `fn` must be safe to repeat. An exception in `fn` or `setup` ends the map.

        `progress` shows a bar on a terminal, or is a function of the items done and their total.
        """
        if os.getpid() != self._process:
            raise BackendUnavailable(
                "This process was forked, and the pool's connections are its parent's.",
                "make a client and a pool in each process.",
            )
        if not callable(fn) or not (setup is None or callable(setup)):
            raise InvalidInput(
                "The function or the setup of a map cannot be called.",
                "write pool.map(fn, items, setup=setup), for fn(state, item) and setup(backend).",
            )
        try:
            items = iter(items)
        except TypeError:
            raise InvalidInput(
                f"The items are of type {type(items).__name__}.", "give a list or another iterable."
            ) from None
        sent = None if setup is None else pickled(setup, "The setup")
        # Told apart by content, so that a setup whose data has changed runs again.
        digest = None if sent is None else hashlib.sha256(sent).digest()
        spread = Spread(self._crew, Task(pickled(fn, "The function"), digest, sent), list(items))
        with self._lock:
            if self._closed:
                raise BackendUnavailable(
                    "The pool has been closed.", "use it inside its with block, or make another."
                )
            with _reporter(progress) as report:
                return spread.run(report)

    def close(self) -> None:
        """Close the workers' backends, which frees their memory. The client stays open."""
        if os.getpid() == self._process:
            with self._lock:
                self._closed = True
                self._crew.close()

    def _open(self) -> None:
        """Wait for every backend, so that a wrong `inner` is refused here and not in a map."""
        crew = self._crew
        deadline = time.monotonic() + crew.cluster.timeout
        crew.refresh()
        while not crew.members:
            if time.monotonic() > deadline:
                raise BackendUnavailable("The Dask cluster has no worker.", "start a worker.")
            time.sleep(crew.cluster.POLL_SECONDS)
            crew.refresh()
        errors = [member.opened.exception() for member in crew.members.values()]
        for error in filter(None, errors):
            # A worker that has just died is no reason to refuse the others.
            if all(errors) or not isinstance(error, DeviceLost):
                raise error


@contextmanager
def _reporter(
    progress: bool | Callable[[int, int], object],
) -> Iterator[Callable[[int, int], object]]:
    if callable(progress):
        yield progress
        return
    console = Console(stderr=True)
    is_shown = progress and (console.is_terminal or console.is_jupyter)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not is_shown) as bar:
        task = bar.add_task("Items")
        yield lambda done, total: bar.update(task, completed=done, total=total)
