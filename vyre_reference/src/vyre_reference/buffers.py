"""Buffers as lanes see them: indices become addresses, and those outside touch nothing."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from vyre_core import BufferDecl, DataType
from vyre_core.plugin import Binding
from vyre_reference import atomics
from vyre_reference.grid import Chunk
from vyre_reference.lanes import Lanes
from vyre_reference.values import Indices, Values, canonical, per_lane, subset, unsigned


class Buffer:
    """`length` elements that a program can index, in an array of some `shape`.

    Workgroup memory and local arrays hold a copy for every `sharers` consecutive lanes, end to
    end in `elements`. A bound buffer has one copy for all lanes, and `sharers` is None.
    """

    __slots__ = ("dtype", "elements", "length", "shape", "sharers")

    def __init__(
        self, elements: Values, dtype: DataType, shape: tuple[int, ...], sharers: int | None
    ) -> None:
        self.elements = elements
        self.dtype = dtype
        self.shape = shape
        self.length = math.prod(shape)
        self.sharers = sharers

    @staticmethod
    def bound(binding: Binding) -> Buffer:
        """A view of a binding's bytes, so that overlapping bindings see each other's stores."""
        dtype, length = binding.dtype, binding.length
        elements = np.ndarray(length, dtype.storage, binding.memory, binding.byte_offset)
        return Buffer(elements, dtype, binding.shape or (length,), None)

    @staticmethod
    def scratch(declared: BufferDecl, chunk: Chunk) -> Buffer:
        """Zeroed workgroup memory, or zeroed local arrays, for the lanes of a chunk."""
        sharers = chunk.workgroup_lanes if declared.kind == "workgroup" else 1
        length = declared.count or 0
        copies = -(-chunk.size // sharers)
        elements = np.zeros(copies * length, declared.dtype.storage)
        return Buffer(elements, declared.dtype, declared.shape or (length,), sharers)

    def flat(self, indices: Sequence[Values]) -> Values:
        """Each lane's place in row-major order, or -1 if an index lies outside its axis."""
        # As unsigned, a negative index is huge. One of 32 bits is tested before it is widened.
        given = [each if each.itemsize >= 4 else each.astype(np.int32) for each in indices]
        flat: Values = given[0].astype(np.int64)
        outside = unsigned(given[0]) >= _bound(given[0], self.shape[0])
        for index, size in zip(given[1:], self.shape[1:], strict=True):
            flat *= size
            flat = np.add(flat, index, dtype=np.int64, casting="unsafe")
            outside = outside | (unsigned(index) >= _bound(index, size))
        if outside.any():
            flat[outside] = -1
        return flat

    def locate(self, lanes: Lanes, index: Values) -> tuple[Indices, Values | None]:
        """The addresses in `elements` of the lanes whose index is inside, and a mask of those.

        The mask is None if all are inside. Lanes that share an address may give it only once.
        """
        addresses = index.astype(np.int64, copy=False)
        inside = unsigned(addresses) < self.length  # As unsigned, a negative index is huge.
        if self.sharers is not None:
            addresses = addresses + lanes.positions // self.sharers * self.length
        if np.count_nonzero(inside) == inside.size:
            return addresses, None
        inside = per_lane(inside, addresses.size)
        return addresses[inside], inside

    def load(self, chunk: Chunk, lanes: Lanes, index: Values) -> Values:
        """Each lane's element, or 0."""
        if (span := self._span(chunk, index)) is not None:
            loaded = self.elements[span].copy()
        else:
            addresses, inside = self.locate(lanes, index)
            loaded = with_zeros_outside(self.elements.take(addresses), inside)
        return loaded.astype(bool) if self.dtype is DataType.BOOL else loaded

    def store(self, chunk: Chunk, lanes: Lanes, index: Values, values: Values) -> None:
        """Write each lane's value, unless its index is outside."""
        values = canonical(values)
        if (span := self._span(chunk, index)) is not None:
            self.elements[span] = values
            return
        addresses, inside = self.locate(lanes, index)
        if not addresses.size:
            return
        if inside is not None:
            values = subset(values, inside)
        self.elements[addresses] = values[-1:] if addresses.size == 1 else values

    def atomic(
        self, op: str, lanes: Lanes, index: Values, operands: Sequence[Values], wants_old: bool
    ) -> atomics.Outcome:
        """Apply an atomic in every lane whose index is inside. The others get 0."""
        addresses, inside = self.locate(lanes, per_lane(index, lanes.count))
        if not addresses.size:
            return atomics.Outcome(np.zeros(1, self.elements.dtype))
        if inside is not None:
            operands = [subset(operand, inside) for operand in operands]
        operands = [per_lane(canonical(operand), addresses.size) for operand in operands]
        outcome = atomics.apply(op, self.elements, addresses, operands, wants_old)
        if outcome.old is None:
            return outcome
        return atomics.Outcome(with_zeros_outside(outcome.old, inside), outcome.beaten)

    def _span(self, chunk: Chunk, index: Values) -> slice | None:
        """The slice that stands for the commonest index, which saves a gather or a scatter."""
        span = chunk.as_slice(index) if self.sharers is None else None
        return span if span is not None and span.stop <= self.length else None


def with_zeros_outside(values: Values, inside: Values | None) -> Values:
    """The values of the lanes that are `inside`, with a 0 for each of the others."""
    if inside is None:
        return values
    padded = np.zeros(inside.size, values.dtype)
    padded[inside] = values
    return padded


def _bound(index: Values, size: int) -> int:
    """The least index that is outside, when read as unsigned."""
    return min(size, 1 << 31) if index.dtype == np.int32 else size
