"""The steps that move data without a kernel of the user's: `fill`, `copy` and `swap`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vyre_core.errors import InvalidResource
from vyre_core.ir.elements import Element, shaped
from vyre_core.ir.types import DataType, Number, data_type
from vyre_core.plan.builtins import pattern_program
from vyre_core.runtime.memory.array import Array
from vyre_core.runtime.memory.borrowed import Borrowed
from vyre_core.runtime.memory.heap import ResidentHandle
from vyre_core.runtime.packing import pack_scalar
from vyre_core.runtime.steps import (
    Param,
    ResidentDispatchStep,
    Resource,
    Signature,
    Step,
    joined_key,
    keys_of,
    scalars_of,
)


@dataclass(frozen=True, eq=False)
class Fill(Step):
    """The step that `fill` makes."""

    array: Resource
    value: Number | Param | Array

    @cached_property
    def _dtype(self) -> DataType:
        if isinstance(self.array, ResidentHandle):
            return DataType.U8
        typed = self.array if isinstance(self.array, Array) else Borrowed(self.array)
        return typed.dtype or DataType.U8

    @cached_property
    def _signature(self) -> Signature:
        later = [self.value] if isinstance(self.value, Param | Array) else []
        packed = pack_scalar(0 if later else self.value, self._dtype, "fill")
        return Signature(joined_key("fill", keys_of(self.array, *later)), packed)


def fill(array: Resource, value: ArrayLike | Param | Array) -> Step:
    """A step that sets every element of an array, or every byte of a handle, to `value`.

    That may be a one-element array of the same type, which is read when the step starts. For an
    array of vectors or matrices, it may be one of those.
    """
    if isinstance(array, Array | np.ndarray):
        is_vector = isinstance(value, tuple | list | np.ndarray) and np.asarray(value, object).ndim
        if is_vector or data_type(array.dtype, InvalidResource) is DataType.C128:
            return _fill_with_parts(array, value)
    return Fill(array, value)  # type: ignore[arg-type]


def _fill_with_parts(array: Array | NDArray[Any], value: Any) -> Step:
    """The same, for a value that is more than one scalar."""
    dtype = data_type(array.dtype)
    axes = np.asarray(value, object).ndim if isinstance(value, tuple | list | np.ndarray) else 0
    element = shaped(array.shape[-axes:], dtype) if axes else Element(dtype)
    parts = scalars_of(value, element, "fill")
    if dtype.is_half:
        parts = [int.from_bytes(pack_scalar(part, dtype, "fill"), "little") for part in parts]
    if isinstance(array, np.ndarray) and not array.flags.c_contiguous:
        raise InvalidResource(
            "This value cannot fill a NumPy array that has gaps.", "assign it with NumPy."
        )
    rows: Any = array.reshape(-1).view(dtype.part if isinstance(array, Array) else dtype.part.numpy)  # type: ignore[arg-type]
    rows, program = (
        rows.reshape(rows.size // len(parts), len(parts)),
        pattern_program(dtype.part, len(parts)),
    )
    return ResidentDispatchStep(program, [rows], scalars=parts, lanes=len(rows))


@dataclass(frozen=True, eq=False)
class Copy(Step):
    """The step that `copy` makes."""

    src: Resource
    dst: Resource

    @cached_property
    def _signature(self) -> Signature:
        return Signature(joined_key("copy", keys_of(self.src, self.dst)), b"")


def copy(src: Resource, dst: Resource) -> Step:
    """A step that copies the bytes of `src` to `dst`, of the same size and type.

    The two may overlap: `dst` gets what `src` held before the step.
    """
    return Copy(src, dst)


@dataclass(frozen=True, eq=False)
class Swap(Step):
    """The step that `swap` makes."""

    a: Resource
    b: Resource

    @cached_property
    def _signature(self) -> Signature:
        return Signature(joined_key("swap", keys_of(self.a, self.b)), b"")


def swap(a: Resource, b: Resource) -> Step:
    """A step that exchanges the contents of two arrays of one shape and type.

    They must not overlap. In a repeat it moves no data from round to round:

        vy.repeat([sweep.step(old, new), vy.swap(old, new)], times=1000)    # the result is in old
    """
    return Swap(a, b)
