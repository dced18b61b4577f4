"""What a program declares: its buffers and its scalar arguments."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Literal, get_args

from vyre_core.errors import InvalidProgram, shown
from vyre_core.ir.arguments import is_count, plain_name
from vyre_core.ir.types import DataType, DataTypeLike, value_type

BufferKind = Literal["read", "output", "read_write", "workgroup", "local"]

# Four axes of matrices.
MAX_RANK = 6


@dataclass(frozen=True, slots=True)
class BufferDecl:
    """A buffer of a program: a bound resource, workgroup memory, or one lane's own array.

    It has `rank` axes, in row-major order. A bound buffer with several axes takes its shape from
    each step. Any other with several has a fixed `shape`, which multiplies to `count`.

    In an array of vectors, matrices or complex numbers, the last of those axes lie within an
    element, and have the sizes in `element_shape`. `encoding` is the type of the arrays that it
    takes, if that is `f16` or another that the IR lacks.
    """

    name: str
    kind: BufferKind
    dtype: DataType
    binding: int | None = None
    count: int | None = None
    rank: int = 1
    shape: tuple[int, ...] | None = None
    element_shape: tuple[int, ...] = ()
    encoding: DataType | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", plain_name(self.name))
        object.__setattr__(self, "dtype", value_type(self.dtype))
        if type(self.kind) is not str or self.kind not in get_args(BufferKind):
            raise self._refusal("kind", f"use one of {', '.join(get_args(BufferKind))}.")
        if self.is_bound:
            self._settle("binding", least=0)
        elif self.binding is not None:
            raise self._refusal("binding", f"{self.kind} memory takes no binding; leave it out.")
        if self.count is not None or not self.is_bound:
            self._settle("count", least=0 if self.is_bound else 1)
        self._settle_axes()
        self._settle_element()

    def _settle_element(self) -> None:
        sizes, encoding = self.element_shape, self.encoding
        if not (
            isinstance(sizes, tuple)
            and len(sizes) < self.rank
            and all(is_count(size, 1, 1 << 32) for size in sizes)
            and (self.shape is None or self.shape[self.rank - len(sizes) :] == sizes)
        ):
            raise self._refusal("element_shape", "give the sizes of its last axes, but not of all.")
        object.__setattr__(self, "element_shape", tuple(map(int, sizes)))
        if encoding is not None and not (
            isinstance(encoding, DataType)
            and encoding.is_encoded
            and encoding.part is self.dtype
            and (sizes[-1:] == (2,) or not encoding.is_complex)
        ):
            raise self._refusal("encoding", "give a type whose parts it holds, or leave it out.")

    def _settle_axes(self) -> None:
        if not is_count(self.rank, 1, MAX_RANK + 1):
            raise self._refusal("rank", f"give 1 to {MAX_RANK} axes.")
        self._settle("rank", least=1)
        if self.is_bound and self.rank > 1 and self.count is not None:
            raise self._refusal("count", "leave it out: with several axes, steps give the shape.")
        if self.is_bound or self.rank == 1:
            if self.shape is not None:
                raise self._refusal("shape", "leave it out, or make it unbound with several axes.")
        elif (
            isinstance(self.shape, tuple)
            and len(self.shape) == self.rank
            and all(is_count(size, 1, 1 << 32) for size in self.shape)
            and math.prod(map(int, self.shape)) == self.count
        ):
            object.__setattr__(self, "shape", tuple(map(int, self.shape)))
        else:
            raise self._refusal("shape", "give a size for each axis, which multiply to its count.")

    def _settle(self, field: str, least: int) -> None:
        if not is_count(getattr(self, field), least, 1 << 32):
            raise self._refusal(field, f"give an integer that is at least {least} and below 2^32.")
        object.__setattr__(self, field, int(getattr(self, field)))

    def _refusal(self, field: str, fix: str) -> InvalidProgram:
        value = shown(getattr(self, field))
        return InvalidProgram(f"Buffer {self.name!r} has {field} {value}.", fix)

    @property
    def is_bound(self) -> bool:
        """Whether a step supplies a resource for this buffer."""
        return self.kind not in ("workgroup", "local")

    @property
    def axes(self) -> int:
        """The number of axes along which its elements lie."""
        return self.rank - len(self.element_shape)

    @staticmethod
    def read(name: str, binding: int, dtype: DataTypeLike) -> BufferDecl:
        """A resource that the program only loads from."""
        return BufferDecl(name, "read", value_type(dtype), binding)

    @staticmethod
    def output(name: str, binding: int, dtype: DataTypeLike) -> BufferDecl:
        """A resource for results. It can be loaded too, and keeps what no lane writes."""
        return BufferDecl(name, "output", value_type(dtype), binding)

    @staticmethod
    def read_write(name: str, binding: int, dtype: DataTypeLike) -> BufferDecl:
        """A resource that the program changes in place."""
        return BufferDecl(name, "read_write", value_type(dtype), binding)

    @staticmethod
    def workgroup(name: str, count: int | tuple[int, ...], dtype: DataTypeLike) -> BufferDecl:
        """Memory that one workgroup's lanes share, of a length or shape. It starts as zeros."""
        return _unbound(name, "workgroup", count, dtype)

    @staticmethod
    def local(name: str, count: int | tuple[int, ...], dtype: DataTypeLike) -> BufferDecl:
        """An array that each lane has to itself, of a length or a shape. It starts as zeros."""
        return _unbound(name, "local", count, dtype)

    def with_count(self, count: int) -> BufferDecl:
        """This buffer with a fixed length, which the resource must cover."""
        return replace(self, count=count)

    def with_rank(self, rank: int) -> BufferDecl:
        """This bound buffer with several axes, whose sizes are those of each step's array."""
        return replace(self, rank=rank)


def _unbound(
    name: str, kind: BufferKind, size: int | tuple[int, ...], dtype: DataTypeLike
) -> BufferDecl:
    dtype, shape = value_type(dtype), size if isinstance(size, tuple) else (size,)
    if len(shape) == 1:
        return BufferDecl(name, kind, dtype, count=shape[0])
    count = math.prod(int(length) for length in shape if is_count(length, 1, 1 << 32))
    return BufferDecl(name, kind, dtype, None, count, len(shape), shape)


@dataclass(frozen=True, slots=True, init=False)
class ScalarDecl:
    """A number that each step supplies, read by `Expr.scalar(name)`."""

    name: str
    dtype: DataType

    def __init__(self, name: str, dtype: DataTypeLike) -> None:
        object.__setattr__(self, "name", plain_name(name))
        object.__setattr__(self, "dtype", value_type(dtype))
