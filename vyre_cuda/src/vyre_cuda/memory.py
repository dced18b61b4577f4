"""Device memory, and sharing it with CuPy, PyTorch, JAX and Numba."""

from __future__ import annotations

import weakref
from copy import copy as shallow_copy
from dataclasses import dataclass
from functools import partial
from typing import Any

import cupy
import numpy as np
from cuda.bindings import driver as cu

from vyre_core.plugin import Adopted
from vyre_cuda import dlpack
from vyre_cuda.calls import Current, await_event
from vyre_cuda.context import Context


@dataclass(eq=False, slots=True)
class DeviceMemory:
    """An address, and the object that keeps the memory there from being reused."""

    ptr: int
    owner: Any
    is_adopted: bool = False
    is_writable: bool = True


class _Lease:
    """Holds pooled memory for as long as Vyre or another library refers to it.

    The other library's work is on streams that Vyre cannot see, so the memory goes back to the
    pool only after the whole device has been waited for.
    """

    def __init__(self, context: Context, pooled: object) -> None:
        weakref.finalize(self, context.retired.append, partial(_wait_and_drop, context, pooled))


def _wait_and_drop(context: Context, pooled: object) -> None:
    context.wait()  # Unlike the next call, this sees Ctrl-C.
    cu.cuCtxSynchronize()


class Exposed:
    """Device memory as other libraries take it, ordered after the work queued at that moment."""

    def __init__(
        self,
        context: Context,
        memory: DeviceMemory,
        byte_offset: int,
        dtype: np.dtype[Any],
        shape: tuple[int, ...],
    ) -> None:
        self._context = context
        self._is_writable = memory.is_writable
        context.is_seen_outside = True
        if not memory.is_adopted and not isinstance(memory.owner, _Lease):
            memory.owner = _Lease(context, memory.owner)
        nbytes = int(np.prod(shape)) * dtype.itemsize
        held = cupy.cuda.UnownedMemory(
            memory.ptr + byte_offset, nbytes, memory.owner, context.ordinal
        )
        self._view = cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(held, 0))
        # Adopted memory may be managed, which DLPack counts as another kind of device.
        self._device: tuple[int, int] = self._view.__dlpack_device__()

    def __getitem__(self, index: Any) -> Exposed:
        part = shallow_copy(self)
        part._view = self._view[index]
        return part

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device

    def __dlpack__(self, *, copy: bool | None = None, **request: Any) -> Any:
        # CuPy makes the consumer's stream wait for its current one. The backend's lock is not
        # held here, so neither is its `current`.
        with Current(self._context.handle), self._context.stream_in_cupy():
            # CuPy itself copies only to the host.
            if copy and request.get("dl_device") in (None, self._device):
                capsule = self._copied().__dlpack__(**request)
                dlpack.add_flags(capsule, dlpack.IS_COPIED)
                return capsule
            capsule = self._view.__dlpack__(copy=copy, **request)
        if not self._is_writable and not dlpack.flags_of(capsule) & dlpack.IS_COPIED:
            dlpack.add_flags(capsule, dlpack.READ_ONLY)
        return capsule

    def _copied(self) -> cupy.ndarray:
        # From no pool, since it is freed while streams that Vyre cannot see may still use it.
        view = self._view
        memory = cupy.cuda.MemoryPointer(cupy.cuda.Memory(view.nbytes), 0)
        copied = cupy.ndarray(view.shape, view.dtype, memory)
        copied[...] = view
        return copied

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        # Not every consumer honours the stream that is named here, so the work is waited for.
        with Current(self._context.handle):
            queued = self._context.cupy_stream.record()
            await_event(queued.ptr)
            interface = self._view.__cuda_array_interface__
        data = interface["data"][0], not self._is_writable
        return {**interface, "data": data, "stream": self._context.stream}


def adopt(context: Context, source: Any) -> Adopted:
    """Another library's array as the backend's memory."""
    view, is_writable = shared_view(context, source, context.stream)
    context.is_seen_outside = True
    # Freeing it waits for the queued work, but an exception can end that wait early.
    weakref.finalize(view, context.keep_for_loops, view.data)
    memory = DeviceMemory(view.data.ptr, view, is_adopted=True, is_writable=is_writable)
    return Adopted(memory, view.dtype, view.shape, is_writable)


def shared_view(context: Context, source: Any, stream: int) -> tuple[cupy.ndarray, bool]:
    """A view of another library's array, and whether it may be written.

    `stream` waits for the producer's.
    """
    elsewhere = f"it is not in the memory of GPU {context.ordinal}."
    if hasattr(source, "__dlpack__"):
        kind, ordinal = map(int, source.__dlpack_device__())
        if kind != dlpack.CUDA_MANAGED and (kind, ordinal) != (dlpack.CUDA, context.ordinal):
            raise BufferError(elsewhere)
        # CuPy would name its current stream as the consumer's. Making ours current instead would
        # hide the producer's own stream, if the producer is CuPy too. So the capsule is made here.
        capsule = dlpack.capsule_of(source, stream)
        flags = dlpack.flags_of(capsule)
        if flags & dlpack.IS_COPIED:
            raise BufferError("its library hands out only copies of it.")
        view = cupy.from_dlpack(capsule)
    elif hasattr(source, "__cuda_array_interface__"):
        view, flags = cupy.asarray(source), 0
        if view.size and view.data.ptr != source.__cuda_array_interface__["data"][0]:
            raise BufferError(elsewhere)
    else:
        raise BufferError("it has neither __dlpack__ nor __cuda_array_interface__.")
    if not view.flags.c_contiguous:
        raise BufferError("it is not contiguous in row-major order.")
    # JAX marks its arrays only in the interface.
    interface = getattr(source, "__cuda_array_interface__", None)
    return view, not (flags & dlpack.READ_ONLY or (interface and interface["data"][1]))
