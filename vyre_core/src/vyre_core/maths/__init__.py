"""Maths functions, written in the kernel language so that every backend gives the same bits.

Most modules hold factories that take one float type's `Constants` and return a helper for it.
"""

from vyre_core.maths import complexes, halves  # noqa: F401  Kernels find theirs in `LIBRARY`.
from vyre_core.maths.elementary import clamp, sign
from vyre_core.maths.floats import (
    acos,
    asin,
    atan,
    atan2,
    cbrt,
    cos,
    cosh,
    erf,
    erfc,
    exp,
    exp2,
    expm1,
    hypot,
    lerp,
    log,
    log1p,
    log2,
    log10,
    pow,
    rsqrt,
    sin,
    sinh,
    tan,
    tanh,
)
from vyre_core.maths.random import philox, rand, randint, randn

__all__ = [
    "acos",
    "asin",
    "atan",
    "atan2",
    "cbrt",
    "clamp",
    "cos",
    "cosh",
    "erf",
    "erfc",
    "exp",
    "exp2",
    "expm1",
    "hypot",
    "lerp",
    "log",
    "log1p",
    "log2",
    "log10",
    "philox",
    "pow",
    "rand",
    "randint",
    "randn",
    "rsqrt",
    "sign",
    "sin",
    "sinh",
    "tan",
    "tanh",
]
