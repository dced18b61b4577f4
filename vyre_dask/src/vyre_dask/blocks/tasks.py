"""The Dask tasks of `map_blocks`, which run on a backend that each worker keeps."""

from __future__ import annotations

import pickle
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import vyre_core as vy
from vyre_dask.blocks.cutting import uncut_fix
from vyre_dask.blocks.failing import restated
from vyre_dask.blocks.stand_in import Memory
from vyre_dask.blocks.steps import Block, Time, must_unroll, repeated, steps_on
from vyre_dask.blocks.tracing import Round, steps_of
from vyre_dask.worker.inner import open_inner

_backends: dict[str | None, tuple[vy.Backend, threading.Lock]] = {}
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
            # Apart, so that a failure has the sequence's own step number.
            backend.run([_cleared(dst)])
            backend.run(steps_of(sequence, [src, *others, dst]))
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
        held = [self._held(*pair) for pair in enumerate(own)]
        for block, dtype in zip(arrays, self.dtypes, strict=True):
            _check_block(block, tuple(map(len, held)), dtype)
        with _backend(self.inner) as backend:
            result = self._run(backend, arrays, held, own)
        pairs = zip(own, held, strict=True)
        return result[tuple(slice(o.start - h.start, o.stop - h.start) for o, h in pairs)]

    def _held(self, axis: int, own: range) -> range:
        start, stop = own.start - self.depths[axis], own.stop + self.depths[axis]
        if axis in self.round.periodic:
            return range(start, stop)
        return range(max(0, start), min(self.edges[axis][-1], stop))

    def _run(
        self,
        backend: vy.Backend,
        arrays: Sequence[NDArray[Any]],
        held: Sequence[range],
        own: Sequence[range],
    ) -> NDArray[Any]:
        first, *others = map(backend.array, arrays)
        second, *scratch = (
            backend.zeros(first.shape, dtype) for dtype in (self.element, *self.round.scratch)
        )
        tables = [_table(backend, memory) for memory in self.round.tables]
        shape, too_far = tuple(cuts[-1] for cuts in self.edges), backend.zeros(len(own), vy.u32)

        def one_round(src: vy.Array, dst: vy.Array, time: Time) -> list[vy.Step]:
            block = Block(shape, held, own, [src, *others, dst, *scratch], tables, too_far)
            return [*map(_cleared, (dst, *scratch)), *steps_on(self.round.steps, block, time)]

        def two_rounds(time: Time, _: int | None) -> list[vy.Step]:
            return one_round(first, second, time.before(reach)) + one_round(second, first, time)

        reach, (pairs, is_odd) = self.round.reach, divmod(self.rounds, 2)
        end, unrolls = Time(0 * reach, 0 * reach, 0), must_unroll(self.round.steps)
        steps = (
            repeated(two_rounds, pairs, 2 * reach, end.before(is_odd * reach), unrolls)
            if pairs
            else []
        )
        steps += one_round(first, second, end) if is_odd else []
        try:
            result, needed = backend.run(steps, read=[second if is_odd else first, too_far])
        except vy.CheckFailed as error:
            # A lane that has reached past the halo has gone on with wrong data.
            _check_halo(too_far.numpy())
            raise restated(error, self.round.sources) from None
        _check_halo(needed)
        return result


def _check_halo(needed: NDArray[np.uint32]) -> None:
    if needed.any():
        axis = int(needed.argmax())
        raise vy.InvalidInput(
            f"A step reaches {needed[axis]:,} elements along axis {axis}, past the halo.",
            f"give a halo of at least {needed[axis]} there, or {uncut_fix(axis)}",
        ) from None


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
    """The worker's backend, for one task at a time, so that none gets another's failure."""
    with _opening:
        if inner not in _backends:
            _backends[inner] = open_inner(inner), threading.Lock()
        backend, lock = _backends[inner]
    with lock:
        try:
            yield backend
        except vy.DeviceLost:
            _backends.pop(inner, None)
            raise
        except Exception:
            # The sequence may have raised after a launch that has failed.
            with suppress(vy.BackendError):
                backend.synchronize()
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
