"""`map_blocks`: a kernel sequence over a Dask array."""

# Much of Dask has no annotations.
# mypy: allow-untyped-calls

from __future__ import annotations

import numbers
from collections.abc import Container, Mapping, Sequence
from itertools import accumulate
from typing import Any

import dask.array as da
import numpy as np
from dask.array.overlap import ensure_minimum_chunksize, overlap
from dask.graph_manipulation import wait_on

import vyre_core as vy
from vyre_dask.blocks.cutting import uncut_fix
from vyre_dask.blocks.tasks import BlockTask, WholeTask
from vyre_dask.blocks.tracing import SEQUENCE_FIX, Round, Steps, trace
from vyre_dask.messages import pickled

# Rounds between exchanges need a deeper halo, all of it wasted work. It stays within this
# share of a block's length.
_MOST_HALO = 1 / 8


def map_blocks(
    sequence: vy.Kernel | Steps,
    array: da.Array,
    /,
    *others: da.Array,
    halo: int | Sequence[int] | Mapping[int, int] | None = None,
    rounds: int = 1,
    dtype: Any = None,
    inner: str | None = None,
) -> da.Array:
    """A lazy array of what `sequence(src, *others, dst)` writes to `dst`, block by block.

        def diffuse(src, dst):
            return [relax.step(src, dst, 0.25)]

        result = map_blocks(diffuse, field, rounds=100, inner="cuda").compute()

    The result has the bits that one backend would give for the whole array, or is refused. A
    kernel's failure is raised, in the whole array's terms, by each block that depends on it.

    `sequence` takes `vy.Array`s of the whole shape and returns steps; a kernel stands for its one
    step. `dst` starts as zeros of `dtype`, by default the array's. With `rounds`, each round's
    `dst` is the next one's `src`. Each worker opens the backend `inner` once, and keeps it.

    `halo` is needed only for an index that Vyre cannot follow, such as one that comes from data.
    It is how far that may lie from its lane, along every axis or along each, and is checked.
    """
    if not callable(sequence):
        raise vy.InvalidInput(f"The sequence is of type {type(sequence).__name__}.", SEQUENCE_FIX)
    steps = sequence.step if isinstance(sequence, vy.Kernel) else sequence
    arrays = _aligned(array, others)
    halos = _halos(halo, array.ndim)
    element = _element(array.dtype if dtype is None else dtype)
    if not _is_count(rounds) or rounds < 1:
        raise vy.InvalidInput(f"rounds is {rounds!r}.", "give an integer, 1 or more.")
    if rounds > 1 and element is not _element(array.dtype):
        raise vy.InvalidInput(
            f"A round turns {array.dtype} into {element.numpy}, so no other can follow it.",
            "convert the array first, or run one round.",
        )
    meta = np.empty((0,) * array.ndim, element.numpy)
    split = {axis: halos[axis] for axis, count in enumerate(array.numblocks) if count > 1}
    result: da.Array
    if not split or not array.size:
        whole = [each.rechunk(-1) for each in arrays]
        # What the sequence refers to may change before the result is computed.
        frozen = pickled(steps, "The sequence")
        result = da.map_blocks(WholeTask(frozen, rounds, element, inner), *whole, meta=meta)
        return result
    if max(array.shape) >= 1 << 32:
        raise vy.Unsupported(
            f"The array's shape is {array.shape}, and a kernel's axes are shorter than 2^32.",
            "reshape it into rows, and give the kernel two axes.",
        )
    round_ = trace(steps, array.shape, [*(_element(a.dtype) for a in arrays), element], split)
    if round_.writes_others and rounds > 1:
        raise vy.Unsupported(
            "The sequence writes one of its other arrays, and only dst goes on to the next round.",
            f"run one round in each call, or {uncut_fix()}",
        )
    at_once = _rounds_at_once(array, round_, rounds)
    result = arrays[0]
    for done in range(0, rounds, at_once):
        now = min(at_once, rounds - done)
        chunks, depths = _blocks(result, list(round_.reach * now), round_.periodic)
        edges = [(0, *accumulate(lengths)) for lengths in chunks]
        # Without padding at the array's edges, kernels meet them just as on a single backend.
        ends = {k: "periodic" if k in round_.periodic else "none" for k in range(array.ndim)}
        held = [
            overlap(each.rechunk(chunks), dict(enumerate(depths)), ends, allow_rechunk=False)
            for each in (result, *arrays[1:])
        ]
        task = BlockTask(round_, now, element, inner, edges, depths, [a.dtype for a in arrays])
        result = da.map_blocks(task, *held, chunks=chunks, meta=meta)
        if round_.checks_stores:
            # Any block may find that a store of its own was meant for this one.
            result = wait_on(result)
    return result


def _blocks(
    array: da.Array, reach: Sequence[int], periodic: Container[int]
) -> tuple[tuple[Any, ...], list[int]]:
    """The chunks, with those that are thinner than the halo merged, and the halo on each axis."""

    def merged(axis: int) -> Any:
        depth, size = reach[axis], array.shape[axis]
        lengths = ensure_minimum_chunksize(min(max(depth, 1), size), array.chunks[axis])
        # A block that wraps around must not hold an element twice.
        return (size,) if axis in periodic and max(lengths) + 2 * depth > size else lengths

    chunks = tuple(map(merged, range(array.ndim)))
    return chunks, [int(d) if len(c) > 1 else 0 for d, c in zip(reach, chunks, strict=True)]


def _aligned(array: da.Array, others: Sequence[da.Array]) -> list[da.Array]:
    """All the arrays, cut into the same blocks."""
    for each in (array, *others):
        if not isinstance(each, da.Array):
            raise vy.InvalidInput(
                f"A {type(each).__name__} is not a Dask array.", "pass dask.array.from_array(data)."
            )
        if np.isnan(each.size):
            raise vy.InvalidInput(
                f"An array's shape is not known: {each.shape}.", "call its compute_chunk_sizes()."
            )
        if each.shape != array.shape:
            raise vy.InvalidInput(
                f"An array's shape is {each.shape}, and the first one's is {array.shape}.",
                "give arrays of one shape.",
            )
        _element(each.dtype)
    return [array, *(other.rechunk(array.chunks) for other in others)]


def _halos(halo: Any, axes: int) -> Sequence[int | None]:
    if halo is None:
        return [None] * axes
    if isinstance(halo, Mapping) and halo.keys() <= set(range(-axes, axes)):
        halo = [halo.get(axis, halo.get(axis - axes, 0)) for axis in range(axes)]
    halos = list(halo) if isinstance(halo, Sequence) else [halo] * axes
    if len(halos) != axes or not all(map(_is_count, halos)):
        raise vy.InvalidInput(
            f"The halo is {halo!r}.",
            f"give an integer, 0 or more, or {axes} of them, or a dict by axis.",
        )
    return list(map(int, halos))


def _element(dtype: object) -> vy.DataType:
    for element in (*vy.DataType, vy.DataType.F16, vy.DataType.BF16):
        if dtype is element or dtype in (element.numpy, element.numpy.newbyteorder()):
            return element
    raise vy.InvalidInput(
        f"A block has no type for {dtype!r}.",
        "use bool, integers or floats. Stack the parts of complex numbers as vectors of two.",
    )


def _is_count(value: object) -> bool:
    return isinstance(value, numbers.Integral) and int(value) >= 0


def _rounds_at_once(array: da.Array, round_: Round, rounds: int) -> int:
    """How many rounds a block runs before it hears from its neighbours again."""
    pairs = zip(array.chunksize, round_.reach, strict=True)
    most = [int(length * _MOST_HALO) // reach for length, reach in pairs if reach]
    return max(1, min([rounds, *most]))
