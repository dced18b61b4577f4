"""A value as one of any type: by a cast, for an annotation, and on its way into an array."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from vyre_core.ir.elements import Element
from vyre_core.ir.types import DataType
from vyre_core.lang import operations, vectors
from vyre_core.lang.builder import Builder
from vyre_core.lang.values import Complex, Vector, is_scalar, mapped


def cast(b: Builder, wanted: DataType | Element, args: Sequence[Any]) -> Any:
    """A call of a type. `vy.f16(x)` rounds `x` to `f16`, and gives that as an `f32`."""
    if isinstance(wanted, Element):
        return vectors.constructed(b, wanted, args, lambda x: cast(b, wanted.dtype, [x]))
    if wanted.is_complex and len(args) == 2:
        return Complex([operations.cast(b, part, wanted.part) for part in args])
    if len(args) != 1:
        raise b.refusal(f"{wanted} takes 1 argument, not {len(args)}.", f"write {wanted!r}(x).")
    if wanted.is_complex:
        return cast(b, wanted, args[0] if isinstance(args[0], Complex) else [args[0], 0.0])
    if isinstance(args[0], Vector):
        return vectors.elementwise(b, lambda x: cast(b, wanted, [x]), args)
    if not wanted.is_half:
        return operations.cast(b, args[0], wanted)
    term = b.scalar(args[0])
    if term.type.known is DataType.BOOL or term.type.final.bits < 32:
        term = b.scalar(operations.cast(b, term, DataType.F32))
    elif term.type.final.is_integer and not isinstance(args[0], int):
        term = b.library("whole_as_odd", term)
    return decoded(b, _encoded(b, term, wanted), wanted)


def fitted(b: Builder, value: Any, element: Element) -> Any:
    """`value` where an element is asked for. Only plain numbers, and tuples, adapt."""
    dtype = DataType.F32 if element.dtype.is_half else element.dtype.part
    if element.dtype.is_complex:
        return mapped(partial(b.typed, wanted=dtype), _two_parts(value))
    if element.shape:
        return vectors.in_shape(b, value, element, partial(b.typed, wanted=dtype))
    return b.typed(value, dtype)


def _two_parts(value: Any) -> Complex:
    return value if isinstance(value, Complex) else Complex((value, 0.0))


def spread(b: Builder, value: Any, element: Element) -> Any:
    """A number as a vector or a matrix that has it everywhere, and as a complex number."""
    if is_scalar(value) and element.shape:
        return vectors.constructed(b, element, [value], lambda number: number)
    return _two_parts(value) if element.dtype.is_complex else value


def stored(b: Builder, value: Any, element: Element) -> Any:
    """What a buffer holds for a value."""
    value = spread(b, value, element)
    if not element.dtype.is_half:
        return fitted(b, value, element)
    encode = partial(_encoded, b, dtype=element.dtype)
    return vectors.in_shape(b, value, element, encode) if element.shape else encode(value)


def _encoded(b: Builder, value: Any, dtype: DataType) -> Any:
    term = b.scalar(value)
    if term.op == "literal" and term.type.plain:
        return b.typed(operations.fold(b, dtype.to_bits, term.number), dtype.part)
    if not term.type.final.is_float:
        term = b.typed(term, DataType.F64)
    return b.library(f"to_{dtype}", term)


def decoded(b: Builder, word: Any, dtype: DataType) -> Any:
    """The value of one number that a buffer holds."""
    return b.library(f"from_{dtype}", word) if dtype.is_half else word
