"""Loads, stores, atomics, and the arrays that a kernel allocates."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import Any

from vyre_core.errors import InvalidProgram
from vyre_core.ir.declarations import BufferDecl, BufferKind
from vyre_core.ir.operators import ATOMICS
from vyre_core.ir.types import DataType
from vyre_core.ir.validate import check_declarations
from vyre_core.lang import views
from vyre_core.lang.builder import Builder
from vyre_core.lang.source import Site
from vyre_core.lang.values import Buffer, Statement, Term, described, whole_constant


def element(b: Builder, buffer: Buffer, index: object) -> tuple[Term, ...]:
    """An element's index on each axis."""
    given = index if isinstance(index, tuple) else (index,)
    if len(given) != len(buffer.shape):
        raise b.refusal(
            f"{buffer.name!r} takes {len(buffer.shape)} indices, not {len(given)}.",
            "give one index for each axis, as in a[i] or a[y, x].",
        )
    return tuple([b.integer(part, "An index") for part in given])


def refuse_negative(b: Builder, buffer: object, index: object, source: ast.expr) -> None:
    """Refuse `a[-1]`. An index with a name in it may be guarded, and is checked as it runs."""
    if not isinstance(buffer, Buffer) or isinstance(buffer, views.View):
        return
    values = index if isinstance(index, tuple) else (index,)
    nodes = source.elts if isinstance(source, ast.Tuple) else [source]
    for value, node in zip(values, nodes, strict=False):
        is_negative = (whole_constant(value) or 0) < 0
        if is_negative and not any(isinstance(part, ast.Name) for part in ast.walk(node)):
            raise b.refusal(
                "A negative index does not count from the end here.",
                "add the length of its axis, as in a[len(a) - 1] or a[i, a.shape[1] - 2]; "
                "or read through vy.wrapped(a).",
            )


def load(b: Builder, buffer: Buffer, index: Sequence[Term]) -> Term:
    """The element's value at this point of the program."""
    if isinstance(buffer, views.View):
        return views.load(b, buffer, index)
    return b.let(f"{buffer.name}.value", b.term("load", buffer.dtype, *index, name=buffer.name))


def store(b: Builder, buffer: Buffer, index: Sequence[Term], value: object) -> None:
    """`buffer[index] = value`."""
    _check_writable(b, buffer)
    b.emit("store", *index, b.typed(value, buffer.dtype), name=buffer.name)


def atomic(b: Builder, name: str, buffer: object, index: object, *values: object) -> Term | None:
    """An atomic, which gives the element's old value."""
    if not isinstance(buffer, Buffer):
        raise b.refusal(
            f"vy.{name} works on a buffer, not on {described(buffer)}.",
            f"give the buffer and the index apart, as in vy.{name}(counts, i, ...).",
        )
    if buffer.dtype not in ATOMICS[name].types:
        raise b.refusal(
            f"vy.{name} does not work on {buffer.dtype}.",
            f"use a buffer of {', '.join(map(str, ATOMICS[name].types))}.",
        )
    if name != "atomic_load" or isinstance(buffer, views.View):
        _check_writable(b, buffer)
    old = b.term("var", buffer.dtype, name="old")
    operands = [*element(b, buffer, index), *(b.typed(value, buffer.dtype) for value in values)]
    b.emit(name, *operands, name=buffer.name, variable=old)
    return old


def _check_writable(b: Builder, buffer: Buffer) -> None:
    if isinstance(buffer, views.View):
        raise b.refusal(
            f"A {buffer.rule} array is only for plain loads.",
            f"use {buffer.name!r} itself, with an index that lies inside it.",
        )
    if not buffer.writable:
        raise b.refusal(
            f"{buffer.name!r} is read-only here.", "annotate it with vy.Write or vy.ReadWrite."
        )


def shared(b: Builder, dtype: DataType, shape: object) -> Buffer:
    """Workgroup memory. A call site that is unrolled keeps its one allocation."""
    sizes = _sizes(b, shape)
    key: tuple[Site, DataType, Sequence[int]] = (b.site, dtype, sizes)
    if key not in b.shared:
        b.shared[key] = _allocate(b, "workgroup", dtype, sizes)
    return b.shared[key]


def local(b: Builder, dtype: DataType, shape: object) -> Buffer:
    """A lane's own array. It starts as zeros, so only a loop has to clear it."""
    sizes = _sizes(b, shape)
    buffer = _allocate(b, "local", dtype, sizes)
    if b.loops:
        _clear(b, buffer, sizes, ())
    return buffer


def _clear(b: Builder, buffer: Buffer, sizes: Sequence[int], index: tuple[Term, ...]) -> None:
    if not sizes:
        store(b, buffer, index, 0)
        return
    counter = b.term("var", DataType.U32, name="k")
    body: list[Statement] = []
    with b.into(body):
        _clear(b, buffer, sizes[1:], (*index, counter))
    bounds = [b.typed(bound, DataType.U32) for bound in (0, sizes[0], 1)]
    b.emit("range", *bounds, blocks=(body,), variable=counter)


def _sizes(b: Builder, shape: Any) -> tuple[int, ...]:
    parts = shape if isinstance(shape, tuple) else (shape,)
    sizes = tuple([whole_constant(part) or 0 for part in parts])
    if not 1 <= len(sizes) <= 3 or min(sizes) < 1:
        raise b.refusal(
            "The shape must be one to three positive constants.",
            "use literals, or numbers from an enclosing scope.",
        )
    return sizes


def _allocate(b: Builder, kind: BufferKind, dtype: DataType, sizes: Sequence[int]) -> Buffer:
    name = _fresh_name(b, kind)
    try:
        b.buffers.append(getattr(BufferDecl, kind)(name, tuple(sizes), dtype))
        check_declarations(b.buffers, ())
    except InvalidProgram as error:
        raise b.refusal(error.message, error.fix) from None
    return Buffer(name, dtype, tuple([b.typed(size, b.index) for size in sizes]), writable=True)


def _fresh_name(b: Builder, kind: str) -> str:
    """The name that the source gives the array, since the race checker's reports quote it."""
    name = wanted = b.site.definition.assigned_name(b.site.node) or kind
    taken = {buffer.name for buffer in b.buffers}
    copies = 1
    while name in taken:
        copies += 1
        name = f"{wanted}_{copies}"
    return name
