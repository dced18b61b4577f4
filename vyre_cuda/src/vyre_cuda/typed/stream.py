"""Streams for hand-written kernels, with their events and captured graphs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import cupy
from cuda.bindings import driver as cu

from vyre_core import Backend, InvalidLaunch, InvalidResource, Unsupported
from vyre_core.plugin import BackendAccess
from vyre_cuda.calls import await_done, is_done
from vyre_cuda.typed.capture import Recording
from vyre_cuda.typed.guard import StreamGuard
from vyre_cuda.workspace import Workspace


def workspace_of(access: BackendAccess) -> Workspace:
    """The CUDA side of a backend."""
    workspace = getattr(access.driver, "workspace", None)
    if not isinstance(workspace, Workspace):
        raise Unsupported(f"{access.backend!r} is not CUDA.", 'use vy.open_backend("cuda").')
    return workspace


class Stream:
    """A queue of launches, from `backend.stream()`. Different streams may run at the same time."""

    def __init__(self, access: BackendAccess) -> None:
        self.backend = access.backend
        context = workspace_of(access).context
        with access.lock:
            access.enter()
            with context:
                self._stream = cupy.cuda.Stream(non_blocking=False)
        self.handle: int = self._stream.ptr
        self._guard = StreamGuard(access, context, self._stream)
        self._capture: Recording | None = None

    def __repr__(self) -> str:
        return f"<Stream {self.handle:#x} on {self.backend.name}>"

    @property
    def is_done(self) -> bool:
        """Whether all that has been queued has run."""
        return self._has_run(cu.cuStreamQuery, self.handle)

    def synchronize(self) -> None:
        """Wait for all that has been queued, and raise any failure in it."""
        self._refuse_in_capture("Waiting")
        await_done(lambda: self.is_done)

    def record(self) -> Event:
        """An event that happens when the work queued so far is done."""
        self._refuse_in_capture("An event")
        with self._guard.queueing():
            event = cupy.cuda.Event()
            event.record(self._stream)
        return Event(self, event)

    def wait(self, event: Event) -> None:
        """Make later work on this stream wait for an event of another. The host does not wait."""
        self._refuse_in_capture("Waiting for an event")
        with self._guard.queueing():
            self._stream.wait_event(_checked(event)._event)

    @contextmanager
    def capture(self) -> Iterator[CapturedGraph]:
        """Record this stream's launches as a graph, instead of running them."""
        self._refuse_in_capture("Another capture")
        self._capture = recording = Recording()
        try:
            yield CapturedGraph(self.backend, recording)
        finally:
            self._capture = None
        with self._guard.queueing() as guard:
            recording.finish(guard.context)

    def _has_run(self, query: Callable[[int], tuple[Any]], handle: int) -> bool:
        with self._guard.current():
            done = is_done(query(handle))
            self._guard.context.release_held()
            return done

    def _refuse_in_capture(self, what: str) -> None:
        if self._capture is not None:
            raise InvalidLaunch(
                f"{what} cannot be part of a capture, which records only kernels' launches.",
                "move it out of the `with stream.capture()` block.",
            )


class Event:
    """A point in a stream's work, from `stream.record()`."""

    def __init__(self, stream: Stream, event: cupy.cuda.Event) -> None:
        self._stream = stream
        self._event = event

    @property
    def is_done(self) -> bool:
        """Whether the stream has reached this point."""
        return self._stream._has_run(cu.cuEventQuery, self._event.ptr)

    def synchronize(self) -> None:
        """Wait until it has."""
        await_done(lambda: self.is_done)

    def elapsed_time(self, end: Event) -> float:
        """The milliseconds on the device from this event to `end`. It waits for both."""
        self.synchronize()
        _checked(end).synchronize()
        with self._stream._guard.queueing():
            return float(cupy.cuda.get_elapsed_time(self._event, end._event))


class CapturedGraph:
    """What `stream.capture()` gives. It can be launched once the capture has ended."""

    def __init__(self, backend: Backend, recording: Recording) -> None:
        self._backend = backend
        self._recording = recording

    def launch(self, stream: Stream) -> None:
        """Queue a replay on any stream of the same backend, and return without waiting."""
        if getattr(stream, "backend", None) is not self._backend:
            raise InvalidResource(
                f"{stream!r} is not a stream of the backend that the graph was captured on.",
                "get one from that backend's stream().",
            )
        stream._refuse_in_capture("A graph's launch")
        self._recording.replay(stream._guard, stream.handle)


def _checked(event: Event) -> Event:
    if not isinstance(event, Event):
        raise InvalidResource(
            f"A {type(event).__name__} stands where an event should.",
            "get one from stream.record().",
        )
    return event
