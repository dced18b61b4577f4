"""Reads steps into trees."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

import vyre_core as vy
from vyre_autodiff.kernels import refusals
from vyre_autodiff.steps import moves
from vyre_autodiff.steps.blocks import overlap
from vyre_autodiff.steps.tree import Launch, Repeat, Scalar, Swap, Tree, When
from vyre_core import plugin

_ON_HOST = "it writes an array of the host's", "put that on the device with backend.array."


class Reader:
    """Reads steps that a backend has accepted. `uploads` has a device copy of each host array."""

    def __init__(self, backend: vy.Backend) -> None:
        self._backend = backend
        self.uploads: dict[int, tuple[vy.Array, Any]] = {}

    def trees(self, steps: Sequence[Any]) -> list[Tree]:
        """Those of a list of steps."""
        return [tree for step in plugin.check_steps(steps) for tree in self._trees(step)]

    def _trees(self, step: vy.Step) -> Iterator[Tree]:
        if isinstance(step, plugin.Repeat):
            flag, rounds = (self._word(each, True) for each in (step.while_set, step.rounds))
            body = self.trees([*([] if flag is None else [vy.fill(flag, 0)]), step.steps])
            yield Repeat(body, step.times, flag, rounds)
        elif isinstance(step, plugin.When):
            yield When(self.trees(step.steps), [self._array(step.flag, vy.u32, False).reshape(1)])
        elif isinstance(step, plugin.Swap):
            pair = self._pair(step.a, step.b, True)
            yield Swap(pair, pair)
        elif isinstance(step, plugin.Copy):
            yield from self._copy(*self._pair(step.src, step.dst, False))
        elif isinstance(step, plugin.Fill):
            yield from self._fill(self._array(step.array, vy.u8, True), step.value)
        else:
            assert isinstance(step, vy.ResidentDispatchStep)
            yield from self._launch(step)

    def _array(self, resource: Any, dtype: Any, is_written: bool) -> vy.Array:
        """Plain bytes get the type."""
        if isinstance(resource, vy.Array):
            return resource
        if isinstance(resource, vy.ResidentHandle):
            return vy.Array(resource, dtype, (resource.nbytes // dtype.itemsize,))
        if is_written:
            cause, fix = _ON_HOST
            raise vy.Unsupported(f"A step cannot be differentiated: {cause}.", fix)
        is_bytes = isinstance(resource, bytes | bytearray | memoryview)
        if id(resource) not in self.uploads:
            host = np.frombuffer(resource, np.uint8) if is_bytes else np.asarray(resource)
            self.uploads[id(resource)] = self._backend.array(host), host
        array = self.uploads[id(resource)][0]
        return self._array(array.handle, dtype, False) if is_bytes else array

    def _word(self, resource: Any, is_written: bool) -> vy.Array | None:
        return None if resource is None else self._array(resource, vy.u32, is_written).reshape(1)

    def _pair(self, a: Any, b: Any, writes_both: bool) -> list[vy.Array]:
        dtype = next((each.dtype for each in (a, b) if isinstance(each, vy.Array)), vy.u8)
        first, second = self._array(a, dtype, writes_both), self._array(b, dtype, True)
        return [first, second.reshape(-1).view(first.dtype).reshape(first.shape)]

    def _copy(self, src: vy.Array, dst: vy.Array) -> Iterator[Launch]:
        if overlap(src, dst):
            between = self._backend.zeros_like(src)
            yield from (*self._copy(src, between), *self._copy(between, dst))
        elif src.dtype.part.is_float:
            for launch in self._launch(moves.copying(parts(src), parts(dst))):
                launch.step = vy.copy(src, dst)
                yield launch
        else:
            yield Launch(vy.copy(src, dst), [src], [dst])

    def _fill(self, array: vy.Array, value: Scalar) -> Iterator[Launch]:
        if array.dtype.part.is_float:
            yield from self._launch(moves.filling(array, value))
        else:
            yield Launch(
                vy.fill(array, value), [value] if isinstance(value, vy.Array) else [], [array]
            )

    def _launch(self, step: vy.ResidentDispatchStep) -> Iterator[Launch]:
        program, declared = step.program, len(step.program.scalars)
        sizes, resources, arrays = iter(step.scalars[declared:]), [], []
        for buffer, resource in zip(program.bound_buffers, step.resources, strict=True):
            dtype = buffer.encoding or buffer.dtype
            is_on_device = isinstance(resource, vy.Array | vy.ResidentHandle)
            if buffer.name in program.written and not is_on_device:
                raise refusals.of_buffer(program, buffer.name, *_ON_HOST)
            resources.append(self._array(resource, dtype, False))
            given = tuple(islice(sizes, buffer.rank)) if buffer.rank > 1 else ()
            arrays.append(_as_bound(resources[-1], buffer, given))
        pairs = list(zip(program.bound_buffers, arrays, strict=True))
        writes = [array for buffer, array in pairs if buffer.name in program.written]
        if isinstance(step, plugin.NativeStep):
            yield Launch(step, arrays, writes, program)
            return
        # These are read when the step starts.
        words: list[Scalar] = [*step.scalars[:declared], self._word(step.limit, False)]
        for place, word in enumerate(words):
            if isinstance(word, vy.Array) and any(overlap(word, each) for each in writes):
                words[place] = self._backend.zeros_like(word)
                yield from self._copy(word, words[place])
        *scalars, limit = words
        reads = [array for buffer, array in pairs if buffer.name in moves.loaded(program)]
        reads += [word for word in words if isinstance(word, vy.Array)]
        workgroup, lanes = _geometry(step, arrays)
        values = [*scalars, *step.scalars[declared:]]
        step = vy.ResidentDispatchStep(program, resources, None, workgroup, values, lanes, limit)
        program = moves.with_workgroup(program, workgroup)
        yield Launch(
            step, reads, writes if all(lanes) else [], program, arrays, scalars, lanes, limit
        )


def _as_bound(array: vy.Array, buffer: vy.BufferDecl, given: Any) -> vy.Array:
    """The elements that a buffer has of an array, in the buffer's shape."""
    array = parts(array)
    if array.dtype is not buffer.dtype and array.dtype is not vy.DataType.BOOL8:
        array = array.reshape(-1).view(buffer.dtype).reshape(array.shape if buffer.rank > 1 else -1)
    elif buffer.dtype is vy.DataType.U8 and array.dtype is vy.DataType.BOOL8:
        array = array.view(buffer.dtype)
    if buffer.rank == 1:
        return array.reshape(-1)[: buffer.count]
    shape = given or (1,) * (buffer.rank - array.ndim) + array.shape
    return array.reshape(-1)[: math.prod(shape)].reshape(shape)


def _geometry(
    step: vy.ResidentDispatchStep, arrays: Sequence[vy.Array]
) -> tuple[tuple[int, int, int], tuple[int, int, int]]:
    """The workgroup and the lanes."""

    def triple(sizes: Any) -> tuple[int, int, int]:
        x, y, z, *_ = *map(int, np.atleast_1d(sizes)), 1, 1
        return x, y, z

    workgroup = triple(step.workgroup_override or step.program.workgroup)
    if step.lanes is not None:
        return workgroup, triple(step.lanes)
    covering = -(-max((each.size for each in arrays), default=0) // workgroup[0])
    grid = triple(covering if step.grid_override is None else step.grid_override)
    return workgroup, triple(np.multiply(grid, workgroup))


def parts(array: vy.Array) -> vy.Array:
    """A complex array as one of floats, with a further axis. Any other stays as it is."""
    if not array.dtype.is_complex:
        return array
    return array.reshape(-1).view(array.dtype.part).reshape(*(array.shape or (1,)), 2)
