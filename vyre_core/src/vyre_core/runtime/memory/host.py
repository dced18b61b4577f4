"""Host data on its way to and from the layout of a buffer."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyre_core.errors import BackendError, InvalidInput
from vyre_core.ir.types import DataType, DataTypeLike, data_type, rounded


def host_array(
    host: Any, wanted: DataTypeLike | None, converts: bool = False
) -> tuple[NDArray[Any], DataType]:
    """`host` as an array, with its type. Python numbers convert to `wanted`.

    With `converts` so do arrays of numbers, and a whole float passes for an integer.
    """
    dtype = None if wanted is None else data_type(wanted)
    try:
        if dtype is not None and isinstance(host, list | tuple | range | int | float | complex):
            return _converted(host, dtype, converts), dtype
        # A file's variable, or a lazy array, may turn into a masked array.
        array = np.asanyarray(memoryview(host) if isinstance(host, bytes) else host)
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidInput(
            f"The host data does not make an array: {error}.",
            "pass a NumPy array, or lists of equal length whose numbers fit the type.",
        ) from None
    refuse_masked(host if isinstance(host, list | tuple) else array)
    if converts and dtype is not None and _converts(array.dtype, dtype):
        return _from_numbers(np.asarray(array), dtype), dtype
    found = data_type(array.dtype)
    if (found, dtype) == (DataType.BOOL, DataType.BOOL8):
        found = DataType.BOOL8
    if dtype not in (None, found):
        raise InvalidInput(
            f"The host array is {found}, but {dtype} is needed.",
            "convert its values with .astype(), or reinterpret its bits with .view().",
        )
    return np.asarray(array), found


def refuse_masked(host: object, error: type[BackendError] = InvalidInput) -> None:
    """Refuse a masked array that masks anything, and lists that hold one. NumPy would unmask it."""
    if isinstance(host, list | tuple):
        if any(issubclass(kind, list | tuple | np.ndarray) for kind in set(map(type, host))):
            for item in host:
                refuse_masked(item, error)
    elif isinstance(host, np.ma.MaskedArray) and np.count_nonzero(host.mask):
        raise error(
            "The host array has masked elements, and a device has no masks.",
            "choose their value with array.filled(value), and pass the mask as an array of "
            "its own if kernels need it.",
        )


def _converts(source: np.dtype[Any], target: DataType) -> bool:
    if source.kind == "c":
        return target.is_complex
    if source.kind in "iu":
        return not target.is_half and target.numpy.kind != "b"
    return (source.kind == "f" or source.name == "bfloat16") and target.numpy.kind != "b"


def _from_numbers(given: NDArray[Any], dtype: DataType) -> NDArray[Any]:
    if given.dtype == dtype.numpy:
        return given
    is_whole = given.dtype.kind in "iu"
    with np.errstate(all="ignore"):
        given = given.astype(np.float32) if given.itemsize == 2 and not is_whole else given
        converted = rounded(given, dtype)
        if not dtype.is_integer:
            is_lost = np.isinf(converted) & np.isfinite(given)
            fault, fix = "too large for", "scale or clip the values first, or use a wider type."
        elif is_whole:
            is_lost = (converted != given) | ((converted < 0) != (given < 0))
            fault, fix = "outside the range of", "use a wider type, or wrap it with .astype()."
        else:
            # Both ends are 0 or a power of two, and so exact.
            low, end = np.float64(dtype.bounds[0]), np.float64(dtype.bounds[1] + 1)
            is_lost = ~((given >= low) & (given < end) & (given == np.trunc(given)))
            fault = "not a whole number in the range of"
            fix = "round and clip the values first, as with np.rint, or use a type that holds them."
    if is_lost.any():
        place = [int(k) for k in np.unravel_index(is_lost.argmax(), given.shape)]
        raise InvalidInput(
            f"The host array has {given[*place]!s} at {place}, which is {fault} {dtype}.", fix
        )
    return converted


def _converted(numbers: Any, dtype: DataType, converts: bool) -> NDArray[Any]:
    values = np.asarray(numbers, object)
    refuse_masked(numbers)
    flat: Iterable[Any] = values.flat
    if converts and dtype.is_integer:
        flat = (
            int(v) if isinstance(v, float | np.floating) and v.is_integer() else v for v in flat
        )
    if dtype.is_complex:
        return np.array([dtype.from_bits(dtype.to_bits(z)) for z in flat], dtype.numpy).reshape(
            values.shape
        )
    bits = np.array([dtype.to_bits(value) for value in flat], dtype.unsigned.numpy)
    return from_storage(bits.view(dtype.storage), dtype).reshape(values.shape)


def storage_bytes(host: NDArray[Any], dtype: DataType) -> memoryview:
    """The values of `host` in row-major order, as a buffer holds them. Copies only if it must."""
    return np.ascontiguousarray(host, dtype.storage).reshape(-1).view(np.uint8).data


def from_storage(stored: NDArray[Any], dtype: DataType) -> NDArray[Any]:
    """The values of elements that came from a buffer."""
    return stored.astype(bool) if dtype is DataType.BOOL else stored


def byte_view(data: Any, what: str) -> memoryview:
    """The bytes of a contiguous buffer."""
    try:
        view = memoryview(data)
    except (TypeError, ValueError):
        raise InvalidInput(
            f"{what} is a {type(data).__name__}, which does not hold bytes.",
            "pass bytes, a bytearray or a NumPy array of numbers.",
        ) from None
    refuse_masked(data)
    # A record's format has its fields' names between colons. Anywhere else, "O" is a pointer.
    if not view.c_contiguous or (
        "O" in view.format and "O" in "".join(view.format.split(":")[::2])
    ):
        raise InvalidInput(
            f"{what} is not one row-major run of numbers in memory.",
            "pass np.ascontiguousarray(data), with a numeric dtype.",
        )
    return np.frombuffer(view, np.uint8).data
