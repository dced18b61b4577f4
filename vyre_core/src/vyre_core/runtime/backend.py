"""`Backend`: the doors that users come in by. All of them lead to a `Call`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vyre_core.errors import (
    BackendUnavailable,
    DispatchFailed,
    InvalidInput,
    InvalidResource,
    Unsupported,
    driver_failures,
    shown,
)
from vyre_core.ir.arguments import array_shape, is_count, listed
from vyre_core.ir.elements import ElementLike, element_type
from vyre_core.ir.types import DataType, DataTypeLike, data_type
from vyre_core.plan.device import DeviceInfo
from vyre_core.plan.plan import Plan
from vyre_core.runtime.call import Call
from vyre_core.runtime.driver import Driver, Executable, PlanDriver, Slot, Stats
from vyre_core.runtime.engine import Engine
from vyre_core.runtime.explain import explanation, programs_after
from vyre_core.runtime.footprints import Footprint, footprints
from vyre_core.runtime.memory import sharing
from vyre_core.runtime.memory.array import Array, StridedArray
from vyre_core.runtime.memory.heap import ResidentHandle
from vyre_core.runtime.memory.host import byte_view, host_array, storage_bytes
from vyre_core.runtime.moves import fill
from vyre_core.runtime.native import BackendAccess
from vyre_core.runtime.prepared import Prepared
from vyre_core.runtime.profile import Profile, Profiler
from vyre_core.runtime.repeats import repeat
from vyre_core.runtime.resolve import resident_region
from vyre_core.runtime.steps import Readable, ResidentReadRange, Steps, call_signature, check_steps
from vyre_core.runtime.transfers import casting, copying, gathered


class Backend:
    """A device to keep data on and to run steps on. Get one from `vy.open_backend`.

    A call is checked, compiled and allocated whole before anything runs, so a refused call
    changes nothing. Threads may share a backend; their calls run one at a time. With `optimize`,
    steps are fused where that changes no result, and unless `tile` is false, repeats of stencils
    are tiled in time.
    """

    def __init__(
        self,
        driver: Driver | PlanDriver,
        name: str | None = None,
        optimize: bool = False,
        tile: bool = True,
    ) -> None:
        if not isinstance(getattr(driver, "device", None), DeviceInfo):
            raise BackendUnavailable(
                f"A {type(driver).__name__} is not a driver: its device is not a DeviceInfo.",
                "get a backend from vy.open_backend(name), or give the driver a device.",
            )
        self.name = name or driver.device.name
        self.device: DeviceInfo = driver.device
        self._engine = Engine(driver, self.name, optimize, tile)

    def __repr__(self) -> str:
        return f"<Backend {self.name} on {self.device.name}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        self._engine.close(hears=kind is None)

    def close(self) -> None:
        """Free all memory and let go of the device. Closing twice is harmless.

        It first waits for any work that may yet raise `CheckFailed`.
        """
        self._engine.close(hears=True)

    def stats(self) -> Stats:
        """A snapshot of the counters."""
        return self._engine.counters()

    def synchronize(self) -> None:
        """Wait for all queued work, and raise any failure in it."""
        with self._engine.lock:
            self._engine.enter()
            self._engine.wait()

    def stream(self) -> Any:
        """A new stream for hand-written kernels. On `cuda` it is a `vyre_cuda.Stream`."""
        if not (make := getattr(self._engine.driver, "stream", None)):
            raise Unsupported(
                f"The backend {self.name!r} has no streams.",
                'use backend.run, or open "cuda" to launch hand-written kernels.',
            )
        return make(BackendAccess(self))

    # Arrays

    def zeros(self, shape: int | Sequence[int], dtype: ElementLike) -> Array:
        """A new array of zeros. `zeros(n, vy.vec3)` is an `(n, 3)` array of `f32`."""
        shape, dtype = _laid_out(shape, dtype)
        return Array(self.allocate_resident(math.prod(shape) * dtype.itemsize), dtype, shape)

    def zeros_like(self, array: Array | NDArray[Any], dtype: DataTypeLike | None = None) -> Array:
        """A new array of zeros with the shape of another, and its type unless one is given."""
        if not isinstance(array, Array | np.ndarray):
            raise InvalidInput(
                f"zeros_like was given {shown(array)}.",
                "pass a vy.Array or a NumPy array, or use backend.zeros(shape, dtype).",
            )
        return self.zeros(array.shape, data_type(array.dtype if dtype is None else dtype))

    def full(
        self, shape: int | Sequence[int], value: ArrayLike | Array, dtype: ElementLike
    ) -> Array:
        """A new array with `value` in every element. It must fit the type, as in `vy.fill`."""
        array = self.empty(shape, dtype)
        self.run([fill(array, value)])
        return array

    def empty(self, shape: int | Sequence[int], dtype: ElementLike) -> Array:
        """A new array for a result. It is cleared only if that could be seen.

        That saves time where its first use stores to every element. Otherwise it is as `zeros`.
        """
        shape, dtype = _laid_out(shape, dtype)
        with self._engine.lock:
            self._engine.enter()
            allocation = self._engine.heap.allocate(
                math.prod(shape) * dtype.itemsize, is_zeroed=False
            )
            return Array(ResidentHandle(self, self._engine.heap, allocation), dtype, shape)

    def array(self, host: ArrayLike, dtype: ElementLike | None = None) -> Array:
        """A device copy of host data.

        Python numbers and arrays of numbers convert to `dtype`. They round to a float type, but a
        value that does not fit is refused, and so is a fraction for an integer type.
        """
        element = None if dtype is None else element_type(dtype)
        values, found = host_array(host, element.dtype if element else None, converts=True)
        if element and element.shape and values.shape[-len(element.shape) :] != element.shape:
            raise InvalidInput(
                f"Host data of shape {values.shape} is not an array of {element}.",
                f"give data whose shape ends in {element.shape}.",
            )
        array = self.zeros(values.shape, found)
        self.upload_resident(array, storage_bytes(values, found))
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
        with self._engine.lock:
            self._engine.enter()
            adopted, dtype = sharing.adopt(self._engine.driver, source)
            nbytes = math.prod(adopted.shape) * dtype.itemsize
            allocation = self._engine.heap.track(
                adopted.memory, nbytes, is_writable=adopted.is_writable, is_adopted=True
            )
            return Array(ResidentHandle(self, self._engine.heap, allocation), dtype, adopted.shape)

    def _copy(self, src: Array, dst: Array) -> None:
        self.run(copying(src, dst))

    def _cast(self, array: Array, dtype: DataTypeLike) -> Array:
        converted = self.empty(array.shape, dtype)
        self.run(casting(array.copy() if isinstance(array, StridedArray) else array, converted))
        return converted

    def _expose(self, array: Array) -> Any:
        with self._engine.lock, driver_failures(DispatchFailed, "sharing memory"):
            self._engine.enter()
            allocation = self._engine.heap.allocation_of(array.handle)
            self._engine.heap.clear(allocation)
            return sharing.expose(
                self._engine.driver, allocation.memory, array.byte_offset, array.dtype, array.shape
            )

    def run(self, steps: Iterable[Steps], read: Iterable[Readable] = ()) -> list[NDArray[Any]]:
        """Run steps in order, and return a fresh NumPy array for each entry of `read`.

        With nothing to read or to copy back, this does not wait for the device.
        """
        return self._engine.run(listed(steps, "steps"), listed(read, "reads"))

    def prepare(self, steps: Iterable[Steps], read: Iterable[Readable] = ()) -> Prepared:
        """Do all the work of `run` ahead of time, but run nothing until the result is called."""
        flat, read = gathered(check_steps(listed(steps, "steps")), listed(read, "reads"))
        with self._engine.lock:
            self._engine.enter()
            return Prepared(self._engine, *self._engine.prepare(flat, read), (flat, read))

    def explain(
        self,
        steps: Iterable[Steps],
        read: Iterable[Readable] = (),
        *,
        source: bool = False,
        after: str | None = None,
        most_lines: int | None = 12,
    ) -> str:
        """What `run` would launch: which steps are fused, and why others are not.

        `source` adds the generated code, and `after` the programs as they are after the pass of
        that name, such as "schedule". Each list stops at `most_lines`. Nothing is compiled or run.
        """
        steps, read = gathered(listed(steps, "steps"), listed(read, "reads"))
        call_signature(steps, read)
        if most_lines is not None and not is_count(most_lines, 0, math.inf):
            raise InvalidInput(f"most_lines is {shown(most_lines)}.", "give a count, or None.")
        engine, texts, shown_plans = self._engine, [], []
        options = {"source": source, "after": after, "most_lines": most_lines}

        def describe(plan: Plan, stats: Stats) -> Callable[[Sequence[Slot]], Executable]:
            def bind(slots: Sequence[Slot]) -> Executable:
                shown_plans.append(plan)
                if explain := getattr(engine.planner, "explain", None):
                    texts.append(explain(plan, slots, options))
                return lambda scalars: None

            return bind

        with engine.lock:
            engine.enter()
            call = Call.planning(replace(engine.target, prepare=describe), steps, read)
            call.end()
        # The log's header is not among the caller's reads.
        plan = replace(shown_plans[0], reads=call.planned.scheduled.reads)
        texts.insert(0, explanation(plan, most_lines))
        if after is not None:
            texts.append(programs_after(call.planned.scheduled, self.device, after))
        return "\n\n".join(filter(None, texts))

    def footprints(self, steps: Iterable[Steps], read: Iterable[Readable] = ()) -> list[Footprint]:
        """The bytes that each step may read and write, and last those that `read` asks for."""
        steps, read = listed(steps, "steps"), listed(read, "reads")
        call_signature(steps, read)
        with self._engine.lock:
            self._engine.enter()
            return footprints(self._engine.driver, self._engine.heap, steps, read)

    def profile(self, steps: Iterable[Steps]) -> Profile:
        """Run the steps a launch at a time, and return a table of each launch's device time.

        The steps take effect as they do in `run`, but repeats go through the host, so the whole
        takes longer.
        """
        steps = listed(steps, "steps")
        _, scalars = call_signature(steps, ())
        profiler = Profiler(self._engine.driver, self._engine.planner)
        with self._engine.lock:
            self._engine.enter()
            call = Call.planning(replace(self._engine.target, prepare=profiler.prepare), steps, ())
            self._engine.run_first(call, None, scalars, None)
            if self._engine.log.is_due:
                self._engine.log.wait()
        return profiler.profile

    # The resident protocol

    def allocate_resident(self, nbytes: int) -> ResidentHandle:
        """Zero-filled device memory. 0 bytes is allowed."""
        with self._engine.lock:
            self._engine.enter()
            return ResidentHandle(self, self._engine.heap, self._engine.heap.allocate(nbytes))

    def upload_resident(
        self, handle: ResidentHandle | Array, data: object, byte_offset: int = 0
    ) -> None:
        """Copy bytes, or any contiguous buffer, to the device."""
        if not is_count(byte_offset, 0, 1 << 63):
            raise InvalidResource(
                f"An upload's offset is {shown(byte_offset)}.", "give an integer, 0 or more."
            )
        view = byte_view(data, "The data")
        with self._engine.lock, driver_failures(DispatchFailed, "uploading"):
            self._engine.enter()
            region = resident_region(self._engine.heap, handle, writable=True).part(
                int(byte_offset), len(view)
            )
            if view:
                if len(view) < region.allocation.nbytes:
                    self._engine.heap.clear(region.allocation)
                self._engine.driver.write(region.allocation.memory, region.byte_offset, view)
                region.allocation.is_stale = False
                self._engine.stats.bytes_uploaded += len(view)

    def download_resident(self, handle: ResidentHandle | Array) -> bytes:
        """All of a handle's bytes, after all queued work."""
        whole = ResidentReadRange(handle, 0, handle.nbytes) if isinstance(handle, Array) else handle
        return self._engine.run((), (whole,))[0].tobytes()

    def free_resident(self, handle: ResidentHandle | Array) -> None:
        """Free device memory now. Work that is already queued is not harmed."""
        with self._engine.lock:
            self._engine.enter()
            region = resident_region(self._engine.heap, handle)
            if region.nbytes != region.allocation.nbytes:
                raise InvalidResource(
                    f"{shown(handle)} is only a part of its allocation.",
                    "free the array that it was sliced from.",
                )
            self._engine.heap.release(region.allocation)

    def dispatch_resident_sequence_read_ranges_into(
        self, steps: Iterable[Steps], ranges: Iterable[Readable], outputs: Iterable[Any]
    ) -> None:
        """Run steps in order, and then read each range into its output.

        An output is a `bytearray`, which is resized, or a writable buffer of the exact size.
        Ranges may be unaligned, empty, overlapping and in any order.
        """
        self._engine.run(
            listed(steps, "steps"), listed(ranges, "ranges"), listed(outputs, "outputs")
        )

    def dispatch_resident_repeated_sequence_read_ranges_into(
        self,
        prefix: Iterable[Steps],
        repeated: Iterable[Steps],
        repeat_count: int,
        ranges: Iterable[Readable],
        outputs: Iterable[Any],
    ) -> None:
        """Run `prefix` once and `repeated` `repeat_count` times, and then read the ranges."""
        steps = (*listed(prefix, "prefix steps"), repeat(repeated, repeat_count))
        self.dispatch_resident_sequence_read_ranges_into(steps, ranges, outputs)


def _laid_out(shape: object, dtype: object) -> tuple[tuple[int, ...], DataType]:
    """The shape and the type of an array of such elements."""
    if isinstance(dtype, DataType):
        return array_shape(shape), dtype
    element = element_type(dtype)
    return array_shape((*array_shape(shape), *element.shape)), element.dtype


def uncleared(backend: Backend, shape: int | Sequence[int], dtype: DataTypeLike) -> Array:
    """`backend.empty`, with a promise: the first launch that stores to it stores to all of it.

    It is for kernels of which Vyre cannot prove that. If the promise is broken, the other
    elements hold what was last in their memory.
    """
    array = backend.empty(shape, dtype)
    array.handle._allocation.is_promised = True
    return array
