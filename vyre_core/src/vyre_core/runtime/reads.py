"""Packs a call's reads so that each byte crosses the bus once, and unpacks the result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vyre_core.errors import InvalidInput, InvalidResource
from vyre_core.ir.types import DataType
from vyre_core.plan.plan import View
from vyre_core.runtime.memory.array import Array
from vyre_core.runtime.memory.heap import ResidentHandle
from vyre_core.runtime.memory.host import byte_view
from vyre_core.runtime.memory.overlaps import overlapping
from vyre_core.runtime.resolve import Region, Resolver
from vyre_core.runtime.steps import ResidentReadRange


class Extent(NamedTuple):
    """Where one read lies in the packed result, and whether another read has the same bytes."""

    start: int
    stop: int
    is_shared: bool


@dataclass
class _Run:
    """Overlapping reads of one allocation, by their places in the call, and what they cover."""

    region: Region
    members: list[int]


def pack(resolver: Resolver, regions: Sequence[Region]) -> tuple[tuple[View, ...], list[Extent]]:
    """The disjoint ranges that cover `regions`, and each region's place among their bytes."""
    runs = _merged(regions)
    # With sizes of the widest alignment first, every run starts aligned and nothing is padded.
    runs.sort(key=lambda run: -min(run.region.nbytes & -run.region.nbytes, 16))
    extents = [Extent(0, 0, False)] * len(regions)
    position = 0
    for run in runs:
        for member in run.members:
            start = position + regions[member].byte_offset - run.region.byte_offset
            extents[member] = Extent(start, start + regions[member].nbytes, len(run.members) > 1)
        position += run.region.nbytes
    return tuple(resolver.view(run.region, DataType.U8) for run in runs), extents


def _merged(regions: Sequence[Region]) -> list[_Run]:
    def bounds(member: int) -> tuple[int, int]:
        # Not the real address: shared allocations may overlap, but a read lies within one.
        region = regions[member]
        start = (region.allocation.serial << 64) + region.byte_offset
        return start, start + region.nbytes

    runs = []
    for members in overlapping((k for k, region in enumerate(regions) if region.nbytes), bounds):
        nbytes = max(bounds(member)[1] for member in members) - bounds(members[0])[0]
        runs.append(_Run(regions[members[0]]._replace(nbytes=nbytes), members))
    return runs


def read_region(resolver: Resolver, read: object) -> Region:
    """The device bytes that one entry of `read` asks for."""
    if isinstance(read, ResidentReadRange):
        return resolver.region(read.resource).part(int(read.byte_offset), int(read.byte_len))
    if isinstance(read, Array | ResidentHandle):
        return resolver.region(read)
    raise InvalidResource(
        f"A {type(read).__name__} cannot be read from the device.",
        "read a vy.Array, a slice of one, or a ResidentReadRange. "
        "Borrowed memory is written back without being asked for.",
    )


class Readout:
    """Hands the packed bytes to the caller, as arrays or into their own buffers."""

    def __init__(self, reads: Sequence[object], extents: Sequence[Extent], nbytes: int) -> None:
        self._extents = [slice(extent.start, extent.stop) for extent in extents]
        self._views: list[tuple[tuple[int, ...], np.dtype[Any], int]] = []
        self._copies: list[tuple[int, np.dtype[Any]]] = []
        for place, (read, extent) in enumerate(zip(reads, extents, strict=True)):
            shape, dtype = (
                (read.shape, read.dtype)
                if isinstance(read, Array)
                else ((extent.stop - extent.start,), DataType.U8)
            )
            self._views.append((shape, dtype.storage, extent.start))
            if extent.is_shared or dtype is DataType.BOOL:
                self._copies.append((place, dtype.numpy))
        # Slicing is several times quicker than making an array, and usually does as well.
        self._flat: np.dtype[Any] | None = None
        if len(kinds := {(len(shape), dtype) for shape, dtype, _ in self._views}) == 1:
            axes, flat = kinds.pop()
            size = flat.itemsize
            self._slices = [slice(e.start // size, e.stop // size) for e in extents]
            if axes == 1 and nbytes % size == 0 and not any(e.start % size for e in extents):
                self._flat = flat

    def arrays(self, packed: NDArray[np.uint8]) -> list[NDArray[Any]]:
        """One array for each read. No two share memory."""
        if self._flat is None:
            arrays = [np.ndarray(shape, dtype, packed, at) for shape, dtype, at in self._views]
        else:
            elements = packed.view(self._flat)
            arrays = [elements[part] for part in self._slices]
        for place, dtype in self._copies:
            arrays[place] = arrays[place].astype(dtype)
        return arrays

    def targets(self, outputs: Sequence[Any]) -> list[bytearray | memoryview]:
        """The outputs as things to assign bytes to, if every one of them can take its range."""
        if len(outputs) != len(self._extents):
            raise InvalidInput(
                f"There are {len(self._extents)} ranges but {len(outputs)} outputs.",
                "give one output for each range, such as [bytearray() for _ in ranges].",
            )
        if len(set(map(id, outputs))) != len(outputs):
            raise InvalidInput(
                "One object is the output of several ranges, so all but the last would be lost.",
                "give each range its own, as in [bytearray() for _ in ranges].",
            )
        return [
            _target(output, extent.stop - extent.start)
            for output, extent in zip(outputs, self._extents, strict=True)
        ]

    def deliver(self, packed: NDArray[np.uint8], targets: list[bytearray | memoryview]) -> None:
        """Fill the outputs that `targets` has accepted."""
        data = packed.data
        for target, extent in zip(targets, self._extents, strict=True):
            target[:] = data[extent]


def _target(output: Any, nbytes: int) -> bytearray | memoryview:
    if isinstance(output, bytearray):
        if len(output) == nbytes or _can_resize(output):
            return output
    else:
        view = byte_view(output, "An output")
        if not view.readonly and len(view) == nbytes:
            return view
    raise InvalidInput(
        f"An output, a {type(output).__name__}, cannot take its range of {nbytes:,} bytes.",
        "pass a bytearray that nothing else views, or a writable buffer of exactly that size.",
    )


def _can_resize(output: bytearray) -> bool:
    try:
        output.append(0)
    except BufferError:
        return False
    output.pop()
    return True
