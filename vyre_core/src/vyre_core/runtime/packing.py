"""Numbers as the bytes that a call carries its scalars in."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from numbers import Complex
from typing import Any

import numpy as np

from vyre_core.errors import InvalidLaunch, shown
from vyre_core.ir.declarations import ScalarDecl
from vyre_core.ir.elements import Element
from vyre_core.ir.types import DataType
from vyre_core.plan.plan import SCALAR_BYTES
from vyre_core.runtime.memory.array import Array
from vyre_core.runtime.memory.host import refuse_masked

_LEAST_F32 = 2.0**-149


def pack_scalar(value: object, dtype: DataType, name: str) -> bytes:
    """A number as its slot in a call's scalars."""
    try:
        return dtype.to_bits(value).to_bytes(SCALAR_BYTES, "little")
    except ValueError as error:
        raise InvalidLaunch(
            f"Bad value for {name!r}: {error}.",
            f"pass a number that fits {dtype}, or declare a type that holds this one.",
        ) from None


def parts_of(value: Any, whole: Element, name: str) -> list[Any]:
    """The numbers in a vector, a matrix or a complex number, in row-major order."""
    if type(value) is tuple and (len(value),) == whole.shape and not whole.dtype.is_complex:
        return list(value)
    refuse_masked(value, InvalidLaunch)
    # As objects, integers keep all their bits until they are checked against the type.
    is_host = isinstance(value, tuple | list | np.ndarray | Complex)
    array = np.asarray(value if is_host else None, object)
    parts = list(array.flat)
    if array.shape != whole.shape or not all(
        isinstance(each, Complex | np.generic) for each in parts
    ):
        raise InvalidLaunch(
            f"{name!r} is a {whole}, but was given {shown(value)}.",
            f"pass a tuple or a NumPy array of shape {whole.shape}."
            if whole.shape
            else "pass a number, such as 1 + 2j.",
        )
    return [part for z in parts for part in (z.real, z.imag)] if whole.dtype.is_complex else parts


class ScalarPacker:
    """Checks numbers against declared scalars, and packs them as `Plan` lays them out."""

    def __init__(self, scalars: Sequence[ScalarDecl]) -> None:
        self._scalars = scalars
        self._plain_types = [type(scalar.dtype.from_bits(0).item()) for scalar in scalars]
        self._pack_plain = struct.Struct("<" + "".join(_slot_format(s.dtype) for s in scalars)).pack
        self._singles = [k for k, scalar in enumerate(scalars) if scalar.dtype is DataType.F32]

    def __reduce__(self) -> tuple[Any, ...]:
        # A Struct cannot be pickled, and a kernel that is sent to another process holds one.
        return ScalarPacker, (self._scalars,)

    def pack(self, values: Sequence[Any], on_device: dict[int, Array] | None = None) -> bytes:
        """Eight bytes for each value. Raises `InvalidLaunch` if one does not fit its type.

        Arrays are taken only if there is an `on_device` to note them in, by their places.
        """
        if [*map(type, values)] == self._plain_types:
            for place in self._singles:
                if -_LEAST_F32 < values[place] < _LEAST_F32 and values[place]:
                    break  # Struct would round this to 0 without a word.
            else:
                try:
                    return self._pack_plain(*values)
                except (struct.error, OverflowError):
                    pass  # pack_scalar says which value does not fit.
        if on_device is not None:
            on_device |= {k: value for k, value in enumerate(values) if isinstance(value, Array)}
            values = [0 if place in on_device else value for place, value in enumerate(values)]
        pairs = zip(values, self._scalars, strict=True)
        return b"".join([pack_scalar(value, scalar.dtype, scalar.name) for value, scalar in pairs])


def _slot_format(dtype: DataType) -> str:
    code = {DataType.U64: "Q", DataType.I64: "q"}.get(dtype, dtype.numpy.char)
    return f"{code}{SCALAR_BYTES - dtype.numpy.itemsize}x"
