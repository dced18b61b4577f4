"""Memory in blocks: arrays that overlap, such as slices of one, have a block in common."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise

import vyre_core as vy


@dataclass(eq=False)
class Block:
    """The bytes from `start` to `stop`, and the types that they are used as."""

    handle: vy.ResidentHandle
    start: int
    stop: int
    dtypes: set[vy.DataType] = field(default_factory=set)

    @property
    def nbytes(self) -> int:
        """Its size."""
        return self.stop - self.start

    @property
    def array(self) -> vy.Array:
        """All of it, along one axis. With several types, that has bytes."""
        (dtype,) = self.dtypes if len(self.dtypes) == 1 else (vy.DataType.U8,)
        return vy.Array(self.handle, dtype, (self.nbytes // dtype.itemsize,), self.start)

    def like(self, array: vy.Array, other: vy.Array) -> vy.Array:
        """What `array` is of this block, of an `other` array like the block's."""
        offset = other.byte_offset + array.byte_offset - self.start
        return vy.Array(other.handle, array.dtype, array.shape, offset)


class Blocks:
    """Those of some arrays. An empty array lies in none."""

    def __init__(self, arrays: Iterable[vy.Array]) -> None:
        self._blocks: dict[vy.ResidentHandle, list[Block]] = defaultdict(list)
        for array in sorted((each for each in arrays if each.size), key=lambda a: a.byte_offset):
            made, start = self._blocks[array.handle], array.byte_offset
            if not made or made[-1].stop <= start:
                made.append(Block(array.handle, start, start))
            made[-1].stop = max(made[-1].stop, start + array.nbytes)
            made[-1].dtypes.add(array.dtype.part if array.dtype.is_complex else array.dtype)

    def all(self) -> list[Block]:
        """In a fixed order."""
        return [block for each in self._blocks.values() for block in each]

    def of(self, array: vy.Array) -> Block | None:
        """The one in which an array lies."""
        if not array.size:
            return None
        blocks = self._blocks[array.handle]
        return blocks[bisect_right(blocks, array.byte_offset, key=lambda block: block.start) - 1]

    def under(self, arrays: Iterable[vy.Array]) -> set[Block]:
        """Those of several."""
        return {block for block in map(self.of, arrays) if block}

    def check_apart(self, backend: vy.Backend) -> None:
        """Refuse memory that has been shared twice, and so overlaps in a way that does not show."""
        arrays = [block.array for block in self.all()]
        ranges = sorted(backend.footprints([], arrays)[-1].reads, key=lambda each: each.start)
        if len(ranges) < len(arrays) or any(a.stop > b.start for a, b in pairwise(ranges)):
            raise vy.Unsupported(
                "The steps of a gradient use one piece of memory through two calls of from_dlpack.",
                "share it once, and take slices of that array.",
            )


def overlap(a: vy.Array, b: vy.Array) -> bool:
    """Whether they share a byte."""
    start, ends = max(a.byte_offset, b.byte_offset), (x.byte_offset + x.nbytes for x in (a, b))
    return a.handle is b.handle and start < min(ends)
