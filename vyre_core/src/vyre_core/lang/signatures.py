"""How the language's own functions look to a type checker."""

from __future__ import annotations

from typing import Any, Protocol, TypeAlias, TypeVar, overload

from vyre_core.ir.types import DataType
from vyre_core.lang.buffers import AnyBuffer, ReadWrite, ReadWrite2, ReadWrite3

N = TypeVar("N", int, float)
T = TypeVar("T")
Index: TypeAlias = int | tuple[int, int] | tuple[int, int, int]


class Unary(Protocol):
    def __call__(self, x: N, /) -> N: ...


class Binary(Protocol):
    def __call__(self, a: N, b: N, /) -> N: ...


class Select(Protocol):
    def __call__(self, condition: bool, a: T, b: T, /) -> T: ...


class Convert(Protocol):
    @overload
    def __call__(self, x: float, dtype: type[T], /) -> T: ...
    @overload
    def __call__(self, x: float, dtype: DataType, /) -> Any: ...


class Shuffle(Protocol):
    def __call__(self, value: T, lane: int, /) -> T: ...


class AtomicLoad(Protocol):
    def __call__(self, buffer: AnyBuffer[T], index: Index, /) -> T: ...


class AtomicUpdate(Protocol):
    def __call__(self, buffer: AnyBuffer[T], index: Index, value: T, /) -> T: ...


class CompareExchange(Protocol):
    def __call__(self, buffer: AnyBuffer[T], index: Index, expected: T, new: T, /) -> T: ...


class Allocate(Protocol):
    @overload
    def __call__(self, dtype: type[T], shape: int | tuple[int]) -> ReadWrite[T]: ...
    @overload
    def __call__(self, dtype: type[T], shape: tuple[int, int]) -> ReadWrite2[T]: ...
    @overload
    def __call__(self, dtype: type[T], shape: tuple[int, int, int]) -> ReadWrite3[T]: ...
    @overload
    def __call__(self, dtype: DataType, shape: int | tuple[int, ...]) -> Any: ...
