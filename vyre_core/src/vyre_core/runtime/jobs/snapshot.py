"""Lays the memory of a call out as a job's memories, and copies what it holds."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from vyre_core.formats.manifest import View
from vyre_core.ir.types import DataType, word_type
from vyre_core.runtime.backend import Backend
from vyre_core.runtime.memory.array import Array, StridedArray
from vyre_core.runtime.memory.heap import Allocation, ResidentHandle
from vyre_core.runtime.memory.overlaps import overlapping
from vyre_core.runtime.resolve import Region, Resolver

_WIDEST_ELEMENT = 8


class Snapshot:
    """Allocations that overlap, as shared ones can, become one memory, and so does each loan.

    A memory holds zeros outside the views that have been taken of it: those bytes are the user's,
    but not the call's.
    """

    def __init__(self, resolver: Resolver) -> None:
        self._resolver = resolver
        self._handles: dict[Allocation, ResidentHandle] = {}
        self._places: dict[Allocation, tuple[int, int]] = {}
        self._types: dict[int, DataType] = {}
        self._viewed: set[tuple[int, int, int]] = set()
        self._slices: list[StridedArray] = []
        self.sizes: list[int] = []
        resident = [each for each in resolver.allocations if not each.is_scratch]
        # In order of age, since addresses change from run to run and the file should not.
        groups = overlapping(resident, Allocation.bounds)
        for group in sorted(groups, key=lambda g: min(a.serial for a in g)):
            self._add(group)
        for loan in resolver.loans.values():
            self._add([loan.region.allocation])

    def _add(self, group: list[Allocation]) -> None:
        # Padding at the front keeps every element as aligned as it was.
        base = group[0].address - group[0].address % _WIDEST_ELEMENT
        for allocation in group:
            self._places[allocation] = len(self.sizes), allocation.address - base
        self.sizes.append(max(each.address + each.nbytes for each in group) - base)

    def region(self, resource: object) -> Region:
        """The bytes of a resource of the call."""
        handle = resource.handle if isinstance(resource, Array) else resource
        region = self._resolver.region(resource)
        if isinstance(handle, ResidentHandle):
            self._handles[region.allocation] = handle
        return region

    def view(self, region: Region, dtype: DataType, shape: tuple[int, ...] | None = None) -> View:
        """A region as an array: by default, one axis of the whole elements that fit."""
        memory, start = self._places[region.allocation]
        self._types.setdefault(memory, dtype)
        lengths = [region.nbytes // dtype.itemsize] if shape is None else list(shape)
        return self._view(memory, start + region.byte_offset, dtype, lengths)

    @contextmanager
    def keeping_only(self, slices: Iterable[StridedArray]) -> Iterator[None]:
        """Of the views that are taken meanwhile, keep these slices' elements and not their gaps."""
        viewed = set(self._viewed)
        yield
        self._viewed = viewed
        self._slices += slices

    def whole_memories(self) -> list[View]:
        """A view of every byte of each memory, in the type that it was first used as if it can."""
        views = []
        for memory, nbytes in enumerate(self.sizes):
            dtype = self._types[memory]
            if dtype is DataType.BOOL or nbytes % dtype.itemsize:
                dtype = word_type(nbytes)
            views.append(self._view(memory, 0, dtype, [nbytes // dtype.itemsize]))
        return views

    def _view(self, memory: int, offset: int, dtype: DataType, shape: list[int]) -> View:
        view = View(memory=memory, offset=offset, type=dtype, shape=shape)
        self._viewed.add((memory, offset, offset + view.nbytes))
        return view

    def download(self, backend: Backend) -> tuple[bytes, ...]:
        """What each memory holds now within its views."""
        # One plain read each: the job may be the report of a backend that mixes up ranges.
        pieces = {
            allocation: backend.run((), read=[handle])[0].data
            for allocation, handle in self._handles.items()
        }
        for loan in self._resolver.loans.values():
            pieces[loan.region.allocation] = loan.source.contents()
        memories = [bytearray(nbytes) for nbytes in self.sizes]
        for allocation, data in pieces.items():
            memory, start = self._places[allocation]
            memories[memory][start : start + len(data)] = data
        slices = [self._elements(each, memories) for each in self._slices]
        kept = [elements.copy() for elements in slices]
        self._clear_unviewed(memories)
        for elements, values in zip(slices, kept, strict=True):
            elements[...] = values
        return tuple(map(bytes, memories))

    def _elements(self, array: StridedArray, memories: list[bytearray]) -> NDArray[np.generic]:
        memory, start = self._places[array.handle._allocation]
        (first, shape, strides), word = array._layout, np.dtype(f"V{array.dtype.itemsize}")
        start += array._whole.byte_offset + first * word.itemsize
        return np.ndarray(
            shape, word, memories[memory], start, [word.itemsize * s for s in strides]
        )

    def _clear_unviewed(self, memories: list[bytearray]) -> None:
        ends = {(memory, nbytes, nbytes) for memory, nbytes in enumerate(self.sizes)}
        reached = [0] * len(memories)
        for memory, start, stop in sorted(self._viewed | ends):
            np.frombuffer(memories[memory], np.uint8)[reached[memory] : start] = 0
            reached[memory] = max(reached[memory], stop)
