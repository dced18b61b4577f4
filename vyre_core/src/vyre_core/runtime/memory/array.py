"""Typed, shaped views of resident memory."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Callable
from types import EllipsisType
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from vyre_core.errors import (
    IS_BRIEF,
    BackendError,
    CheckFailed,
    DispatchFailed,
    InvalidInput,
    InvalidResource,
    pass_on_interruption,
    shown,
)
from vyre_core.ir.types import DataType, DataTypeLike, data_type
from vyre_core.runtime.memory.display import values_text
from vyre_core.runtime.memory.heap import ResidentHandle
from vyre_core.runtime.memory.host import host_array, storage_bytes
from vyre_core.runtime.memory.layout import Layout

if TYPE_CHECKING:
    # To a type checker an array can be passed wherever a kernel declares a buffer.
    from vyre_core.lang.buffers import ReadWrite, ReadWrite2, ReadWrite3, ReadWrite4

    class _Buffer(ReadWrite[Any], ReadWrite2[Any], ReadWrite3[Any], ReadWrite4[Any]):  # type: ignore[misc]
        pass

else:
    _Buffer = object

Index: TypeAlias = SupportsIndex | slice | EllipsisType | None


class Array(_Buffer):
    """A row-major array on a device, from `backend.array` or `backend.zeros`.

    Slices, `view` and `reshape` share its memory:

        a = backend.array(np.arange(1000, dtype=np.uint32))
        a[10:13].numpy()        # only these 12 bytes are read

    An array of one element stands for it in `bool`, `int`, `float`, formats and comparisons, which
    wait for the device. So does `repr`, which shows the values as NumPy would print them.
    """

    __slots__ = (
        "__weakref__",
        "_dtype",
        "_exposed",
        "_key",
        "_shape",
        "backend",
        "byte_offset",
        "handle",
        "size",
    )

    def __init__(
        self, handle: ResidentHandle, dtype: DataType, shape: tuple[int, ...], byte_offset: int = 0
    ) -> None:
        self.handle = handle
        self.backend: Any = handle.backend
        """The `vy.Backend` that holds the data."""
        self._dtype = dtype
        self._shape = shape
        self.byte_offset = byte_offset
        self.size = math.prod(shape)
        self._key = ((byte_offset, dtype, shape), handle._key[1])

    # Read-only, unlike NumPy's: both are part of the key under which calls are cached.
    @property
    def dtype(self) -> DataType:  # type: ignore[override]
        """The type of the elements. `view` gives an array with another."""
        return self._dtype

    @property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        """The length of each axis. `reshape` gives an array with others."""
        return self._shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        """The size on the device, where a `bool` takes 4 bytes."""
        return self.size * self.dtype.itemsize

    def __reduce__(self) -> tuple[Any, ...]:
        return Array, (self.handle, self._dtype, self._shape, self.byte_offset)

    def __copy__(self) -> Array:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Array:
        return self.copy()

    @property
    def _brief(self) -> str:
        """The array in a message, which must not wait for the device."""
        return f"<Array {self.dtype}{list(self.shape)} on {self.backend.name}>"

    def __repr__(self) -> str:
        if IS_BRIEF.get():
            return self._brief
        try:
            values = values_text(self._layout, lambda part: self._part(part).numpy())
        except Exception as error:
            pass_on_interruption(error)
            if isinstance(error, CheckFailed | DispatchFailed):
                self.backend._engine.raise_again(error)
            values = f"No values, because of {type(error).__name__}: {error}"
        return f"{self._brief}\n{values}"

    def __len__(self) -> int:
        if not self._shape:
            raise InvalidResource(f"{self._brief} has no axes.", "reshape it to (1,) first.")
        return self._shape[0]

    def _element(self) -> Any:
        """The only element, as a NumPy scalar."""
        if self.size != 1:
            raise InvalidResource(
                f"{self._brief} has {self.size:,} elements, "
                "so it is not one number or truth value.",
                "take one element, as in a[0], or work on a.numpy(), as in a.numpy().any(). "
                "To see whether there is an array, write `a is not None`.",
            )
        return self.numpy().flat[0]

    def __bool__(self) -> bool:
        return bool(self._element())

    def __int__(self) -> int:
        return int(self._element())

    def __float__(self) -> float:
        return float(self._element())

    def __complex__(self) -> complex:
        return complex(self._element())

    def __format__(self, spec: str) -> str:
        return format(self._element(), spec) if spec else str(self)

    def _compare(self, holds: Callable[[Any, Any], Any], other: object) -> Any:
        if isinstance(other, Array):
            return bool(holds(self._element(), other._element()))
        if isinstance(other, numbers.Number | np.bool_):
            return bool(holds(self._element(), other))
        return NotImplemented

    def __eq__(self, other: object) -> Any:
        # Weak dictionaries compare an array with itself, and lists with others of any size.
        if other is self:
            return True
        if isinstance(other, Array) and self.ndim and other.ndim and {self.size, other.size} != {1}:
            return False
        return self._compare(operator.eq, other)

    __hash__ = object.__hash__

    def __lt__(self, other: float | Array) -> Any:
        return self._compare(operator.lt, other)

    def __le__(self, other: float | Array) -> Any:
        return self._compare(operator.le, other)

    def __gt__(self, other: float | Array) -> Any:
        return self._compare(operator.gt, other)

    def __ge__(self, other: float | Array) -> Any:
        return self._compare(operator.ge, other)

    # Iterating would read element by element from the device.
    __iter__ = None  # type: ignore[assignment]

    def __setitem__(self, index: object, value: object) -> None:
        raise TypeError(
            "A vy.Array's elements cannot be assigned from the host.\n"
            "Fix: upload to the slice, as in a[0].upload(values), or run vy.fill(a[0], value)."
        )

    def __getitem__(self, index: Index | tuple[Index, ...]) -> Array:
        """A view, by NumPy's rules for integers, slices, `...` and `None`.

        If its elements are not one run of memory, it can be read, uploaded to and copied, but a
        step cannot take it.
        """
        try:
            if self._shape and type(self) is Array and type(index) in (int, slice):
                # Rows are taken in hot loops, and this is several times quicker.
                rows: int | range = range(self._shape[0])[index]  # type: ignore[index]
                inner = self._shape[1:]
                if isinstance(rows, int):
                    return self._run(rows * math.prod(inner), inner)
                if rows.step == 1:
                    return self._run(rows.start * math.prod(inner), (len(rows), *inner))
            return self._part(self._layout.indexed(index))
        except (TypeError, ValueError, IndexError) as error:
            raise InvalidResource(
                f"{self._brief} cannot be indexed with {shown(index)}: {error}.",
                "use integers within its shape, slices, ... and None, as in a[2:10] or a[:, 0]. "
                "For a list or a mask, index a.numpy().",
            ) from None

    @property
    def _layout(self) -> Layout:
        return Layout.row_major(self._shape)

    @property
    def _whole(self) -> Array:
        """The run of elements in which `_layout` counts."""
        return self._run(0, (self.size,))

    def _run(self, first: int, shape: tuple[int, ...]) -> Array:
        offset = self.byte_offset + first * self._dtype.itemsize
        return Array(self.handle, self._dtype, shape, offset)

    def _part(self, layout: Layout) -> Array:
        if layout.is_contiguous:
            return self._whole._run(layout.start, layout.shape)
        return StridedArray(self._whole, layout)

    def copy(self) -> Array:
        """A contiguous copy on the device, with memory of its own."""
        copied: Array = self.backend.empty(self._shape, self._dtype)
        self.backend._copy(self, copied)
        return copied

    def astype(self, dtype: DataTypeLike) -> Array:
        """A copy on the device, with each value converted as a kernel's cast converts it.

        Integers wrap and floats round, as in NumPy. A float that becomes an integer is truncated
        and clamped to the range, and NaN gives 0. A complex number stays complex.
        """
        if data_type(dtype) is self._dtype:
            return self.copy()
        converted: Array = self.backend._cast(self, dtype)
        return converted

    def numpy(self) -> NDArray[Any]:
        """A fresh host copy, taken after all queued work."""
        copied: NDArray[Any] = self.backend.run((), read=(self,))[0]
        return copied

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("A vy.Array is copied to the host. Share it with from_dlpack.")
        try:
            return np.asarray(self.numpy(), dtype)
        except CheckFailed as error:
            # NumPy may swallow it, as `np.array_equal` does.
            self.backend._engine.raise_again(error)
            raise

    def __dlpack__(self, **request: Any) -> Any:
        """Share the memory. The consumer's stream waits for the steps queued so far."""
        return self.backend._expose(self).__dlpack__(**request)

    def __dlpack_device__(self) -> tuple[int, int]:
        kind, number = self.backend._expose(self).__dlpack_device__()
        return kind, number

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        try:
            exposed = self.backend._expose(self)
            interface: dict[str, Any] = exposed.__cuda_array_interface__
        except BackendError as error:
            # Libraries probe for this with hasattr, which lets no other exception through.
            raise AttributeError(str(error)) from error
        # The consumer holds only this array, so this has to hold the memory, even after free().
        self._exposed = exposed
        return interface

    def upload(self, host: ArrayLike) -> None:
        """Replace the contents with host data of the same shape and type."""
        values, _ = host_array(host, self.dtype)
        if values.shape != self.shape:
            raise InvalidInput(
                f"Host data of shape {values.shape} does not match {self._brief}.",
                "reshape the data, or upload to a slice of the array.",
            )
        self._store(values)

    def _store(self, values: NDArray[Any]) -> None:
        self.backend.upload_resident(self, storage_bytes(values, self._dtype))

    def view(self, dtype: DataTypeLike) -> Array:
        """The same bytes as another type. The last axis changes length to suit."""
        dtype = data_type(dtype)
        shape = self.shape
        if dtype.itemsize != self.dtype.itemsize:
            *outer, last = shape or (1,)
            length, spare = divmod(last * self.dtype.itemsize, dtype.itemsize)
            if spare or (self.handle._allocation.address + self.byte_offset) % dtype.itemsize:
                raise InvalidResource(
                    f"{self._brief} at byte {self.byte_offset} does not line up "
                    f"with whole {dtype}s.",
                    f"make its start and its rows multiples of {dtype.itemsize} bytes.",
                )
            shape = (*outer, length)
        return Array(self.handle, dtype, shape, self.byte_offset)

    def reshape(self, *shape: int | tuple[int, ...]) -> Array:
        """The same elements in another shape. One length may be -1, for whatever is left."""
        try:
            # NumPy works the shape out on a stand-in that takes no memory.
            found = np.broadcast_to(np.uint8(0), self.size).reshape(*shape).shape  # type: ignore[arg-type]
        except (TypeError, ValueError) as error:
            raise InvalidResource(
                f"{self._brief} cannot be reshaped: {error}.",
                f"give lengths that multiply to {self.size}.",
            ) from None
        return Array(self.handle, self.dtype, found, self.byte_offset)

    def free(self) -> None:
        """Free the memory now. Every view of it becomes unusable."""
        self.backend.free_resident(self)


class StridedArray(Array):
    """A slice whose elements are not one run of memory, such as a column.

    It has no `byte_offset`, so whatever would take it for such a run is refused. Nor has it a
    key, so no cached call is ever taken for one that has it.
    """

    __slots__ = ("_layout", "_whole")

    _layout: Layout
    _whole: Array

    def __init__(self, whole: Array, layout: Layout) -> None:
        self.handle, self.backend, self._dtype = whole.handle, whole.backend, whole.dtype
        self._whole, self._layout = whole, layout
        self._shape, self.size = layout.shape, layout.size

    @property
    def byte_offset(self) -> int:  # type: ignore[override]
        """Raises `InvalidResource`."""
        raise InvalidResource(
            f"{self._brief} is a slice whose elements are not one run of memory.",
            "use a copy, as in part = a[:, 0].copy(). If that is then written, put it back with "
            "a[:, 0].upload(part).",
        )

    def _store(self, values: NDArray[Any]) -> None:
        self.backend._copy(self.backend.array(values, self._dtype), self)

    def free(self) -> None:
        """Raises `InvalidResource`."""
        raise InvalidResource(
            f"{self._brief} is a slice.", "free the array that it was sliced from."
        )
