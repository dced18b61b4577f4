"""The components of a vector that lies in a buffer or in a local, as things to read or assign."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import Any

from vyre_core.ir.types import DataType
from vyre_core.lang import complex_numbers, operations, tables, vectors
from vyre_core.lang.builder import Builder
from vyre_core.lang.memory import Place
from vyre_core.lang.values import Term, Vector, described, mapped
from vyre_core.lang.views import View


def named(b: Builder, owner: object, name: str) -> Place | None:
    """The place of `a[i].x` or `a[i].real`, if that is what this is."""
    if not isinstance(owner, Place) or isinstance(owner.buffer, View):
        return None
    element = owner.element
    if element.dtype.is_complex and name in complex_numbers.PARTS:
        return owner.then(b.typed(complex_numbers.PARTS[name], DataType.U32))
    if len(element.shape) == 1 and name in vectors.COMPONENTS:
        return owner.then(b.typed(vectors.component(b, element.shape[0], name), DataType.U32))
    return None


def indexed(b: Builder, owner: object, index: Any) -> Place | None:
    """The place of `a[i][k]` or `a[i][row, column]`, if that is what this is."""
    given = index if isinstance(index, tuple) else (index,)
    if not isinstance(owner, Place) or isinstance(owner.buffer, View):
        return None
    if len(given) > len(owner.element.shape) or any(isinstance(each, slice) for each in given):
        return None
    for each in given:
        at = position(b, each, owner.element.shape[0])
        owner = owner.then(at if isinstance(at, Term) else b.typed(at, DataType.U32))
    return owner


def position(b: Builder, index: Any, length: int) -> int | Term:
    """An index as it counts from the start. Python's may count from the end."""
    if isinstance(index, slice):
        raise b.refusal(
            "A slice cannot be assigned.",
            "assign each component in a loop, or make a new value, as in vy.vec3(u[:2], v.z).",
        )
    at = tables.position_in(b, index, length)
    if not isinstance(at, Term):
        b.integer(at, "An index")
        found: int = operations.fold(b, range(length).__getitem__, at)
        return found
    if at.type.known and not at.type.known.is_signed:
        return at
    is_negative = operations.binary(b, ast.Lt(), at, 0)
    from_end = operations.binary(b, ast.Add(), at, length)
    chosen = operations.apply(b, "select", [is_negative, from_end, at])
    return b.integer(b.frozen(chosen, "position"), "An index")


def with_item(b: Builder, owner: Any, positions: Sequence[int | Term], value: Any) -> Any:
    """A vector or a matrix with another row or component at these positions."""
    if not positions:
        if not isinstance(owner, Vector):
            return b.frozen(b.typed(value, owner.type) if owner.type.known else b.scalar(value))
        row = vectors.vector(b, value)
        if row.shape != owner.shape:
            raise b.refusal(
                f"A row of {len(owner)} cannot be assigned from {described(row)}.",
                "give a vector of that length.",
            )
        return mapped(lambda old, new: with_item(b, old, (), new), owner, row)
    at, *rest = positions

    def changed(place: int, old: Any) -> Any:
        if not isinstance(at, Term):
            return with_item(b, old, rest, value) if place == at else old
        is_here = operations.binary(b, ast.Eq(), at, place)
        new = with_item(b, old, rest, value)
        return mapped(lambda *arms: operations.apply(b, "select", [is_here, *arms]), new, old)

    return Vector(map(changed, range(len(owner)), owner))
