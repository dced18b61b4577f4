"""Loads, stores, atomics, and the arrays that a kernel allocates."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from vyre_core.errors import InvalidProgram
from vyre_core.ir.declarations import BufferDecl, BufferKind
from vyre_core.ir.elements import Element
from vyre_core.ir.operators import ATOMICS
from vyre_core.ir.types import DataType
from vyre_core.ir.validate import check_declarations
from vyre_core.lang import conversions, views
from vyre_core.lang.builder import Builder
from vyre_core.lang.source import Site
from vyre_core.lang.values import (
    Buffer,
    Complex,
    Statement,
    Term,
    described,
    leaves,
    whole_constant,
)
from vyre_core.lang.vectors import arranged

_BY_PARTS = ("atomic_add", "atomic_sub", "atomic_min", "atomic_max")


def element(b: Builder, buffer: Buffer, index: object) -> tuple[Term, ...]:
    """An element's index on each axis."""
    given = index if isinstance(index, tuple) else (index,)
    if len(given) != len(buffer.shape):
        axes, fix = len(buffer.shape), "give one index for each axis, as in a[i] or a[y, x]."
        if buffer.element.shape and len(given) > axes:
            fix = f"its elements are {buffer.element}, so take a component as in a[i][k]."
        elif len(given) == axes - 1:
            fix += " To read rows as vectors, annotate it as in vy.Read[vy.vec3]."
        wanted = "1 index" if axes == 1 else f"{axes} indices"
        raise b.refusal(f"{buffer.name!r} takes {wanted}, not {len(given)}.", fix)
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


@dataclass(frozen=True)
class Place:
    """An element of a buffer, or the row, the component or the part of one that is `within` it."""

    buffer: Buffer
    index: tuple[Term, ...]
    within: tuple[Term, ...] = ()

    @property
    def element(self) -> Element:
        """The type of what is there."""
        whole, depth = self.buffer.element, len(self.within)
        is_part = whole.dtype.is_complex and depth
        return Element(whole.dtype.part if is_part else whole.dtype, whole.shape[depth:])

    def then(self, position: Term) -> Place:
        """One of its rows, components or parts."""
        return replace(self, within=(*self.within, position))


def _parts(b: Builder, place: Place, index: Sequence[Term]) -> list[tuple[Term, ...]]:
    """The whole index of each number at a place. If the first is inside, so are the others."""
    sizes = place.element.parts
    index = b.frozen(tuple(index), "index") if sizes else index
    ranges = ([b.typed(k, DataType.U32) for k in range(size)] for size in sizes)
    return [(*index, *place.within, *rest) for rest in product(*ranges)]


def _assembled(numbers: Iterable[Any], element: Element) -> Any:
    return Complex(numbers) if element.dtype.is_complex else arranged(iter(numbers), element.shape)


def load(b: Builder, place: Place, label: str = ".value") -> Any:
    """The value at this point of the program. Its variables' names end in `label`."""
    buffer, element = place.buffer, place.element
    view = buffer if isinstance(buffer, views.View) else None
    is_checked, numbers = view is None or view.rule != "padded", []
    for index in _parts(b, place, views.moved(b, view, place.index) if view else place.index):
        mark = None if is_checked else views.UNCHECKED
        term = b.term("load", element.dtype.part, *index, name=buffer.name, number=mark)
        numbers.append(conversions.decoded(b, b.let(buffer.name + label, term), element.dtype))
        is_checked = False
    value = _assembled(numbers, element)
    return views.filled(b, view, place.index, value) if view else value


def store(b: Builder, place: Place, value: object) -> None:
    """`buffer[index] = value`."""
    _check_writable(b, place.buffer)
    words = leaves(conversions.stored(b, value, place.element))
    for k, (index, word) in enumerate(zip(_parts(b, place, place.index), words, strict=True)):
        b.emit("store", *index, word, name=place.buffer.name, is_checked=not k)


def atomic(b: Builder, name: str, buffer: object, index: object, *values: object) -> Any:
    """An atomic, which gives the element's old value. Each part of a vector has its own."""
    if not isinstance(buffer, Buffer):
        raise b.refusal(
            f"vy.{name} works on a buffer, not on {described(buffer)}.",
            f"give the buffer and the index apart, as in vy.{name}(counts, i, ...).",
        )
    of, allowed = buffer.element, ATOMICS[name].types
    by_parts = _BY_PARTS[:2] if of.dtype.is_complex else _BY_PARTS
    if of.dtype.part not in allowed or (of.parts and name not in by_parts):
        raise b.refusal(
            f"vy.{name} does not work on {of}.", f"use a buffer of {', '.join(map(str, allowed))}."
        )
    if name != "atomic_load" or isinstance(buffer, views.View):
        _check_writable(b, buffer)
    place, olds = Place(buffer, element(b, buffer, index)), list[Term]()
    words = [leaves(conversions.stored(b, value, of)) for value in values]
    for at, *given in zip(_parts(b, place, place.index), *words, strict=True):
        old = b.term("var", of.dtype.part, name="old")
        b.emit(name, *at, *given, name=buffer.name, variable=old, is_checked=not olds)
        olds.append(old)
    return _assembled(olds, of)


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


def shared(b: Builder, dtype: Element, shape: object) -> Buffer:
    """Workgroup memory. A call site that is unrolled keeps its one allocation."""
    sizes = _sizes(b, shape)
    key: tuple[Site, Element, Sequence[int]] = (b.site, dtype, sizes)
    if key not in b.shared:
        b.shared[key] = _allocate(b, "workgroup", dtype, sizes)
    return b.shared[key]


def local(b: Builder, dtype: Element, shape: object) -> Buffer:
    """A lane's own array. It starts as zeros, so only a loop has to clear it."""
    sizes = _sizes(b, shape)
    buffer = _allocate(b, "local", dtype, sizes)
    if b.loops:
        _clear(b, buffer, sizes, ())
    return buffer


def _clear(b: Builder, buffer: Buffer, sizes: Sequence[int], index: tuple[Term, ...]) -> None:
    if not sizes:
        store(b, Place(buffer, index), 0)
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
    if not 1 <= len(sizes) <= 4 or min(sizes) < 1:
        raise b.refusal(
            "The shape must be one to four positive constants.",
            "use literals, or numbers from an enclosing scope.",
        )
    return sizes


def _allocate(b: Builder, kind: BufferKind, dtype: Element, sizes: Sequence[int]) -> Buffer:
    name = _fresh_name(b, kind)
    try:
        b.buffers.append(dtype.declared(getattr(BufferDecl, kind)(name, tuple(sizes), DataType.U8)))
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
