"""The launches that convert an array, and that move a slice with gaps to or from one without."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeVar

from vyre_core.plan.builtins import BUILTIN_LANES, cast_program, strided_program
from vyre_core.runtime.conversions import conversion
from vyre_core.runtime.memory.array import Array, StridedArray
from vyre_core.runtime.memory.layout import Layout
from vyre_core.runtime.moves import Copy
from vyre_core.runtime.steps import Readable, ResidentDispatchStep, Step

S = TypeVar("S")

# A buffer has fewer than 2^32 elements, but an array may have more.
_LONGEST = 1 << 31


def copying(src: Array, dst: Array) -> list[Step]:
    """Steps that copy between arrays of one shape and type, of which one may have gaps."""
    if isinstance(src, StridedArray):
        return list(_strided(src, dst, scatters=False))
    if isinstance(dst, StridedArray):
        return list(_strided(dst, src, scatters=True))
    return [Copy(src, dst)]


def casting(src: Array, dst: Array) -> list[Step]:
    """Steps that convert the elements of `src` to those of `dst`. Neither has gaps."""
    is_encoded, most = src.dtype.is_encoded or dst.dtype.is_encoded, _most_lanes(src) // 2
    program = (conversion if is_encoded else cast_program)(src.dtype, dst.dtype)
    starts = range(0, src.size, most)
    pieces = ([a.reshape(-1)[first : first + most] for a in (src, dst)] for first in starts)
    return [ResidentDispatchStep(program, piece, lanes=piece[0].size) for piece in pieces]


def gathered(
    steps: tuple[S, ...], reads: tuple[Readable, ...]
) -> tuple[tuple[S | Step, ...], tuple[Readable, ...]]:
    """The same call, with last steps that gather each read with gaps into a new array."""
    gathers, plain = list[Step](), list(reads)
    for place, read in enumerate(reads):
        if isinstance(read, StridedArray):
            plain[place] = packed = read.backend.empty(read.shape, read.dtype)
            gathers += copying(read, packed)
    return (*steps, *gathers), tuple(plain)


def _strided(sparse: StridedArray, dense: Array, scatters: bool) -> Iterator[Step]:
    word, first = sparse.dtype.unsigned, 0
    spread, packed = sparse._whole.view(word), dense.reshape(-1).view(word)
    layout = sparse._layout
    if word.itemsize < sparse.dtype.itemsize:
        doubled = (2 * stride for stride in layout.strides)
        layout = Layout(2 * layout.start, (*layout.shape, 2), (*doubled, 1))
    for piece in layout.pieces(_most_lanes(dense), _LONGEST):
        span, strides = piece.span, [stride % (1 << 32) for stride in piece.strides]
        yield ResidentDispatchStep(
            strided_program(word, len(piece.shape), scatters),
            [spread[span], packed[first : first + piece.size]],
            scalars=[piece.start - span.start, *strides, *piece.shape[1:]],
            lanes=piece.size,
        )
        first += piece.size


def _most_lanes(array: Array) -> int:
    return int(min(_LONGEST, array.backend.device.limits.max_grid[0] * BUILTIN_LANES))
