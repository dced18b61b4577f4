"""Finds the device memory behind each resource of a call."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from vyre_core.errors import InvalidResource, shown
from vyre_core.ir.types import DataType
from vyre_core.plan.plan import View
from vyre_core.runtime.memory.array import Array
from vyre_core.runtime.memory.borrowed import Borrowed
from vyre_core.runtime.memory.heap import Allocation, Heap, ResidentHandle


class Region(NamedTuple):
    """Bytes of an allocation, and their type if the resource has one."""

    allocation: Allocation
    byte_offset: int
    nbytes: int
    dtype: DataType | None = None

    def part(self, byte_offset: int, nbytes: int) -> Region:
        """Some of the bytes, which must lie inside."""
        if byte_offset + nbytes > self.nbytes:
            raise InvalidResource(
                f"{nbytes:,} bytes at offset {byte_offset:,} run past the end of a resource "
                f"of {self.nbytes:,} bytes.",
                "keep offset plus length within the resource; both count bytes, not elements.",
            )
        return Region(self.allocation, self.byte_offset + byte_offset, nbytes)


def resident_region(heap: Heap, resource: object, writable: bool = False) -> Region:
    """The bytes of a handle or an array."""
    if isinstance(resource, Array):
        allocation = heap.allocation_of(resource.handle)
        region = Region(allocation, resource.byte_offset, resource.nbytes, resource.dtype)
    elif isinstance(resource, ResidentHandle):
        region = Region(heap.allocation_of(resource), 0, resource.nbytes)
    else:
        raise InvalidResource(
            f"A {type(resource).__name__} is not resident on the device.",
            "pass a handle from allocate_resident, or a vy.Array.",
        )
    if writable and not region.allocation.is_writable:
        raise InvalidResource(
            f"{shown(resource)} shares read-only memory, but is given where results are written.",
            "make a writable copy with backend.array.",
        )
    return region


@dataclass
class Loan:
    """Borrowed host memory and the scratch that stands in for it on the device.

    Memory that `is_in_place` is not copied: the scratch is that very memory.
    """

    source: Borrowed
    region: Region
    is_written: bool = False
    is_in_place: bool = False


class Resolver:
    """Resolves the resources of one call, and gives each allocation that it touches a slot.

    The first slots go to the `known` allocations, in their order.
    """

    def __init__(self, heap: Heap, known: Iterable[Allocation] = ()) -> None:
        self._heap = heap
        self.allocations = {allocation: slot for slot, allocation in enumerate(known)}
        self.loans: dict[Hashable, Loan] = {}

    def region(self, resource: object, writable: bool = False, written: bool = False) -> Region:
        """The device bytes for a resource that may be changed (`writable`) or is (`written`)."""
        if isinstance(resource, Array | ResidentHandle):
            region = resident_region(self._heap, resource, writable or written)
            self.allocations.setdefault(region.allocation, len(self.allocations))
            return region
        borrowed = Borrowed(resource)
        if (writable or written) and not borrowed.host.flags.writeable:
            raise InvalidResource(
                f"A read-only {type(resource).__name__} is given where results are written.",
                "pass a bytearray, a writable NumPy array or a vy.Array.",
            )
        identity = borrowed.identity
        if identity not in self.loans:
            self.loans[identity] = Loan(borrowed, self.scratch(borrowed.nbytes))
        loan = self.loans[identity]
        if written:
            loan.source, loan.is_written = borrowed, True
        return loan.region._replace(dtype=borrowed.dtype)

    def read_in_place(self) -> None:
        """On the host, have the steps read borrowed memory where it is, if none can change it.

        What they write still goes through scratch, so that a failed call leaves it as it was.
        """
        # Arrays that are shared through DLPack may be the same memory.
        resident = [each.bounds() for each in self.allocations if not each.is_scratch]
        for loan in self.loans.values():
            if loan.is_written or (memory := loan.source.as_memory()) is None:
                continue
            start, allocation = memory.ctypes.data, loan.region.allocation
            if not any(low < start + memory.size and start < high for low, high in resident):
                allocation.memory, allocation.address, loan.is_in_place = memory, start, True

    def scratch(self, nbytes: int) -> Region:
        """Memory that lives as long as the call."""
        allocation = self._heap.allocate(nbytes, is_scratch=True)
        self.allocations[allocation] = len(self.allocations)
        return Region(allocation, 0, nbytes)

    def view(self, region: Region, dtype: DataType) -> View:
        """The whole elements of `dtype` that fit in a region."""
        allocation, offset = region.allocation, region.byte_offset
        shape = (region.nbytes // dtype.itemsize,)
        return View(self.allocations[allocation], offset, shape, dtype, allocation.address + offset)

    def elements(
        self,
        resource: object,
        what: str,
        dtype: DataType,
        count: int | None = None,
        writable: bool = False,
        written: bool = False,
    ) -> View:
        """A resource as `count` elements of `dtype`, or as many as it holds.

        For an encoded type, those are its parts, and the resource may be of either type.
        """
        region = self.region(resource, writable, written)
        if region.dtype not in (None, dtype, dtype.part):
            raise InvalidResource(
                f"{what} is {dtype}, but its resource is {region.dtype}.",
                "convert the data's values, or reinterpret its bits with .view().",
            )
        dtype = dtype.part
        if count is not None:
            if region.nbytes < count * dtype.itemsize:
                raise InvalidResource(
                    f"{what} has {count:,} elements of {dtype}, but its resource has only "
                    f"{region.nbytes:,} bytes.",
                    f"give it at least {count * dtype.itemsize:,} bytes.",
                )
            region = region.part(0, count * dtype.itemsize)
        view = self.view(region, dtype)
        if view.address % dtype.itemsize or view.length >= 1 << 32:
            raise InvalidResource(
                f"{what} gets {view.length:,} elements of {dtype} from byte {view.byte_offset:,}.",
                f"bind fewer than 2^32 elements, from a multiple of {dtype.itemsize} bytes.",
            )
        return view

    def word(self, resource: object, what: str, written: bool) -> View | None:
        """A resource that is one u32, if it was given."""
        if resource is None:
            return None
        if isinstance(resource, Array) and resource.dtype is not DataType.U32:
            raise InvalidResource(
                f"{what} holds {resource.dtype}.", "pass one u32, such as backend.zeros(1, vy.u32)."
            )
        view = self.elements(resource, what, DataType.U32, written=written)
        if view.length != 1:
            raise InvalidResource(
                f"{what} has {view.length:,} elements.",
                "pass one u32, such as backend.zeros(1, vy.u32) or counts[3:4].",
            )
        return view
