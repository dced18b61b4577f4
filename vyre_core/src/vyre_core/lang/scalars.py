"""The element types by their short names. To a type checker they are Python's own numbers."""

from typing import TYPE_CHECKING

from vyre_core.ir.types import DataType

if TYPE_CHECKING:
    from builtins import bool as bool8
    from builtins import bool as bool_
    from builtins import complex as c64
    from builtins import complex as c128
    from builtins import float as bf16
    from builtins import float as f16
    from builtins import float as f32
    from builtins import float as f64
    from builtins import int as i8
    from builtins import int as i16
    from builtins import int as i32
    from builtins import int as i64
    from builtins import int as isize
    from builtins import int as u8
    from builtins import int as u16
    from builtins import int as u32
    from builtins import int as u64
    from builtins import int as usize
else:
    bool_, u8, i8, u16, i16, u32, i32, u64, i64, f32, f64 = DataType
    f16, bf16, bool8 = DataType.F16, DataType.BF16, DataType.BOOL8
    c64, c128 = DataType.C64, DataType.C128
    usize, isize = u64, i64  # C's size_t and ptrdiff_t, for hand-written kernels.

__all__ = [
    "bf16",
    "bool8",
    "bool_",
    "c64",
    "c128",
    "f16",
    "f32",
    "f64",
    "i8",
    "i16",
    "i32",
    "i64",
    "isize",
    "u8",
    "u16",
    "u32",
    "u64",
    "usize",
]
