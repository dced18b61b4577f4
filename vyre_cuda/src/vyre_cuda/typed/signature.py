"""A kernel's parameters as Python declares them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from vyre_core import BufferDecl, DataType, Expr, InvalidProgram, Node, Program, ScalarDecl
from vyre_core.plugin import BufferType


class Parameter(NamedTuple):
    """A scalar of `dtype`, or a pointer to elements of it."""

    name: str
    dtype: DataType
    is_buffer: bool = False
    is_writable: bool = False

    @property
    def word(self) -> DataType:
        """The type of what is passed."""
        return DataType.U64 if self.is_buffer else self.dtype

    def __str__(self) -> str:
        if not self.is_buffer:
            return f"{self.name}: {self.dtype!r}"
        return f"{self.name}: vy.{'ReadWrite' if self.is_writable else 'Read'}[{self.dtype!r}]"


@dataclass(frozen=True)
class KernelSignature:
    """A kernel's name in its source, and its parameters in order."""

    name: str
    parameters: tuple[Parameter, ...]

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(str, self.parameters))})"

    @staticmethod
    def of(function: Callable[..., Any], name: str | None = None) -> KernelSignature:
        """The signature that a function's annotations declare."""
        try:
            declared = inspect.signature(function, eval_str=True).parameters.values()
        except (NameError, AttributeError, TypeError, ValueError) as error:
            raise InvalidProgram(
                f"The annotations of {function!r} cannot be read: {error}.",
                "put @cuda_export(source) on a def whose annotations use names of its module.",
            ) from None
        return KernelSignature(name or function.__name__, tuple(map(_parameter, declared)))

    def mismatch(self, cause: str) -> InvalidProgram:
        """The error for a kernel that is not as declared."""
        return InvalidProgram(
            f"{self} does not match the compiled kernel: {cause}.",
            "make the annotations and the kernel's parameters agree. A vy.Read is a pointer to "
            "const, and a vy.Write or vy.ReadWrite is not.",
        )

    def check_sizes(self, sizes: Sequence[int]) -> None:
        """Compare with the sizes in bytes of the compiled kernel's parameters."""
        if len(sizes) != len(self.parameters):
            raise self.mismatch(f"it has {len(sizes)} parameters, not {len(self.parameters)}")
        for parameter, size in zip(self.parameters, sizes, strict=True):
            if size != parameter.word.itemsize:
                raise self.mismatch(
                    f"{parameter.name!r} takes {size} bytes there, not {parameter.word.itemsize}"
                )

    def interface(self) -> Program:
        """The program of a `NativeStep` for this kernel."""
        buffers = [
            (BufferDecl.read_write if p.is_writable else BufferDecl.read)(p.name, place, p.dtype)
            for place, p in enumerate(self.parameters)
            if p.is_buffer
        ]
        stores = [
            Node.store(p.name, Expr.gid_x(), Expr.literal(0, p.dtype))
            for p in self.parameters
            if p.is_writable
        ]
        scalars = [ScalarDecl(p.name, p.dtype) for p in self.parameters if not p.is_buffer]
        return Program.wrapped(buffers, 1, stores, scalars, self.name)


def _parameter(declared: inspect.Parameter) -> Parameter:
    wanted = declared.annotation
    is_buffer = isinstance(wanted, BufferType) and wanted.axes == 1
    dtype = wanted.element if is_buffer else wanted
    is_plain = declared.kind in (declared.POSITIONAL_ONLY, declared.POSITIONAL_OR_KEYWORD)
    if not is_plain or not isinstance(dtype, DataType) or dtype is DataType.BOOL:
        raise InvalidProgram(
            f"The parameter {declared.name!r} cannot be passed to a hand-written kernel.",
            "make it a plain parameter, annotated as a number such as vy.f32 or vy.usize, or as "
            "vy.Read[T], vy.Write[T] or vy.ReadWrite[T] of one.",
        )
    return Parameter(declared.name, dtype, is_buffer, is_buffer and wanted.kind != "read")
