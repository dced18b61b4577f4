"""Arrays that share their memory with another library, through DLPack."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from vyre_core.errors import BackendError, InvalidResource, Unsupported, pass_on_interruption
from vyre_core.ir.types import DataType, data_type
from vyre_core.runtime.driver import Memory, MemoryDriver
from vyre_core.runtime.memory.bfloats import BFLOAT, UNSIGNED, Relabelled
from vyre_core.runtime.memory.host import refuse_masked


class Adopted(NamedTuple):
    """Another library's array as a driver's memory, which keeps its owner alive until freed."""

    memory: Memory
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    is_writable: bool = True


@runtime_checkable
class SharingDriver(MemoryDriver, Protocol):
    """A driver that can share memory with other libraries."""

    def address(self, memory: Memory) -> int:
        """Where memory starts. Adopted memory may overlap any other, and core has to know."""

    def adopt(self, source: Any) -> Adopted:
        """Take in a row-major array, ordered after its producer's work.

        Raise `BufferError` with the cause if it cannot be shared.
        """

    def expose(
        self, memory: Memory, byte_offset: int, dtype: np.dtype[Any], shape: tuple[int, ...]
    ) -> Any:
        """An object with `__dlpack__` and `__dlpack_device__` that views the memory.

        It and its consumers keep the memory alive, even after `free`. For `bool` arrays, it
        also takes the index `[..., 0]`.
        """


def sharing(driver: MemoryDriver) -> SharingDriver:
    """The driver, if it can share memory."""
    if not isinstance(driver, SharingDriver):
        raise Unsupported(
            f"{driver.device.name} cannot share memory with other libraries.",
            "copy the data, with backend.array(host) and array.numpy().",
        )
    return driver


def adopt(driver: MemoryDriver, source: object) -> tuple[Adopted, DataType]:
    """Another library's array and its type, if Vyre can use its memory as it is."""
    refuse_masked(source, InvalidResource)
    given = source
    if isinstance(source, np.ndarray) and source.dtype.name == "bfloat16":
        return adopt(driver, source.view(np.uint16))[0], DataType.BF16
    if "bfloat16" in str(getattr(source, "dtype", "bfloat16")) and hasattr(source, "__dlpack__"):
        given = Relabelled(source, BFLOAT, UNSIGNED)
    try:
        adopted = sharing(driver).adopt(given)
    except BackendError:
        raise
    except Exception as error:
        pass_on_interruption(error)
        raise InvalidResource(
            f"The memory of this {type(source).__name__} cannot be shared: {error}",
            "pass a contiguous array on the backend's device, or copy it with backend.array.",
        ) from error
    try:
        found = data_type(adopted.dtype, InvalidResource)
    except BackendError:
        driver.free(adopted.memory)
        raise
    if isinstance(given, Relabelled) and given.has_changed:
        return adopted, DataType.BF16
    return adopted, DataType.BOOL8 if found is DataType.BOOL else found


def expose(
    driver: MemoryDriver, memory: Memory, byte_offset: int, dtype: DataType, shape: tuple[int, ...]
) -> Any:
    """An array as other libraries take it."""
    view = partial(sharing(driver).expose, memory, byte_offset)
    if dtype is DataType.BF16:
        return Relabelled(view(np.dtype(np.uint16), shape), UNSIGNED, BFLOAT)
    if dtype is DataType.BOOL:
        # A store writes 0 or 1, so the first of an element's four bytes is its value.
        return view(dtype.numpy, (*shape, dtype.itemsize))[..., 0]
    return view(dtype.numpy, shape)
