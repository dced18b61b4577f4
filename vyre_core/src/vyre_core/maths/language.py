"""The names of the kernel language that the maths functions use.

`vyre_core` has them too, but it imports this package, which so cannot import it.
"""

from vyre_core.lang.helpers import func
from vyre_core.lang.intrinsics import (
    bitcast,
    copysign,
    fma,
    is_finite,
    is_inf,
    is_nan,
    mulhi,
    select,
    trunc,
)
from vyre_core.lang.scalars import i32

__all__ = [
    "bitcast",
    "copysign",
    "fma",
    "func",
    "i32",
    "is_finite",
    "is_inf",
    "is_nan",
    "mulhi",
    "select",
    "trunc",
]
