"""`Backend`: the doors that users come in by. All of them lead to a `Call`."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Self

from numpy.typing import ArrayLike, NDArray

from vyre_core.errors import (
    BackendUnavailable,
    DispatchFailed,
    InvalidLaunch,
    InvalidResource,
    Unsupported,
    driver_failures,
    shown,
)
from vyre_core.ir.arguments import is_count, listed
from vyre_core.ir.types import DataTypeLike, data_type
from vyre_core.plan.plan import Plan
from vyre_core.runtime.cache import CallCache
from vyre_core.runtime.call import Call, Target
from vyre_core.runtime.driver import DeviceInfo, Driver, Executable, PlanDriver, Stats
from vyre_core.runtime.footprints import Footprint, footprints
from vyre_core.runtime.inspection import Profile, Profiler, explanation
from vyre_core.runtime.lock import Turns
from vyre_core.runtime.memory import sharing
from vyre_core.runtime.memory.array import Array, array_shape
from vyre_core.runtime.memory.heap import Heap, ResidentHandle
from vyre_core.runtime.memory.host import byte_view, host_array, storage_bytes
from vyre_core.runtime.native import BackendAccess
from vyre_core.runtime.prepared import Prepared
from vyre_core.runtime.resolve import resident_region
from vyre_core.runtime.steps import (
    Readable,
    ResidentReadRange,
    Step,
    repeat,
    sequence_signature,
)
from vyre_core.runtime.stepwise import Stepwise


class Backend:
    """A device to keep data on and to run steps on. Get one from `vy.open_backend`.

    A call is checked, compiled and allocated whole before anything runs, so a refused call
    changes nothing. Threads may share a backend; their calls take turns. With `optimize`, steps
    are fused where that changes no result.
    """

    def __init__(
        self, driver: Driver | PlanDriver, name: str | None = None, optimize: bool = False
    ) -> None:
        if not isinstance(getattr(driver, "device", None), DeviceInfo):
            raise BackendUnavailable(
                f"A {type(driver).__name__} is not a driver: its device is not a DeviceInfo.",
                "get a backend from vy.open_backend(name), or give the driver a device.",
            )
        self.name = name or driver.device.name
        self.device: DeviceInfo = driver.device
        self._driver = driver
        self._stats = Stats()
        self._calls = CallCache()
        self._heap = Heap(driver, self._stats, self._calls.clear)
        self._planner = driver if isinstance(driver, PlanDriver) else Stepwise(driver)
        self._target = Target(driver, self._planner.prepare, self._heap, self._stats, optimize)
        turns = Turns()
        self._lock, self._turn = turns.lock, turns.next
        self._closed = False

    def __repr__(self) -> str:
        return f"<Backend {self.name} on {self.device.name}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Free all memory and let go of the device. Closing twice is harmless."""
        with self._turn(), driver_failures(DispatchFailed, "closing"):
            if not self._closed:
                self._closed = True
                self._calls.clear()
                try:
                    self._heap.release_all()
                finally:
                    if close := getattr(self._driver, "close", None):
                        close()

    def stats(self) -> Stats:
        """A snapshot of the counters."""
        with self._turn():
            self._heap.collect()
            return replace(self._stats)

    def synchronize(self) -> None:
        """Wait for all queued work, and raise any failure in it."""
        with self._turn(), driver_failures(DispatchFailed, "waiting for the device"):
            self._enter()
            self._stats.waits += 1
            self._driver.wait()

    def stream(self) -> Any:
        """A new stream for hand-written kernels. On `cuda` it is a `vyre_cuda.Stream`."""
        if not (make := getattr(self._driver, "stream", None)):
            raise Unsupported(
                f"The backend {self.name!r} has no streams.",
                'use backend.run, or open "cuda" to launch hand-written kernels.',
            )
        return make(BackendAccess(self))

    # Arrays

    def zeros(self, shape: int | Sequence[int], dtype: DataTypeLike) -> Array:
        """A new array of zeros."""
        shape, dtype = array_shape(shape), data_type(dtype)
        return Array(self.allocate_resident(math.prod(shape) * dtype.itemsize), dtype, shape)

    def empty(self, shape: int | Sequence[int], dtype: DataTypeLike) -> Array:
        """A new array that is not cleared, for steps that write every element before any is read.

        The reference fills it with a byte that is not 0, so that tests notice if they do not.
        """
        shape, dtype = array_shape(shape), data_type(dtype)
        with self._turn():
            self._enter()
            allocation = self._heap.allocate(math.prod(shape) * dtype.itemsize, is_zeroed=False)
            return Array(ResidentHandle(self, self._heap, allocation), dtype, shape)

    def array(self, host: ArrayLike, dtype: DataTypeLike | None = None) -> Array:
        """A device copy of host data.

        Python numbers convert to `dtype` if they fit. A NumPy array keeps its own type.
        """
        values, dtype = host_array(host, dtype)
        array = self.zeros(values.shape, dtype)
        self.upload_resident(array, storage_bytes(values, dtype))
        return array

    def from_dlpack(self, source: object) -> Array:
        """An array that shares the memory of another library's, and keeps it alive.

        The source is contiguous and on this backend's device. Steps run after the work that its
        library had queued on its current stream.
        """
        if isinstance(source, Array):
            if source.backend is self:
                return source
            source = source.backend._expose(source)
        with self._turn():
            self._enter()
            adopted, dtype = sharing.adopt(self._driver, source)
            nbytes = math.prod(adopted.shape) * dtype.itemsize
            allocation = self._heap.track(adopted.memory, nbytes, is_writable=adopted.is_writable)
            return Array(ResidentHandle(self, self._heap, allocation), dtype, adopted.shape)

    def _expose(self, array: Array) -> Any:
        with self._turn(), driver_failures(DispatchFailed, "sharing memory"):
            self._enter()
            memory = self._heap.allocation_of(array.handle).memory
            dtype = sharing.shareable(array.dtype).numpy
            return sharing.sharing(self._driver).expose(
                memory, array.byte_offset, dtype, array.shape
            )

    def run(self, steps: Iterable[Step], read: Iterable[Readable] = ()) -> list[NDArray[Any]]:
        """Run steps in order, and return a fresh NumPy array for each entry of `read`.

        With nothing to read or to copy back, this does not wait for the device.
        """
        return self._run(listed(steps, "steps"), listed(read, "reads"), None)

    def prepare(self, steps: Iterable[Step], read: Iterable[Readable] = ()) -> Prepared:
        """Do all the work of `run` ahead of time, but run nothing until the result is called."""
        steps, read = listed(steps, "steps"), listed(read, "reads")
        _, scalars = _signature(steps, read)
        with self._turn():
            self._enter()
            call = Call(replace(self._target, is_prepared=True), steps, read)
            return Prepared(self, call, scalars, (steps, read))

    def explain(self, steps: Iterable[Step], read: Iterable[Readable] = ()) -> str:
        """What `run` would launch: which steps are fused, why others are not, and the source.

        Nothing is compiled or run.
        """
        steps, read = listed(steps, "steps"), listed(read, "reads")
        _signature(steps, read)
        texts = []

        def describe(plan: Plan, stats: Stats) -> Executable:
            texts.append(explanation(plan, self._planner))
            return lambda scalars: None

        with self._turn():
            self._enter()
            self._end(Call(replace(self._target, prepare=describe), steps, read))
        return texts[0]

    def footprints(self, steps: Iterable[Step], read: Iterable[Readable] = ()) -> list[Footprint]:
        """The bytes that each step may read and write, and last those that `read` asks for."""
        steps, read = listed(steps, "steps"), listed(read, "reads")
        _signature(steps, read)
        with self._turn():
            self._enter()
            return footprints(self._driver, self._heap, steps, read)

    def profile(self, steps: Iterable[Step]) -> Profile:
        """Run the steps a launch at a time, and return a table of each launch's device time.

        The steps take effect as they do in `run`, but repeats go through the host, so the whole
        takes longer.
        """
        steps = listed(steps, "steps")
        _, scalars = _signature(steps, ())
        profiler = Profiler(self._driver, self._planner)
        with self._turn():
            self._enter()
            call = Call(replace(self._target, prepare=profiler.prepare), steps, ())
            self._run_first(call, None, scalars, None)
        return profiler.profile

    # The resident protocol

    def allocate_resident(self, nbytes: int) -> ResidentHandle:
        """Zero-filled device memory. 0 bytes is allowed."""
        with self._turn():
            self._enter()
            return ResidentHandle(self, self._heap, self._heap.allocate(nbytes))

    def upload_resident(
        self, handle: ResidentHandle | Array, data: object, byte_offset: int = 0
    ) -> None:
        """Copy bytes, or any contiguous buffer, to the device."""
        if not is_count(byte_offset, 0, 1 << 63):
            raise InvalidResource(
                f"An upload's offset is {shown(byte_offset)}.", "give an integer, 0 or more."
            )
        view = byte_view(data, "The data")
        with self._turn(), driver_failures(DispatchFailed, "uploading"):
            self._enter()
            region = resident_region(self._heap, handle, writable=True).part(
                int(byte_offset), len(view)
            )
            if view:
                self._driver.write(region.allocation.memory, region.byte_offset, view)
                self._stats.bytes_uploaded += len(view)

    def download_resident(self, handle: ResidentHandle | Array) -> bytes:
        """All of a handle's bytes, after all queued work."""
        whole = ResidentReadRange(handle, 0, handle.nbytes) if isinstance(handle, Array) else handle
        return self._run((), (whole,), None)[0].tobytes()

    def free_resident(self, handle: ResidentHandle | Array) -> None:
        """Free device memory now. Work that is already queued is not harmed."""
        with self._turn():
            self._enter()
            region = resident_region(self._heap, handle)
            if region.nbytes != region.allocation.nbytes:
                raise InvalidResource(
                    f"{handle!r} is only a part of its allocation.",
                    "free the array that it was sliced from.",
                )
            self._heap.release(region.allocation)

    def dispatch_resident_sequence_read_ranges_into(
        self, steps: Iterable[Step], ranges: Iterable[Readable], outputs: Iterable[Any]
    ) -> None:
        """Run steps in order, and then read each range into its output.

        An output is a `bytearray`, which is resized, or a writable buffer of the exact size.
        Ranges may be unaligned, empty, overlapping and in any order.
        """
        self._run(listed(steps, "steps"), listed(ranges, "ranges"), listed(outputs, "outputs"))

    def dispatch_resident_repeated_sequence_read_ranges_into(
        self,
        prefix: Iterable[Step],
        repeated: Iterable[Step],
        repeat_count: int,
        ranges: Iterable[Readable],
        outputs: Iterable[Any],
    ) -> None:
        """Run `prefix` once and `repeated` `repeat_count` times, and then read the ranges."""
        steps = (*listed(prefix, "prefix steps"), repeat(repeated, repeat_count))
        self.dispatch_resident_sequence_read_ranges_into(steps, ranges, outputs)

    def _run(
        self,
        steps: tuple[Step, ...],
        reads: tuple[Readable, ...],
        outputs: Sequence[Any] | None,
        known_as: Hashable | None = None,
    ) -> list[NDArray[Any]]:
        """Run a call. `known_as` is a key that the caller can find more quickly next time."""
        key, scalars = _signature(steps, reads)
        if known_as is not None and key is not None:
            key = known_as
        with self._turn():
            self._enter()
            call = self._calls.get(key)
            if call is not None:
                return _finish(call, scalars, outputs)
            return self._run_first(Call(self._target, steps, reads), key, scalars, outputs)

    def _run_first(
        self, call: Call, key: Hashable | None, scalars: bytes, outputs: Sequence[Any] | None
    ) -> list[NDArray[Any]]:
        """Run a new call, and end it unless the cache keeps it under `key`."""
        is_kept = False
        try:
            is_kept = key is not None and self._calls.offer(key, call)
            if call.params:
                raise InvalidLaunch(
                    f"The parameter {call.params[0].name!r} has no value.",
                    "use backend.prepare for steps with vy.param, or give the number itself.",
                )
            return _finish(call, scalars, outputs)
        finally:
            if not is_kept:
                self._end(call)

    def _run_again(self, known_as: Hashable, scalars: bytes) -> bool:
        """Run the call of that key with new scalars, if it is still cached."""
        with self._turn():
            self._enter()
            call = self._calls.get(known_as)
            if call is not None:
                call.run(scalars)
            return call is not None

    def _enter(self) -> None:
        """Begin a call, with the lock held."""
        if self._closed:
            raise BackendUnavailable(
                f"The backend {self.name!r} has been closed.",
                "use it inside its with block, or open another.",
            )
        if self._heap.dropped:
            self._heap.collect()

    def _end(self, call: Call) -> None:
        call.release()
        self._heap.collect()


def _signature(steps: tuple[Step, ...], reads: tuple[Readable, ...]) -> tuple[Any, bytes]:
    key, scalars = sequence_signature(steps)
    keys = [getattr(read, "_key", None) for read in reads]
    return None if key is None or None in keys else (key, *keys), scalars


def _finish(call: Call, scalars: bytes, outputs: Sequence[Any] | None) -> list[NDArray[Any]]:
    if outputs is None:
        return call.readout.arrays(call.run(scalars))
    targets = call.readout.targets(outputs)
    call.readout.deliver(call.run(scalars), targets)
    return []
