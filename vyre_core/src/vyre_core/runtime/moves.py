"""The steps that move data without a kernel of the user's: `fill`, `copy` and `swap`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from vyre_core.ir.types import DataType, Number
from vyre_core.runtime.memory.array import Array
from vyre_core.runtime.memory.borrowed import Borrowed
from vyre_core.runtime.memory.heap import ResidentHandle
from vyre_core.runtime.packing import pack_scalar
from vyre_core.runtime.steps import Param, Resource, Signature, Step, joined_key, keys_of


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


def fill(array: Resource, value: Number | Param | Array) -> Step:
    """A step that sets every element of an array, or every byte of a handle, to `value`.

    That may be a one-element array of the same type, which is read when the step starts.
    """
    return Fill(array, value)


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
