"""A backend's device memory, and the handles that own it."""

from __future__ import annotations

import gc
import itertools
import math
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NoReturn, TypeVar

from vyre_core.errors import (
    DispatchFailed,
    InvalidResource,
    OutOfMemory,
    driver_failures,
    raise_from_driver,
    shown,
)
from vyre_core.ir.arguments import is_count
from vyre_core.runtime.driver import ClearingDriver, Memory, MemoryDriver, Stats
from vyre_core.runtime.memory.sharing import SharingDriver

Made = TypeVar("Made")

_serials = itertools.count(1)


@dataclass(eq=False, slots=True)
class Allocation:
    """One piece of a driver's memory. Its `serial` is never used again in this process.

    Cached calls refer to allocations and not to handles, so that they keep no handle alive.
    Each leaves in `on_release` what must be undone when the memory goes. Memory
    `is_new` until a kernel has been called on it.

    Memory that `is_stale` holds what its last owner left, and is cleared before any use that does
    not overwrite it. If it `is_promised`, the first launch that stores to it is trusted to.
    """

    memory: Memory
    nbytes: int
    serial: int
    address: int
    is_scratch: bool
    is_writable: bool
    is_adopted: bool
    is_new: bool = True
    is_stale: bool = False
    is_promised: bool = False
    on_release: set[Callable[[], None]] = field(default_factory=set)

    def bounds(self) -> tuple[int, int]:
        """The address of the first byte, and of the one after the last."""
        return self.address, self.address + self.nbytes


class ResidentHandle:
    """Bytes on one backend's device. They are freed when the handle is dropped, or before."""

    __slots__ = ("__weakref__", "_allocation", "_heap", "_key", "backend", "nbytes")

    def __init__(self, backend: Any, heap: Heap, allocation: Allocation) -> None:
        self.backend = backend
        self.nbytes = allocation.nbytes
        self._heap = heap
        self._allocation = allocation
        self._key = (self.nbytes, (allocation.serial,))
        heap.when_dropped(self, partial(heap.release, allocation))
        heap.dropped.remove(allocation)

    def __repr__(self) -> str:
        size = f"{self.nbytes:,} bytes"
        return f"<ResidentHandle {self._allocation.serial} of {size} on {self.backend.name}>"

    def __reduce__(self) -> NoReturn:
        raise InvalidResource(
            "A handle cannot be copied or pickled: it owns memory on a device.",
            "download the data, or copy it on the device with vy.copy.",
        )


class Heap:
    """Tracks which of a driver's allocations are alive. The backend's lock guards it.

    Ctrl-C can strike at any call, so a note stays in `dropped` until it has been acted on, and
    acting on it twice is harmless. `shed` lets go of whatever is kept only for speed.
    """

    def __init__(self, driver: MemoryDriver, stats: Stats, shed: Callable[[], None]) -> None:
        self._shed = shed
        self._driver = driver
        self._stats = stats
        self._address = driver.address if isinstance(driver, SharingDriver) else None
        self._clearing = driver if isinstance(driver, ClearingDriver) else None
        self.live: dict[int, Allocation] = {}
        self._owners: dict[weakref.ref[object], Callable[[], None]] = {}
        self.dropped: deque[Allocation | weakref.ref[object]] = deque()

    def allocate(self, nbytes: int, is_scratch: bool = False, is_zeroed: bool = True) -> Allocation:
        """New memory. Scratch belongs to a call, and is not in `live_bytes`."""
        if not is_count(nbytes, 0, math.inf):
            raise InvalidResource(
                f"Cannot allocate {shown(nbytes)} bytes.", "give the size as an integer, 0 or more."
            )
        most = self._driver.device.limits.max_allocation_bytes
        if nbytes > most:
            raise OutOfMemory(
                f"Cannot allocate {shown(int(nbytes))} bytes: {self._driver.device.name} "
                f"holds at most {most:,}.",
                "work on smaller pieces.",
            )
        clearing = None if is_zeroed else self._clearing
        allocate = clearing.allocate_empty if clearing else self._driver.allocate

        def attempt() -> Allocation:
            try:
                return self.track(allocate(int(nbytes)), int(nbytes), is_scratch)
            except Exception as error:
                raise_from_driver(error, DispatchFailed, f"allocating {nbytes:,} bytes")

        allocation = self.with_room(attempt)
        allocation.is_stale = clearing is not None
        return allocation

    def clear(self, allocation: Allocation) -> None:
        """Fill the memory with zeros, if it is stale."""
        if allocation.is_stale and self._clearing:
            with driver_failures(DispatchFailed, "clearing memory"):
                self._clearing.clear(allocation.memory, allocation.nbytes)
            allocation.is_stale = False

    def with_room(self, attempt: Callable[[], Made]) -> Made:
        """`attempt()`, once more if memory ran out while some was held that nobody needs."""
        try:
            return attempt()
        except OutOfMemory:
            before = len(self.live)
            # The collector counts objects, and cannot know that a small cycle holds gigabytes.
            gc.collect()
            self._shed()
            self.collect()
            if len(self.live) == before:
                raise
        return attempt()

    def track(
        self,
        memory: Memory,
        nbytes: int,
        is_scratch: bool = False,
        is_writable: bool = True,
        is_adopted: bool = False,
    ) -> Allocation:
        """Take charge of memory that the driver has allocated or adopted.

        Unless it is scratch, it counts as dropped until a handle takes it.
        """
        serial = next(_serials)
        # Where nothing can be adopted nothing overlaps, and any addresses far apart will do.
        address = self._address(memory) if self._address else serial << 64
        allocation = Allocation(
            memory, nbytes, serial, address, is_scratch, is_writable, is_adopted
        )
        if not is_scratch:
            self.dropped.append(allocation)
            self._stats.live_bytes += allocation.nbytes
        self.live[serial] = allocation
        return allocation

    def when_dropped(self, owner: object, undo: Callable[[], None]) -> None:
        """Have the first `collect` after the owner's end call `undo`."""
        # The end may come anywhere, even inside a driver, so it only leaves a note. It runs no
        # Python either: a `__del__` would swallow a Ctrl-C that arrived just then.
        self._owners[weakref.ref(owner, self.dropped.append)] = undo

    def allocation_of(self, handle: ResidentHandle) -> Allocation:
        """The memory behind a handle, which must be this backend's and alive."""
        if handle._heap is not self:
            raise InvalidResource(
                f"{handle!r} belongs to another backend.",
                "use it with the backend that made it, or download it there and upload it here.",
            )
        if handle._allocation.serial not in self.live:
            raise InvalidResource(
                f"{handle!r} has been freed.", "free it after its last use, and only once."
            )
        return handle._allocation

    def release(self, allocation: Allocation) -> None:
        """Free the memory, unless that has been done."""
        if allocation.serial not in self.live:
            return
        for undo in tuple(allocation.on_release):
            undo()
        del self.live[allocation.serial]
        if not allocation.is_scratch:
            self._stats.live_bytes -= allocation.nbytes
        memory, allocation.memory = allocation.memory, None
        try:
            self._driver.free(memory)
        except Exception as error:
            raise_from_driver(error, DispatchFailed, "freeing memory")

    def collect(self) -> None:
        """Free the memory whose owners have been dropped."""
        while self.dropped:
            note = self.dropped[0]
            if isinstance(note, Allocation):
                self.release(note)
            elif note in self._owners:
                self._owners[note]()
                del self._owners[note]
            self.dropped.popleft()

    def release_all(self) -> None:
        """Free everything."""
        self.dropped.extend(self.live.values())
        self.collect()
