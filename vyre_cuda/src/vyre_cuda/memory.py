"""Device memory, and sharing it with CuPy, PyTorch, JAX and Numba."""

from __future__ import annotations

import weakref
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

import cupy
import numpy as np
from cuda.bindings import driver as cu

from vyre_core.plugin import Adopted, Binding
from vyre_cuda.context import Context

_DLPACK_CUDA = 2


@dataclass(eq=False, slots=True)
class DeviceMemory:
    """An address, and the object that keeps the memory there from being reused."""

    ptr: int
    owner: Any
    is_adopted: bool = False


def pointer(binding: Binding | None) -> int:
    """A binding's device address, or null."""
    return 0 if binding is None else binding.address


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
        if not memory.is_adopted and not isinstance(memory.owner, _Lease):
            memory.owner = _Lease(context, memory.owner)
        nbytes = int(np.prod(shape)) * dtype.itemsize
        held = cupy.cuda.UnownedMemory(
            memory.ptr + byte_offset, nbytes, memory.owner, context.ordinal
        )
        self._view = cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(held, 0))

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, self._context.ordinal

    def __dlpack__(self, **request: Any) -> Any:
        # CuPy makes the consumer's stream wait for its current one.
        with cupy.cuda.Device(self._context.ordinal), self._context.cupy_stream:
            return self._view.__dlpack__(**request)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {**self._view.__cuda_array_interface__, "stream": self._context.stream}


def adopt(context: Context, source: Any) -> Adopted:
    """Another library's array as the backend's memory."""
    view = shared_view(context, source, context.stream)
    return Adopted(DeviceMemory(view.data.ptr, view, is_adopted=True), view.dtype, view.shape)


def shared_view(context: Context, source: Any, stream: int) -> cupy.ndarray:
    """A view of another library's array. `stream` waits for the producer's."""
    if hasattr(source, "__dlpack__"):
        device = tuple(map(int, source.__dlpack_device__()))
        if device != (_DLPACK_CUDA, context.ordinal):
            raise BufferError(f"it is not in the memory of GPU {context.ordinal}.")
        # CuPy would name its current stream as the consumer's. Making ours current instead would
        # hide the producer's own stream, if the producer is CuPy too. So the capsule is made here.
        capsule = source.__dlpack__(stream=stream)
        made = SimpleNamespace(__dlpack__=lambda **_: capsule, __dlpack_device__=lambda: device)
        view = cupy.from_dlpack(made)
    elif hasattr(source, "__cuda_array_interface__"):
        view = cupy.asarray(source)
        if view.size and view.data.ptr != source.__cuda_array_interface__["data"][0]:
            raise BufferError(f"it is not in the memory of GPU {context.ordinal}.")
    else:
        raise BufferError("it has neither __dlpack__ nor __cuda_array_interface__.")
    if not view.flags.c_contiguous:
        raise BufferError("it is not contiguous in row-major order.")
    return view
