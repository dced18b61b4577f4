"""The names of the kernel language that the maths functions use.

`vyre_core` has them too, but it imports this package, which so cannot import it.
"""

from vyre_core.lang.helpers import func
from vyre_core.lang.intrinsics import (
    bitcast,
    clz,
    copysign,
    floor,
    fma,
    is_finite,
    is_inf,
    is_nan,
    mulhi,
    select,
    sqrt,
    trunc,
)
from vyre_core.lang.scalars import i32, i64, u32, u64

__all__ = [
    "bitcast",
    "clz",
    "copysign",
    "floor",
    "fma",
    "func",
    "i32",
    "i64",
    "is_finite",
    "is_inf",
    "is_nan",
    "mulhi",
    "select",
    "sqrt",
    "trunc",
    "u32",
    "u64",
]
