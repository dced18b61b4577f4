"""The element types, and how a Python number becomes a value of one."""

from __future__ import annotations

import enum
import math
import numbers
import struct
from typing import Any, TypeAlias

import numpy as np

from vyre_core.errors import BackendError, InvalidInput, shown

Number: TypeAlias = "int | float | np.number[Any] | np.bool_"
Triple: TypeAlias = tuple[int, int, int]


class DataType(enum.Enum):
    """The type of a value or of a buffer's elements. `vy.u32` is `DataType.U32`, and so on.

    `numpy` is the dtype of a value on the host. `storage` is the dtype of an element in a
    buffer, and `itemsize` its size; the two dtypes differ only for `bool`, which takes 4 bytes.
    """

    BOOL = "bool"
    U8 = "u8"
    I8 = "i8"
    U16 = "u16"
    I16 = "i16"
    U32 = "u32"
    I32 = "i32"
    U64 = "u64"
    I64 = "i64"
    F32 = "f32"
    F64 = "f64"

    def __init__(self, label: str) -> None:
        self.is_float = label[0] == "f"
        self.is_signed = label[0] == "i"
        self.is_integer = label[0] in "ui"
        self.bits = 32 if label == "bool" else int(label[1:])
        self.itemsize = self.bits // 8
        self.numpy: np.dtype[Any] = np.dtype(
            bool if label == "bool" else f"<{label[0]}{self.itemsize}"
        )
        self.storage: np.dtype[Any] = np.dtype("<u4") if label == "bool" else self.numpy

    __hash__ = object.__hash__  # Enum's own is written in Python, and types key hot caches.

    def __str__(self) -> str:
        return self.value

    def __repr__(self) -> str:
        return "vy.bool_" if self is DataType.BOOL else f"vy.{self.value}"

    def __call__(self, value: Number) -> int | float:
        """In a kernel, a cast. On the host, a number that keeps this type when a kernel uses it."""
        try:
            if self is DataType.BOOL:
                return bool(value)
            truncates = self.is_integer and isinstance(value, float | np.floating)
            number = self.from_bits(self.to_bits(int(value) if truncates else value)).item()
        except (ValueError, OverflowError) as error:
            raise InvalidInput(
                f"Bad {self} constant: {error}.", "change the value, or use a type that holds it."
            ) from None
        constant = TypedFloat(number) if self.is_float else TypedInt(number)
        constant.data_type = self
        return constant

    @property
    def unsigned(self) -> DataType:
        """The unsigned integer type of the same size."""
        return DataType(f"u{self.bits}")

    @property
    def bounds(self) -> tuple[int, int]:
        """The least and the greatest value of an integer type."""
        half = 1 << (self.bits - 1)
        return (-half, half - 1) if self.is_signed else (0, 2 * half - 1)

    def to_bits(self, value: object) -> int:
        """The bit pattern of `value` in this type. Raises `ValueError` if it does not fit.

        A float rounds to nearest, but not to 0 or infinity. Every NaN becomes the canonical one.
        """
        if isinstance(value, np.bool_):
            value = bool(value)
        if not isinstance(value, numbers.Real):
            raise ValueError(f"a {type(value).__name__} is not a number")
        if self.is_float:
            return self._float_bits(value)
        if not isinstance(value, numbers.Integral):
            raise ValueError(f"{self} needs an integer, not {shown(value)}")
        low, high = (0, 1) if self is DataType.BOOL else self.bounds
        if not low <= int(value) <= high:
            raise ValueError(f"{shown(value)} does not fit {self}, which holds {low} to {high}")
        return int(value) & ((1 << self.bits) - 1)

    def _float_bits(self, value: numbers.Real) -> int:
        if value != value:
            return 0x7FC00000 if self is DataType.F32 else 0x7FF8000000000000
        if self is DataType.F32 and isinstance(value, numbers.Integral):
            value = _rounded_to_odd(int(value))  # type: ignore[assignment]
        try:
            pattern = int.from_bytes(struct.pack(f"<{self.numpy.char}", float(value)), "little")
        except OverflowError:
            raise ValueError(f"{shown(value)} is too large for {self}") from None
        if value and not pattern % (1 << (self.bits - 1)):
            raise ValueError(f"{shown(value)} is too small for {self}, and would become 0")
        return pattern

    def from_bits(self, bits: int) -> Any:
        """The NumPy scalar that has this bit pattern."""
        if self is DataType.BOOL:
            return np.bool_(bits)
        return np.frombuffer(bits.to_bytes(self.itemsize, "little"), self.numpy)[0]


class TypedInt(int):
    """What `vy.u32(7)` gives on the host. Arithmetic on it there gives a plain `int`."""

    data_type: DataType


class TypedFloat(float):
    """What `vy.f64(0.1)` gives on the host. Arithmetic on it there gives a plain `float`."""

    data_type: DataType


# To a type checker `vy.u32` is `int`, so wherever a type is passed these must pass too.
DataTypeLike: TypeAlias = DataType | type[int] | type[float] | type[bool]

ALL_TYPES = tuple(DataType)
INTEGERS = tuple(dtype for dtype in DataType if dtype.is_integer)
FLOATS = (DataType.F32, DataType.F64)
NUMBERS = INTEGERS + FLOATS

_BY_NUMPY = {dtype.numpy: dtype for dtype in DataType}


def data_type(dtype: object, error: type[BackendError] = InvalidInput) -> DataType:
    """The `DataType` for one of Vyre's types or a NumPy dtype of either byte order."""
    if isinstance(dtype, DataType):
        return dtype
    if isinstance(dtype, type) and dtype in (known.type for known in _BY_NUMPY):
        dtype = np.dtype(dtype)
    if isinstance(dtype, np.dtype) and dtype.kind in "buif":
        found = _BY_NUMPY.get(dtype.newbyteorder("<"))
        if found is not None:
            return found
    raise error(
        f"{shown(dtype)} is not an element type of Vyre's.",
        f"use one of {', '.join(map(repr, DataType))}; convert host data with .astype().",
    )


def word_type(*byte_counts: int) -> DataType:
    """The widest unsigned type, up to u32, that divides all the counts."""
    return DataType(f"u{8 * math.gcd(4, *byte_counts)}")


def _rounded_to_odd(value: int) -> int:
    """`value` cut to 53 bits with a sticky last one, so that going through f64 rounds once."""
    excess = max(abs(value).bit_length() - 53, 0)
    kept, lost = divmod(value, 1 << excess)
    return (kept | (lost != 0)) << excess
