"""Binds what steps are given: numbers, parameters, scalars on the device, and data to move."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from vyre_core.errors import InvalidResource, shown
from vyre_core.ir.program import Program
from vyre_core.ir.types import DataType, word_type
from vyre_core.plan.builtins import copy_program, fill_program, swap_program
from vyre_core.plan.device import DeviceInfo
from vyre_core.plan.plan import SCALAR_BYTES, CallScalar, Dispatch, Scalar, View
from vyre_core.runtime.memory.array import Array
from vyre_core.runtime.memory.borrowed import Borrowed
from vyre_core.runtime.memory.heap import ResidentHandle
from vyre_core.runtime.moves import Copy, Fill, Swap
from vyre_core.runtime.resolve import Region, Resolver
from vyre_core.runtime.steps import Param

# A buffer has fewer than 2^32 elements, but fill, copy and swap take arrays of any size.
_MAX_PIECE = 1 << 31


class ParamPlace(NamedTuple):
    """Where one use of a parameter goes in the call's scalars. It `is_nonzero` if it has to be."""

    param: Param
    offset: int
    dtype: DataType
    is_nonzero: bool = False


class Operands:
    """Those of one call. Each scalar that a step is given takes a place in the call's scalars."""

    def __init__(self, resolver: Resolver, device: DeviceInfo) -> None:
        self._resolver = resolver
        self._device = device
        self.params: list[ParamPlace] = []
        self.scalar_bytes = 0

    def scalar(
        self,
        value: object,
        name: str,
        dtype: DataType,
        is_fixed: bool = False,
        is_nonzero: bool = False,
    ) -> Scalar:
        """A number, a parameter or a one-element array, given for the scalar of that name."""
        offset = self.scalar_bytes
        self.scalar_bytes += SCALAR_BYTES
        if isinstance(value, Array):
            if value.size != 1 or value.dtype is not dtype:
                raise InvalidResource(
                    f"The scalar {name!r} is one {dtype}, but was given {shown(value)}.",
                    f"pass a number, or one element of {dtype}, such as backend.zeros(1, "
                    f"{dtype!r}) or values[3:4].",
                )
            view = self._resolver.elements(value, f"The scalar {name!r}", dtype)
            return view._replace(shape=(1,), dtype=dtype.unsigned) if dtype.is_encoded else view
        if isinstance(value, Param):
            self.params.append(ParamPlace(value, offset, dtype, is_nonzero))
        elif is_fixed:
            return dtype.to_bits(value)
        return CallScalar(offset)

    def scratch(self, length: int, dtype: DataType = DataType.U32) -> View:
        """An array that lives as long as the call, and is 0 until a step writes it."""
        return self._resolver.view(self._resolver.scratch(length * dtype.itemsize), dtype)

    def unchanging(
        self, element: View, written: Sequence[View], before: list[Dispatch], label: str
    ) -> View:
        """An element as a step finds it. If the step may write it, a copy is made `before`."""
        if not any(view.overlaps(element) for view in written):
            return element
        word, snapshot = element.dtype.unsigned, self.scratch(1, element.dtype)
        views = [view._replace(dtype=word) for view in (element, snapshot)]
        before += self._elementwise(copy_program(word), views, (), label)
        return snapshot

    def fill(self, step: Fill, label: str) -> Iterator[Dispatch]:
        """The launches of a `fill`."""
        word, before = step._dtype.unsigned, list[Dispatch]()
        target = self._resolver.view(self._resolver.region(step.array, written=True), word)
        value = self.scalar(step.value, "fill", step._dtype)
        if isinstance(value, View):
            value = self.unchanging(value, [target], before, label)._replace(dtype=word)
        yield from before
        yield from self._elementwise(fill_program(word), (target,), (value,), label)

    def copy(self, step: Copy, label: str) -> Iterator[Dispatch]:
        """The launches of a `copy`."""
        src = self._resolver.region(step.src)
        dst = self._resolver.region(step.dst, written=True)
        if (word := _common_word(src, dst)) is None:
            raise InvalidResource(
                f"Cannot copy {_described(src)} to {_described(dst)}.",
                "slice them to one size, and use .view() if the bits are to be reinterpreted.",
            )
        route = [self._resolver.view(src, word), self._resolver.view(dst, word)]
        if route[0].overlaps(route[1]):
            route.insert(1, self.scratch(route[0].length, word))
        for leg in pairwise(route):
            yield from self._elementwise(copy_program(word), leg, (), label)

    def swap(self, step: Swap, label: str) -> Iterator[Dispatch]:
        """The launches of a `swap`, which move the data."""
        a, b = (self._resolver.region(each, written=True) for each in (step.a, step.b))
        shapes = [_shape(step.a, a), _shape(step.b, b)]
        if (word := _common_word(a, b)) is None or len({*shapes} - {None}) > 1:
            first, second = map(_described, (a, b), shapes)
            raise InvalidResource(
                f"Cannot swap {first} with {second}.",
                "give two arrays of one shape and type; .reshape() and .view() make such arrays.",
            )
        views = [self._resolver.view(a, word), self._resolver.view(b, word)]
        if views[0].overlaps(views[1]):
            raise InvalidResource(
                "Cannot swap two arrays that overlap.",
                "give two arrays with memory of their own, or two slices that share no element.",
            )
        yield from self._elementwise(swap_program(word), views, (), label)

    def _elementwise(
        self, program: Program, views: Sequence[View], scalars: tuple[Scalar, ...], label: str
    ) -> Iterator[Dispatch]:
        total = views[0].length
        piece = min(_MAX_PIECE, self._device.limits.max_grid[0] * program.workgroup[0])
        for first in range(0, total, piece):
            length = min(piece, total - first)
            pieces = tuple([view.part(first, length) for view in views])
            yield Dispatch(program, pieces, (length, 1, 1), scalars, None, label)


def _common_word(one: Region, other: Region) -> DataType | None:
    """The unsigned type in which to move data between two regions, if they match."""
    if one.nbytes != other.nbytes or len({one.dtype, other.dtype} - {None}) > 1:
        return None
    typed = one.dtype or other.dtype
    return typed.unsigned if typed else word_type(one.nbytes)


def _shape(resource: object, region: Region) -> tuple[int, ...] | None:
    if isinstance(resource, Array):
        return resource.shape
    is_bytes = isinstance(resource, ResidentHandle) or region.dtype is None
    return None if is_bytes else Borrowed(resource).host.shape


def _described(region: Region, shape: tuple[int, ...] | None = None) -> str:
    if shape is not None:
        return f"{region.dtype}{list(shape)}"
    return f"{region.nbytes:,} bytes" + (f" of {region.dtype}" if region.dtype else "")
