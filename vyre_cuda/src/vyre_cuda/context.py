"""One GPU, with the stream and the memory pools that a backend works with."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from types import TracebackType
from typing import Any, TypeVar

import cupy
import numpy as np
from cuda.bindings import driver as cu
from cupy.cuda.runtime import streamSynchronize
from numpy.typing import NDArray

from vyre_core import DeviceLost, OutOfMemory
from vyre_cuda.calls import Current, await_done, check, is_done, is_out_of_memory
from vyre_cuda.devices import find_device

Made = TypeVar("Made")

# A pool cuts small pieces from large free blocks, which can then not go back to CUDA. So each
# pool serves only this many doublings of size.
_POOL_DOUBLINGS = 10


class Context:
    """The backend makes its CUDA calls inside `with context:`.

    That is `with context.current:`, and also puts the backend's stream after the users' streams.
    """

    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        self.device = find_device(ordinal)
        # The primary context is shared with CuPy and PyTorch, and lasts as long as the process.
        self.handle = int(check(cu.cuDevicePrimaryCtxRetain(self.device)))
        self.current = Current(self.handle)
        with self.current:
            # A blocking stream stays in order with the default one, which CuPy and PyTorch use
            # unless told otherwise, so shared arrays need no synchronising there.
            self.cupy_stream = cupy.cuda.Stream(non_blocking=False)
            self.stream: int = self.cupy_stream.ptr
            self._marker = cupy.cuda.Event(disable_timing=True)
            self._pools: defaultdict[int, Any] = defaultdict(cupy.cuda.MemoryPool)
            self.cancel = self.pinned(4)
            self.cancel[:] = 0
            major, minor = (self.attribute(f"COMPUTE_CAPABILITY_{p}") for p in ("MAJOR", "MINOR"))
            self.architecture = 10 * major + minor
            # Early starts inside a WHILE node have been seen to work only from CUDA 13 on.
            self.can_start_early = major >= 9 and check(cu.cuDriverGetVersion()) >= 13000
            self.can_sync_grid = major >= 7 and bool(self.attribute("COOPERATIVE_LAUNCH"))
            self.has_watchdog = bool(self.attribute("KERNEL_EXEC_TIMEOUT"))
        # Whether queued work has a loop, which may run for any length of time.
        self.looping = False
        # Whether work can have effects that outlast the backend, as it has on shared memory.
        self.is_seen_outside = False
        # Whether queued work may still write to the mailbox.
        self.is_delivering = False
        # Finalizers run at any time and in any thread, so they leave their CUDA calls here.
        self.retired: deque[Callable[[], object]] = deque()
        # The backend's calls so far, and the users' streams that have had work since the last.
        self.calls = 0
        self.busy_streams: dict[object, cupy.cuda.Stream] = {}
        self._held: deque[tuple[cupy.cuda.Event, object]] = deque()
        self._kept_for_loops: list[object] = []

    def __enter__(self) -> None:
        self.calls += 1
        if self.busy_streams:
            with self.current:
                while self.busy_streams:
                    self.order(self.busy_streams.popitem()[1], self.cupy_stream)
        self.current.__enter__()

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is None and self.current.outer[-1] is None:
            self.current.outer.pop()  # All that `current.__exit__` would do, in half the time.
            return
        try:
            # Wherever in a call Ctrl-C strikes, it must not leave a loop running. Any other
            # exception, such as a timer's, is no request to give up work that was accepted.
            if self.looping and isinstance(error, KeyboardInterrupt):
                self._end_loops()
        finally:
            self.current.__exit__(kind, error, traceback)

    def order(self, first: cupy.cuda.Stream, then: cupy.cuda.Stream) -> None:
        """Make one stream wait for what another has queued."""
        self._marker.record(first)
        then.wait_event(self._marker)

    def hold(self, stream: cupy.cuda.Stream, owners: object) -> None:
        """Keep objects alive until a stream has done what it has queued."""
        self.release_held()
        event = cupy.cuda.Event(disable_timing=True)
        event.record(stream)
        self._held.append((event, owners))

    def keep_for_loops(self, owner: object) -> None:
        """Keep an object alive until the loops that are queued have ended. A finalizer may ask."""
        if self.looping:
            self._kept_for_loops.append(owner)

    def release_held(self) -> None:
        """Let go of what is no longer needed."""
        while self._held and is_done(cu.cuEventQuery(self._held[0][0].ptr)):
            self._held.popleft()

    @contextmanager
    def stream_in_cupy(self) -> Iterator[None]:
        """Make the backend's stream CuPy's current one, and then put the user's back.

        CuPy's own `with stream:` would forget a stream that was chosen with `use()`.
        """
        theirs = cupy.cuda.get_current_stream()
        try:
            self.cupy_stream.use()
            yield
        finally:
            theirs.use()

    def attribute(self, name: str) -> int:
        """One of the device's `CU_DEVICE_ATTRIBUTE_` values."""
        key = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(check(cu.cuDeviceGetAttribute(key, self.device)))

    def allocate(self, nbytes: int) -> cupy.cuda.MemoryPointer:
        """Pooled device memory, not cleared.

        It may go back to the pool while work on it is queued: the next owner's work goes to the
        same stream, and so comes later.
        """
        pool = self._pools[int(nbytes).bit_length() // _POOL_DOUBLINGS]
        # As `with self.stream_in_cupy():`, which takes longer than the pool does.
        theirs = cupy.cuda.get_current_stream()
        try:
            self.cupy_stream.use()
            return self.with_room(partial(pool.malloc, max(nbytes, 1)))
        except cupy.cuda.memory.OutOfMemoryError:
            free, total = cu.cuMemGetInfo()[1:]
            raise OutOfMemory(
                f"{nbytes:,} bytes do not fit on the GPU: {free:,} of {total:,} are free.",
                "free arrays that are no longer needed, or work on smaller pieces.",
            ) from None
        finally:
            theirs.use()

    def with_room(self, attempt: Callable[[], Made]) -> Made:
        """`attempt()`, once more if memory ran out, after the pools have given theirs back.

        Code, graphs and threads' stacks take memory from CUDA, which the pools may have emptied.
        """
        try:
            return attempt()
        except Exception as error:
            if not is_out_of_memory(error):
                raise
        self.give_back()
        return attempt()

    def give_back(self) -> None:
        """Wait for the stream, and give the memory that nothing uses back to CUDA."""
        self.sweep()
        self.wait()
        for pool in self._pools.values():
            pool.free_all_blocks(self.cupy_stream)

    def zeros(self, nbytes: int) -> cupy.cuda.MemoryPointer:
        """Pooled device memory, cleared."""
        memory = self.allocate(nbytes)
        check(cu.cuMemsetD8Async(memory.ptr, 0, nbytes, self.stream))
        return memory

    def pinned(self, nbytes: int) -> NDArray[np.uint8]:
        """Page-locked host memory, which the GPU reaches at the same address."""
        flags = cupy.cuda.runtime.hostAllocMapped | cupy.cuda.runtime.hostAllocPortable
        memory = cupy.cuda.PinnedMemoryPointer(cupy.cuda.PinnedMemory(nbytes, flags), 0)
        return np.frombuffer(memory, np.uint8, nbytes)

    def wait(self) -> None:
        """Wait for the stream. Ctrl-C ends any loops that are queued on it."""
        if self.looping:
            await_done(lambda: is_done(cu.cuStreamQuery(self.stream)))
            self.looping = False
            self._kept_for_loops.clear()
        else:
            streamSynchronize(self.stream)
        self.release_held()

    def wait_for_loops(self) -> None:
        """Go ahead of a CUDA call that may wait for the device by itself, deaf to Ctrl-C."""
        if self.looping:
            self.wait()

    def _end_loops(self) -> None:
        self.cancel[:] = 1
        try:
            cu.cuStreamSynchronize(self.stream)
        finally:
            self.cancel[:] = 0

    def sweep(self) -> None:
        """Make the calls that finalizers have left."""
        while self.retired:
            self.retired.popleft()()

    def close(self) -> None:
        """Finish the work whose results can still be seen, and give the pools' memory back."""
        with suppress(DeviceLost), self:
            if not self.is_seen_outside:
                self._end_loops()
            # After a fault this raises, and nothing can be freed.
            self.give_back()
