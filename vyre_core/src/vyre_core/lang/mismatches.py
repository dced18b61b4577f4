"""What to say where types disagree. Each fix names a conversion that loses nothing."""

from __future__ import annotations

import numpy as np

from vyre_core.ir.types import DataType
from vyre_core.lang.values import Buffer, Complex, Row, Type, Vector, described

_WIDE_INTEGERS = (DataType.I32, DataType.U32, DataType.I64, DataType.U64)


def holding(*values: int) -> DataType | None:
    """The first integer type of 32 bits or more that holds the values."""
    fitting = (t for t in _WIDE_INTEGERS if all(t.bounds[0] <= v <= t.bounds[1] for v in values))
    return next(fitting, None)


def meeting(first: Type, second: Type) -> tuple[str, str]:
    """The message and the fix for two operands. `second` is the float, if only one is."""
    message = f"The types differ: {first} meets {second}, and nothing is promoted."
    one, other = first.final, second.final
    if one is DataType.BOOL or other is DataType.BOOL:
        number = second if one is DataType.BOOL else first
        return message, f"convert the bool, as in {_conversion(number)}."
    if one.is_float and other.is_float:
        return message, "convert the f32, as in vy.f64(x)."
    if other.is_float:
        return message, f"convert the {one}, as in float(x)."
    for narrow, wide in ((one, other), (other, one)):
        if wide.bounds[0] <= narrow.bounds[0] and narrow.bounds[1] <= wide.bounds[1]:
            return message, f"convert the {narrow}, as in {wide!r}(x)."
    if common := holding(*one.bounds, *other.bounds):
        return message, f"convert both, as in {common!r}(x); or one, if the other type holds it."
    return message, "convert the u64 with vy.i64(x) if it is below 2**63, and the other too."


def given(value: Type, wanted: Type) -> tuple[str, str]:
    """The message and the fix for a value that is stored, assigned or passed as another type."""
    message = f"The types differ: {wanted} is needed here, not {value}."
    if value.final.is_integer and wanted.final.is_float:
        return message, "convert the value, as in float(x)."
    fix = f"convert the value, as in {_conversion(wanted)}"
    if value.final.is_float and wanted.final.is_integer:
        return message, f"{fix}, which drops its fraction; or make what receives it a float."
    return message, f"{fix}, or give what receives it the value's type."


def not_a_number(value: object) -> tuple[str, str]:
    """The message and the fix for something else where a number must be."""
    if isinstance(value, Complex):
        fix = "take z.real, z.imag or abs(z). Start a sum of complex numbers at 0j."
    elif isinstance(value, Vector):
        fix = "take a component, as in v.x, or vy.length(v). Start a sum of vectors at vy.vec3()."
    elif isinstance(value, Buffer | Row | tuple | list | np.ndarray):
        fix = "take one of its elements, as in a[i]."
    elif isinstance(value, slice):
        fix = "loop over the range, and take one element at a time."
    elif value is None:
        fix = "give a number. A helper gives None unless it returns a value."
    elif callable(value):
        fix = "call it, with parentheses."
    else:
        fix = "give a number, and pass an array as a parameter."
    return f"A number is needed here, not {described(value)}.", fix


def too_narrow(name: str, dtype: DataType) -> tuple[str, str]:
    """The message and the fix for a variable that would be inferred as 8 or 16 bits wide."""
    return (
        f"{name!r} starts as a plain int, and would wrap early as {dtype}.",
        f"widen the {dtype} values, as in int(x); or, to wrap, start it as {dtype!r}(0).",
    )


def past_64_bits() -> tuple[str, str]:
    """The message and the fix for a plain integer that no type is known to hold."""
    return (
        "This integer can be too large for 64 bits.",
        "compute with floats, as in float(x) or 1.0; or, to wrap, with a type, as in vy.u64(x).",
    )


def literal_fix(number: float, dtype: DataType) -> str:
    """The fix for a literal that does not fit the type that it has met."""
    if dtype is DataType.BOOL:
        return "write True or False, or convert the bool, as in int(x)."
    if dtype is DataType.F32:
        return "compute in f64, as in vy.f64(x), or write a value that f32 holds."
    wider = None if dtype.is_float else holding(int(number), *dtype.bounds)
    if wider is None:
        return f"write a value that {dtype} holds."
    return f"compute in {wider}, as in {wider!r}(x), or write a value that {dtype} holds."


def _conversion(target: Type) -> str:
    return (
        f"{target.known!r}(x)"
        if target.known
        else f"{'float' if target.final.is_float else 'int'}(x)"
    )
