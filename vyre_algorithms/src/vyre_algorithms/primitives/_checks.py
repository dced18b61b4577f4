"""Refusals of bad arguments, made before anything runs."""

from __future__ import annotations

import vyre_core as vy
from vyre_core.plugin import shown


def check_array(
    name: str,
    array: object,
    *,
    beside: vy.Array | None = None,
    dtype: object = None,
    length: int | None = None,
) -> None:
    """Require an array of one axis. Its backend, type and length must match any that are given."""
    if not isinstance(array, vy.Array):
        raise vy.InvalidResource(
            f"{name} is {shown(array)}, not a vy.Array.", "make one with backend.array."
        )
    if array.ndim != 1:
        raise vy.InvalidResource(f"{name} has {array.ndim} axes.", f"pass {name}.reshape(-1).")
    if array.dtype is vy.DataType.C128:
        raise vy.InvalidResource(
            f"{name} holds c128, and no element may have more than 8 bytes.",
            "work on the indices, and then gather the values in a kernel.",
        )
    if beside is not None and array.backend is not beside.backend:
        raise vy.InvalidResource(
            f"{name} belongs to another backend.", "make all the arrays on one backend."
        )
    if dtype is not None and array.dtype is not dtype:
        raise vy.InvalidResource(f"{name} holds {array.dtype}.", f"give an array of {dtype}.")
    if length is not None and len(array) != length:
        raise vy.InvalidResource(
            f"{name} has length {len(array)}.", f"give an array or a slice of length {length}."
        )


def check_numbers(name: str, array: vy.Array) -> None:
    """Require an array of one axis, of any type but bool."""
    check_array(name, array)
    if array.dtype is vy.DataType.BOOL:
        raise vy.InvalidResource(f"{name} holds bool, not numbers.", f"pass {name}.view(vy.u32).")
    if array.dtype.is_encoded:
        usual = "astype(vy.f32)" if array.dtype.is_half else f"view({array.dtype.part!r})"
        raise vy.InvalidResource(
            f"{name} holds {array.dtype}, which this does not take.", f"pass {name}.{usual}."
        )


def flat_numbers(name: str, array: vy.Array) -> vy.Array:
    """An array of numbers with any shape, as one axis."""
    flat = array.reshape(-1) if isinstance(array, vy.Array) and array.ndim != 1 else array
    check_numbers(name, flat)
    return flat


def overlap(one: vy.Array, other: vy.Array) -> bool:
    """Whether two arrays share memory."""
    start = max(one.byte_offset, other.byte_offset)
    end = min(one.byte_offset + one.nbytes, other.byte_offset + other.nbytes)
    return one.handle == other.handle and start < end


def check_apart(name: str, written: vy.Array, **others: vy.Array) -> None:
    """Require that an array shares no memory with the others."""
    for other_name, other in others.items():
        if overlap(written, other):
            raise vy.InvalidResource(
                f"{name} overlaps {other_name}.", f"give {name} memory of its own."
            )


def check_result(name: str, result: vy.Array, source_name: str, source: vy.Array) -> None:
    """Require an array like `source`, which is either the same memory or apart from it."""
    check_array(name, result, beside=source, dtype=source.dtype, length=len(source))
    check_same_or_apart(name, result, source_name, source)


def check_same_or_apart(name: str, result: vy.Array, source_name: str, source: vy.Array) -> None:
    """Require that an array either has exactly the memory of `source`, or none of it."""
    if (result.byte_offset, result.nbytes) != (source.byte_offset, source.nbytes):
        check_apart(name, result, **{source_name: source})
