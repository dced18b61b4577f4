"""How the language's own functions look to a type checker."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar, overload

from vyre_core.ir.types import DataType
from vyre_core.lang.buffers import AnyBuffer, ReadWrite, ReadWrite2, ReadWrite3, ReadWrite4

if TYPE_CHECKING:
    from vyre_core.lang.vector_types import Shaped

N = TypeVar("N", int, float)
S = TypeVar("S", bound="Shaped")
T = TypeVar("T")
B = TypeVar("B", bound=AnyBuffer[Any])
Index: TypeAlias = int | tuple[int, int] | tuple[int, int, int] | tuple[int, int, int, int]


class Unary(Protocol):
    """Takes a number, and gives one of its type."""

    @overload
    def __call__(self, x: N, /) -> N: ...
    @overload
    def __call__(self, x: S, /) -> S: ...


class Real(Protocol):
    """A function of a float, or of each component."""

    @overload
    def __call__(self, x: float, /) -> float: ...
    @overload
    def __call__(self, x: S, /) -> S: ...


class Analytic(Protocol):
    """The same, which also takes a complex number."""

    @overload
    def __call__(self, x: float, /) -> float: ...
    @overload
    def __call__(self, x: complex, /) -> complex: ...
    @overload
    def __call__(self, x: S, /) -> S: ...


class OfTwo(Protocol):
    """A function of two floats, or of each component."""

    @overload
    def __call__(self, a: float, b: float, /) -> float: ...
    @overload
    def __call__(self, a: S, b: S | float, /) -> S: ...
    @overload
    def __call__(self, a: float, b: S, /) -> S: ...


class OfThree(Protocol):
    """A function of three numbers, or of each component."""

    @overload
    def __call__(self, a: N, b: N, c: N, /) -> N: ...
    @overload
    def __call__(self, a: S, b: S | float, c: S | float, /) -> S: ...


class Binary(Protocol):
    """Takes two numbers of one type, and gives a third."""

    @overload
    def __call__(self, a: N, b: N, /) -> N: ...
    @overload
    def __call__(self, a: S, b: S | float, /) -> S: ...
    @overload
    def __call__(self, a: float, b: S, /) -> S: ...


class Select(Protocol):
    """Chooses one of two values."""

    def __call__(self, condition: bool, a: T, b: T, /) -> T: ...


class Convert(Protocol):
    """Gives a value of the type that is named."""

    @overload
    def __call__(self, x: float, dtype: type[T], /) -> T: ...
    @overload
    def __call__(self, x: float, dtype: DataType, /) -> Any: ...


class Shuffle(Protocol):
    """Gives another lane's value."""

    def __call__(self, value: T, lane: int, /) -> T: ...


class AtomicLoad(Protocol):
    """Gives an element."""

    def __call__(self, buffer: AnyBuffer[T], index: Index, /) -> T: ...


class AtomicUpdate(Protocol):
    """Changes an element, and gives its old value."""

    def __call__(self, buffer: AnyBuffer[T], index: Index, value: T, /) -> T: ...


class CompareExchange(Protocol):
    """Changes an element if it is as expected, and gives its old value."""

    def __call__(self, buffer: AnyBuffer[T], index: Index, expected: T, new: T, /) -> T: ...


class Edges(Protocol):
    """Gives an array that can be read at any index."""

    def __call__(self, array: B, /) -> B: ...


class Pad(Protocol):
    """Gives an array that has a value everywhere outside."""

    def __call__(self, array: B, value: complex | Shaped | tuple[float, ...] = 0) -> B: ...


class Round(Protocol):
    """`vy.round_index`."""

    def __call__(self, levels: int = 0, /) -> int: ...


class Place(Protocol):
    """Gives a lane's place on each axis. What it is assigned to says how many there are."""

    def __call__(self, axes: int = ..., /) -> Any: ...


class Allocate(Protocol):
    """Gives a buffer with an axis for each length."""

    @overload
    def __call__(self, dtype: type[T], shape: int | tuple[int]) -> ReadWrite[T]: ...
    @overload
    def __call__(self, dtype: type[T], shape: tuple[int, int]) -> ReadWrite2[T]: ...
    @overload
    def __call__(self, dtype: type[T], shape: tuple[int, int, int]) -> ReadWrite3[T]: ...
    @overload
    def __call__(self, dtype: type[T], shape: tuple[int, int, int, int]) -> ReadWrite4[T]: ...
    @overload
    def __call__(self, dtype: DataType, shape: int | tuple[int, ...]) -> Any: ...
