"""The Dask tasks of `map_blocks`, which run on a backend that each worker keeps."""

from __future__ import annotations

import pickle
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import vyre_core as vy
from vyre_dask.blocks.cutting import uncut_fix
from vyre_dask.blocks.stand_in import Memory
from vyre_dask.blocks.steps import Block, steps_on
from vyre_dask.blocks.tracing import Round, steps_of
from vyre_dask.worker.inner import open_inner

_backends: dict[str | None, vy.Backend] = {}
_opening = threading.Lock()


@dataclass(frozen=True)
class WholeTask:
    """All the rounds, for an array that is one block. The `sequence` is pickled."""

    __name__ = "vyre"  # Dask names the tasks after this.

    sequence: bytes
    rounds: int
    element: vy.DataType
    inner: str | None

    def __call__(self, *arrays: NDArray[Any]) -> NDArray[Any]:
        with _backend(self.inner) as backend:
            return self._run(backend, arrays)

    def _run(self, backend: vy.Backend, arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
        src, *others = map(backend.array, arrays)
        dst = backend.zeros(src.shape, self.element)
        sequence = pickle.loads(self.sequence)
        for _ in range(self.rounds):
            backend.run([_cleared(dst), *steps_of(sequence, [src, *others, dst])])
            src, dst = dst, src
        return src.numpy()


@dataclass(frozen=True)
class BlockTask:
    """Some rounds on a block and its halo, as one call. `edges` are where each axis is cut."""

    __name__ = "vyre"

    round: Round
    rounds: int
    element: vy.DataType
    inner: str | None
    edges: Sequence[Sequence[int]]
    depths: Sequence[int]
    dtypes: Sequence[np.dtype[Any]]

    def __call__(self, *arrays: NDArray[Any], block_id: tuple[int, ...]) -> NDArray[Any]:
        own = [range(*cuts[k : k + 2]) for cuts, k in zip(self.edges, block_id, strict=True)]
        held = [
            range(max(0, part.start - depth), min(cuts[-1], part.stop + depth))
            for part, depth, cuts in zip(own, self.depths, self.edges, strict=True)
        ]
        for block, dtype in zip(arrays, self.dtypes, strict=True):
            _check_block(block, tuple(map(len, held)), dtype)
        with _backend(self.inner) as backend:
            result, too_far = self._run(backend, arrays, held, own)
        if too_far.any():
            axis = int(too_far.argmax())
            raise vy.InvalidInput(
                f"A step reaches {too_far[axis]:,} elements along axis {axis}, past the halo.",
                f"give a halo of at least {too_far[axis]} there, or {uncut_fix(axis)}",
            )
        pairs = zip(own, held, strict=True)
        return result[tuple(slice(o.start - h.start, o.stop - h.start) for o, h in pairs)]

    def _run(
        self,
        backend: vy.Backend,
        arrays: Sequence[NDArray[Any]],
        held: Sequence[range],
        own: Sequence[range],
    ) -> list[NDArray[Any]]:
        first, *others = map(backend.array, arrays)
        second, *scratch = (
            backend.zeros(first.shape, dtype) for dtype in (self.element, *self.round.scratch)
        )
        tables = [_table(backend, memory) for memory in self.round.tables]
        shape, too_far = tuple(cuts[-1] for cuts in self.edges), backend.zeros(len(own), vy.u32)

        def one_round(src: vy.Array, dst: vy.Array) -> list[vy.Step]:
            block = Block(shape, held, own, [src, *others, dst, *scratch], tables, too_far)
            steps = steps_on(self.round.steps, block, np.zeros(len(own), object), 0)
            return [*map(_cleared, (dst, *scratch)), *steps]

        there = one_round(first, second)
        pairs, is_odd = divmod(self.rounds, 2)
        steps = [vy.repeat(there + one_round(second, first), pairs)] if pairs else []
        if is_odd:
            steps += there
        return backend.run(steps, read=[second if is_odd else first, too_far])


def _check_block(block: NDArray[Any], shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    """Dask does not hold a block to what its array declares."""
    if block.shape != shape or dtype not in (block.dtype, block.dtype.newbyteorder()):
        raise vy.InvalidInput(
            f"A block, with its halo, is {block.dtype}{list(block.shape)}, but its Dask array "
            f"declares {dtype}{list(shape)}.",
            "give the true dtype= and chunks= to the Dask operation that made it.",
        )


@contextmanager
def _backend(inner: str | None) -> Iterator[vy.Backend]:
    with _opening:
        if inner not in _backends:
            _backends[inner] = open_inner(inner)
        backend = _backends[inner]
    try:
        yield backend
    except vy.DeviceLost:
        _backends.pop(inner, None)
        raise
    finally:
        # Dropped arrays are freed by the backend's next call, and there may be no other.
        backend.stats()


def _cleared(array: vy.Array) -> vy.Step:
    return vy.fill(array, array.dtype.from_bits(0))


def _table(backend: vy.Backend, memory: Memory) -> vy.Array:
    table = backend.zeros(memory.nbytes, vy.u8)
    for byte_offset, data in memory.uploads:
        backend.upload_resident(table, data, byte_offset)
    return table
