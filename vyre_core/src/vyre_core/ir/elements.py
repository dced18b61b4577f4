"""The types of vectors and matrices, and how an element of any type lies in a buffer."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from vyre_core.errors import InvalidInput, shown
from vyre_core.ir.arguments import is_count
from vyre_core.ir.declarations import BufferDecl
from vyre_core.ir.types import DataType, DataTypeLike, data_type

MOST_COMPONENTS = 64


class HostVector(np.ndarray):
    """What `vy.vec3(1, 2, 3)` gives on the host: a NumPy array that is a vector in a kernel."""

    x, y, z, w = (property(lambda self, k=k: self[k]) for k in range(4))  # type: ignore[misc]


@dataclass(frozen=True, repr=False)
class Element:
    """A vector or a matrix of `dtype`, such as `vy.vec3`. With no `shape`, it is one number."""

    dtype: DataType
    shape: tuple[int, ...] = ()

    @property
    def parts(self) -> tuple[int, ...]:
        """The shape in a program, where the two parts of a complex number are an axis."""
        return (*self.shape, 2) if self.dtype.is_complex else self.shape

    def __str__(self) -> str:
        return repr(self).replace("vy.", "") if self.shape else str(self.dtype)

    def __repr__(self) -> str:
        if not self.shape:
            return repr(self.dtype)
        kind, sizes = ("vec", "mat")[len(self.shape) - 1], set(self.shape)
        if self.dtype is DataType.F32 and len(sizes) == 1 and sizes < {2, 3, 4}:
            return f"vy.{kind}{self.shape[0]}"
        return f"vy.{kind}({', '.join(map(str, self.shape))}, {self.dtype!r})"

    def __call__(self, *given: Any) -> HostVector:
        """One of this type: from its components or rows, from one number for all, or of zeros."""
        numbers = [number for part in given for number in np.asarray(part, object).flat] or [0]
        size = math.prod(self.shape)
        if len(numbers) not in (1, size):
            raise InvalidInput(
                f"A {self} has {size} components, but was given {len(numbers)}.",
                "give them all, or one number for all of them.",
            )
        values = np.array([self.dtype(number) for number in numbers], self.dtype.numpy)
        return np.resize(values, self.shape).view(HostVector)

    def identity(self) -> HostVector:
        """The matrix with ones on its diagonal."""
        if len(self.shape) != 2:
            raise InvalidInput(f"A {self} has no identity.", "ask a matrix type, such as vy.mat3.")
        return self(np.eye(*self.shape, dtype=int))

    def declared(self, plain: BufferDecl) -> BufferDecl:
        """A buffer with the axes of `plain`, and elements of this type."""
        encoding = self.dtype if self.dtype.is_encoded else None
        if not self.parts:
            return replace(plain, dtype=self.dtype.part, encoding=encoding)
        shape = None if plain.count is None else (*(plain.shape or [plain.count]), *self.parts)
        count, rank = None if shape is None else math.prod(shape), plain.rank + len(self.parts)
        described = plain.name, plain.kind, self.dtype.part, plain.binding
        return BufferDecl(*described, count, rank, shape, self.parts, encoding)


# To a type checker `vy.vec3` is a class.
ElementLike: TypeAlias = DataTypeLike | Element | type[Any]


def element_type(dtype: object) -> Element:
    """The element of one of Vyre's types or NumPy's."""
    return dtype if isinstance(dtype, Element) else Element(data_type(dtype))


def shaped(shape: tuple[Any, ...], dtype: object) -> Element:
    """The type of a vector or a matrix, if it can be made."""
    found = data_type(dtype)
    is_small = all(is_count(size, 1, MOST_COMPONENTS + 1) for size in shape)
    if not is_small or math.prod(map(int, shape)) > MOST_COMPONENTS:
        raise InvalidInput(
            f"A vector or a matrix cannot have the shape {shown(shape)}.",
            f"give 1 to {MOST_COMPONENTS} components in all; vy.local makes a longer array.",
        )
    if found.numpy.kind in "bc":
        raise InvalidInput(
            f"A vector or a matrix cannot hold {found}.",
            "use floats or integers, or an array with one more axis.",
        )
    return Element(found, tuple(map(int, shape)))
