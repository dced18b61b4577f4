"""The annotations of buffer parameters: `Read[f32]`, `Write2[u32]` and so on."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Generic, TypeVar

from vyre_core.ir.declarations import BufferKind

T = TypeVar("T")


@dataclass(frozen=True)
class BufferType:
    """What an annotation such as `Read2[f32]` evaluates to."""

    kind: BufferKind
    axes: int
    element: object


class AnyBuffer(Generic[T]):
    """The base of the annotations. They have no instances: their methods are for type checkers."""

    _kind: ClassVar[BufferKind] = "read"
    _axes: ClassVar[int] = 1

    if TYPE_CHECKING:

        @property
        def dtype(self) -> type[T]: ...
        def __len__(self) -> int: ...

    else:

        def __class_getitem__(cls, element):
            if isinstance(element, TypeVar):
                return super().__class_getitem__(element)
            return BufferType(cls._kind, cls._axes, element)


class Read(AnyBuffer[T]):
    """A buffer that the kernel only loads from."""

    _axes = 1

    if TYPE_CHECKING:

        @property
        def shape(self) -> tuple[int]: ...
        def __getitem__(self, index: int) -> T: ...
        def __iter__(self) -> Iterator[T]: ...


class Write(Read[T]):
    """A buffer for results. It keeps what no lane writes."""

    _kind: ClassVar[BufferKind] = "output"

    if TYPE_CHECKING:

        def __setitem__(self, index: int, value: T) -> None: ...


class ReadWrite(Write[T]):
    """A buffer that the kernel changes in place."""

    _kind: ClassVar[BufferKind] = "read_write"


class Read2(AnyBuffer[T]):
    """A buffer of two axes, `a[y, x]`, that the kernel only loads from."""

    _axes = 2

    if TYPE_CHECKING:

        @property
        def shape(self) -> tuple[int, int]: ...
        def __getitem__(self, index: tuple[int, int]) -> T: ...


class Write2(Read2[T]):
    """A buffer of two axes, `a[y, x]`, for results. It keeps what no lane writes."""

    _kind: ClassVar[BufferKind] = "output"

    if TYPE_CHECKING:

        def __setitem__(self, index: tuple[int, int], value: T) -> None: ...


class ReadWrite2(Write2[T]):
    """A buffer of two axes, `a[y, x]`, that the kernel changes in place."""

    _kind: ClassVar[BufferKind] = "read_write"


class Read3(AnyBuffer[T]):
    """A buffer of three axes, `a[z, y, x]`, that the kernel only loads from."""

    _axes = 3

    if TYPE_CHECKING:

        @property
        def shape(self) -> tuple[int, int, int]: ...
        def __getitem__(self, index: tuple[int, int, int]) -> T: ...


class Write3(Read3[T]):
    """A buffer of three axes, `a[z, y, x]`, for results. It keeps what no lane writes."""

    _kind: ClassVar[BufferKind] = "output"

    if TYPE_CHECKING:

        def __setitem__(self, index: tuple[int, int, int], value: T) -> None: ...


class ReadWrite3(Write3[T]):
    """A buffer of three axes, `a[z, y, x]`, that the kernel changes in place."""

    _kind: ClassVar[BufferKind] = "read_write"


class Read4(AnyBuffer[T]):
    """A buffer of four axes, `a[i, j, k, l]`, that the kernel only loads from."""

    _axes = 4

    if TYPE_CHECKING:

        @property
        def shape(self) -> tuple[int, int, int, int]: ...
        def __getitem__(self, index: tuple[int, int, int, int]) -> T: ...


class Write4(Read4[T]):
    """A buffer of four axes, `a[i, j, k, l]`, for results. It keeps what no lane writes."""

    _kind: ClassVar[BufferKind] = "output"

    if TYPE_CHECKING:

        def __setitem__(self, index: tuple[int, int, int, int], value: T) -> None: ...


class ReadWrite4(Write4[T]):
    """A buffer of four axes, `a[i, j, k, l]`, that the kernel changes in place."""

    _kind: ClassVar[BufferKind] = "read_write"
