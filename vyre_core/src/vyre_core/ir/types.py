"""The element types, and how a Python number becomes a value of one."""

from __future__ import annotations

import enum
import math
import numbers
import string
import struct
from collections.abc import Iterator
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from vyre_core.errors import BackendError, InvalidInput, InvalidProgram, shown

Number: TypeAlias = "int | float | complex | np.number[Any] | np.bool_"
Triple: TypeAlias = tuple[int, int, int]


T = TypeVar("T")

# For each encoded type: the type of its parts, and NumPy's name for it.
_ENCODED = {
    "f16": ("u16", "<f2"),
    "bf16": ("u16", "bfloat16"),
    "c64": ("f32", "<c8"),
    "c128": ("f64", "<c16"),
    "bool8": ("u8", "bool"),
}


class _Listed(enum.EnumType):
    """Lists only the types of the IR, which are all that a backend has to know."""

    def __iter__(cls: type[T]) -> Iterator[T]:
        members = vars(cls)["_member_map_"].values()
        return (member for member in members if not member.is_encoded)

    def __len__(cls) -> int:
        return len(cls.__members__) - len(_ENCODED)


class DataType(enum.Enum, metaclass=_Listed):
    """The type of a value or of a buffer's elements. `vy.u32` is `DataType.U32`, and so on.

    `numpy` is the dtype of a value on the host. `storage` is the dtype of an element in a
    buffer, and `itemsize` its size; the two dtypes differ only for `bool`, which takes 4 bytes.

    `f16`, `bf16`, `c64`, `c128` and `bool8` are types of arrays, and not of the IR. Each
    `is_encoded` in one or two numbers of its `part` type, and iterating `DataType` leaves it out.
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
    F16 = "f16"
    BF16 = "bf16"
    C64 = "c64"
    C128 = "c128"
    BOOL8 = "bool8"

    def __init__(self, label: str) -> None:
        self.is_float = label in ("f32", "f64")
        self.is_half = label in ("f16", "bf16")
        self.is_complex = label[0] == "c"
        self.is_encoded = label in _ENCODED
        self.is_signed = label[0] == "i"
        self.is_integer = label[0] in "ui"
        self.bits = 32 if label == "bool" else int(label.lstrip(string.ascii_lowercase))
        self.itemsize = self.bits // 8

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        """The dtype of a value on the host. That of `bf16` comes from ml_dtypes."""
        if self is DataType.BF16:
            import ml_dtypes  # Importing it at the start would slow every program.

            bfloat: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
            return bfloat
        if self.is_encoded:
            return np.dtype(_ENCODED[self.value][1])
        return np.dtype(bool if self is DataType.BOOL else f"<{self.value[0]}{self.itemsize}")

    @cached_property
    def storage(self) -> np.dtype[Any]:
        """The dtype of an element in a buffer."""
        return np.dtype("<u4") if self is DataType.BOOL else self.numpy

    @cached_property
    def part(self) -> DataType:
        """The type that a program's buffer has for an array of this one."""
        return DataType(_ENCODED[self.value][0]) if self.is_encoded else self

    __hash__ = object.__hash__  # Enum's own is written in Python, and types key hot caches.

    def __str__(self) -> str:
        return self.value

    def __repr__(self) -> str:
        return "vy.bool_" if self is DataType.BOOL else f"vy.{self.value}"

    def __call__(self, value: Any, imag: float | None = None) -> Any:
        """In a kernel, a cast. On the host, a number that keeps this type when a kernel uses it.

        A complex type also takes the real and the imaginary part.
        """
        try:
            if imag is not None:
                if not self.is_complex:
                    raise ValueError("only a complex number has two parts")
                value = complex(value, imag)
            if self.numpy.kind == "b":
                return bool(value)
            truncates = self.is_integer and isinstance(value, float | np.floating)
            number = self.from_bits(self.to_bits(int(value) if truncates else value)).item()
        except (ValueError, OverflowError) as error:
            raise InvalidInput(
                f"Bad {self} constant: {error}.", "change the value, or use a type that holds it."
            ) from None
        kind = TypedInt if self.is_integer else TypedComplex if self.is_complex else TypedFloat
        constant: Any = kind(number)
        constant.data_type = DataType.F32 if self.is_half else self
        return constant

    @property
    def unsigned(self) -> DataType:
        """The unsigned integer type of the same size. A `c128` takes two of it."""
        return DataType(f"u{min(self.bits, 64)}")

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
        if isinstance(value, np.generic) and value.dtype.name == "bfloat16":
            value = value.item()
        if self.is_complex and isinstance(value, numbers.Complex):
            return self.part.to_bits(value.real) | self.part.to_bits(value.imag) << self.part.bits
        if not isinstance(value, numbers.Real):
            kind = "real number" if isinstance(value, numbers.Complex) else "number"
            raise ValueError(f"a {type(value).__name__} is not a {kind}")
        if self.is_float or self.is_half:
            return self._float_bits(value)
        if not isinstance(value, numbers.Integral):
            raise ValueError(f"{self} needs an integer, not {shown(value)}")
        low, high = (0, 1) if self.numpy.kind == "b" else self.bounds
        if not low <= int(value) <= high:
            raise ValueError(f"{shown(value)} does not fit {self}, which holds {low} to {high}")
        return int(value) & ((1 << self.bits) - 1)

    def _float_bits(self, value: numbers.Real) -> int:
        if value != value:
            return _NANS[self]
        if self is not DataType.F64 and isinstance(value, numbers.Integral):
            value = _rounded_to_odd(int(value))  # type: ignore[assignment]
        try:
            pattern = int.from_bytes(self._packed(float(value)), "little")
        except OverflowError:
            raise ValueError(f"{shown(value)} is too large for {self}") from None
        if value and not pattern % (1 << (self.bits - 1)):
            raise ValueError(f"{shown(value)} is too small for {self}, and would become 0")
        return pattern

    def _packed(self, value: float) -> bytes:
        if self is not DataType.BF16:
            return struct.pack(f"<{self.numpy.char}", value)
        nearest = rounded(np.array(value), self)
        if math.isfinite(value) and np.isinf(nearest):
            raise OverflowError
        return nearest.tobytes()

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


class TypedComplex(complex):
    """What `vy.c64(1j)` gives on the host. Arithmetic on it there gives a plain `complex`."""

    data_type: DataType


_NANS = {
    DataType.F16: 0x7E00,
    DataType.BF16: 0x7FC0,
    DataType.F32: 0x7FC00000,
    DataType.F64: 0x7FF8000000000000,
}

# To a type checker `vy.u32` is `int`, so wherever a type is passed these must pass too.
DataTypeLike: TypeAlias = DataType | type[int] | type[float] | type[complex] | type[bool]

ALL_TYPES = tuple(DataType)
INTEGERS = tuple(dtype for dtype in DataType if dtype.is_integer)
FLOATS = (DataType.F32, DataType.F64)
NUMBERS = INTEGERS + FLOATS

_BY_NUMPY = {dtype.numpy: dtype for dtype in (*DataType, DataType.F16, DataType.C64, DataType.C128)}


def data_type(dtype: object, error: type[BackendError] = InvalidInput) -> DataType:
    """The `DataType` for one of Vyre's types or a NumPy dtype of either byte order."""
    if isinstance(dtype, DataType):
        return dtype
    if isinstance(dtype, type) and issubclass(dtype, np.generic):
        is_known = dtype.__name__ == "bfloat16" or dtype in (each.type for each in _BY_NUMPY)
        dtype = np.dtype(dtype) if is_known else dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "buifc":
        found = _BY_NUMPY.get(dtype.newbyteorder("<"))
        if found is not None:
            return found
    if isinstance(dtype, np.dtype) and dtype.name == "bfloat16":
        return DataType.BF16
    raise error(
        f"{shown(dtype)} is not an element type of Vyre's.",
        f"use one of {', '.join(map(repr, DataType.__members__.values()))}; "
        "convert host data with .astype().",
    )


def value_type(dtype: object) -> DataType:
    """The same, where a program needs a type of the IR."""
    found = data_type(dtype, InvalidProgram)
    if found.is_encoded:
        raise InvalidProgram(
            f"{found} is a type of arrays and of Python kernels, and not of a built program.",
            f"use its parts, which are {found.part}, or write a @vy.kernel.",
        )
    return found


def rounded(values: NDArray[Any], dtype: DataType) -> NDArray[Any]:
    """Floats or complex numbers as another such type, each rounded once."""
    with np.errstate(all="ignore"):
        if dtype is DataType.BF16 and values.itemsize > 4:
            # ml_dtypes goes through f32. An odd last bit there keeps the side of a tie.
            single = np.array(values, np.float32)
            bits = single.view(np.uint32)
            bits -= np.abs(single) > np.abs(values)
            bits |= single != values
            values = single
        return values.astype(dtype.numpy)


def word_type(*byte_counts: int) -> DataType:
    """The widest unsigned type, up to u32, that divides all the counts."""
    return DataType(f"u{8 * math.gcd(4, *byte_counts)}")


def _rounded_to_odd(value: int) -> int:
    """`value` cut to 53 bits with a sticky last one, so that going through f64 rounds once."""
    excess = max(abs(value).bit_length() - 53, 0)
    kept, lost = divmod(value, 1 << excess)
    return (kept | (lost != 0)) << excess
