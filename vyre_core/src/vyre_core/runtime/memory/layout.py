"""Where the elements of a slice lie in memory."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided


class Layout(NamedTuple):
    """The place of the first element, and the step along each axis. Both count elements."""

    start: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @staticmethod
    def row_major(shape: tuple[int, ...]) -> Layout:
        """That of a whole array."""
        return Layout(0, shape, tuple([math.prod(shape[k + 1 :]) for k in range(len(shape))]))

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def is_contiguous(self) -> bool:
        """Whether the elements are one run, in order."""
        return self.size <= 1 or self.merged().strides == (1,)

    @property
    def span(self) -> slice:
        """From the lowest element to the highest."""
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        back, forth = sum(r for r in reaches if r < 0), sum(r for r in reaches if r > 0)
        return slice(self.start + back, self.start + forth + 1)

    def indexed(self, index: object) -> Layout:
        """That of a basic slice. Raises `TypeError`, `ValueError` or `IndexError` for any other."""
        parts = [_basic(part) for part in (index if isinstance(index, tuple) else (index,))]
        # NumPy slices a stand-in that has no memory. With `...` it never loads an element.
        whole = as_strided(np.empty(1, np.uint8), self.shape, self.strides)
        part = whole[(*parts,) if ... in parts else (*parts, ...)]
        moved = part.ctypes.data - whole.ctypes.data if part.size else 0
        # The stand-in's addresses may wrap around.
        return Layout(self.start + (moved + 2**63) % 2**64 - 2**63, part.shape, part.strides)

    def merged(self) -> Layout:
        """The same elements in the same order, on the fewest axes, but at least one."""
        axes: list[tuple[int, int]] = []
        for length, stride in zip(self.shape, self.strides, strict=True):
            if axes and axes[-1][1] == length * stride:
                axes[-1] = axes[-1][0] * length, stride
            elif length != 1:
                axes.append((length, stride))
        shape, strides = zip(*axes or [(1, 1)], strict=True)
        return Layout(self.start, shape, strides)

    def pieces(self, most_elements: int, longest_span: int) -> Iterator[Layout]:
        """The elements in order, in merged parts that keep to the limits."""
        if not self.size:
            return
        whole, span = self.merged(), self.span
        if self.size <= most_elements and span.stop - span.start <= longest_span:
            yield whole
            return
        half = whole.shape[0] // 2
        for rows in slice(half), slice(half, None):
            yield from whole.indexed(rows).pieces(most_elements, longest_span)


def _basic(part: Any) -> Any:
    if part is None or part is ... or isinstance(part, slice):
        return part
    if isinstance(part, bool | np.bool_):
        raise TypeError("a truth value is a mask")
    return operator.index(part)
