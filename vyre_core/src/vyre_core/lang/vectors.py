"""Vectors and matrices: making them, and applying to each component what works on a number."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from vyre_core.ir.elements import MOST_COMPONENTS, Element
from vyre_core.lang import tables
from vyre_core.lang.builder import Builder
from vyre_core.lang.values import Vector, described, is_scalar, leaves

COMPONENTS = {name: place for place, name in enumerate("xyzw")}


def arranged(numbers: Iterator[Any], shape: Sequence[int]) -> Any:
    """The next of the numbers, in a shape."""
    if not shape:
        return next(numbers)
    return Vector([arranged(numbers, shape[1:]) for _ in range(shape[0])])


def _unpacked(b: Builder, value: Any) -> tuple[list[Any], tuple[int, ...]]:
    """The numbers in a number or in a table, and its shape."""
    if not tables.is_table(value):
        return [value], ()
    parts = [_unpacked(b, item) for item in tables.required_items(b, value)]
    numbers, shapes = [each for part, _ in parts for each in part], {shape for _, shape in parts}
    if len(shapes) != 1 or len(min(shapes)) > 1 or len(numbers) > MOST_COMPONENTS:
        raise b.refusal(
            f"A vector or a matrix cannot be made of {described(value)}.",
            f"give 1 to {MOST_COMPONENTS} numbers, or rows of one length.",
        )
    return numbers, (len(parts), *shapes.pop())


def vector(b: Builder, value: Any) -> Vector:
    """A vector, a matrix, or a tuple or a table that stands for one."""
    if isinstance(value, Vector):
        return value
    if not tables.is_table(value):
        raise b.refusal(
            f"A vector or a matrix is needed here, not {described(value)}.",
            "make one, as in vy.vec3(x, y, z).",
        )
    numbers, shape = _unpacked(b, value)
    made: Vector = arranged(iter(b.alike(numbers)), shape)
    return made


def in_shape(b: Builder, value: Any, element: Element, convert: Callable[[Any], Any]) -> Any:
    """A vector, a tuple or a table in the shape of `element`, with each number converted."""
    numbers, shape = _unpacked(b, value)
    if shape != element.shape:
        raise b.refusal(
            f"A {element} is needed here, not {described(value)}.",
            f"make one, as in {element!r}(...).",
        )
    return arranged(map(convert, numbers), shape)


def constructed(
    b: Builder, element: Element, args: Sequence[Any], cast: Callable[[Any], Any]
) -> Any:
    """`vy.vec3(x, y, z)` and the like."""
    numbers, size = [n for arg in args for n in _unpacked(b, arg)[0]], math.prod(element.shape)
    if len(args) <= 1 and all(map(is_scalar, args)):
        numbers = [b.frozen(cast(args[0] if args else 0))] * size
    elif len(numbers) == size:
        numbers = [*map(cast, numbers)]
    else:
        raise b.refusal(
            f"A {element} has {size} components, but is given {len(numbers)}.",
            "give them all, or one number for all of them.",
        )
    return arranged(iter(numbers), element.shape)


def elementwise(b: Builder, function: Callable[..., Any], args: Sequence[Any]) -> Any:
    """The function of each component. What is not a vector or a table goes to every call."""
    given = [vector(b, arg) if tables.is_table(arg) else b.frozen(arg) for arg in args]
    first, *others = (arg for arg in given if isinstance(arg, Vector))
    for other in others:
        if other.shape != first.shape:
            raise b.refusal(
                f"The shapes differ: {described(first)} meets {described(other)}.",
                "give both one shape, as in vy.vec4(v, 1) or v[:3]. `@` multiplies by a matrix.",
            )
    size = math.prod(first.shape)
    columns = [[*leaves(arg)] if isinstance(arg, Vector) else [arg] * size for arg in given]
    return arranged(map(b.scalar, map(function, *columns)), first.shape)


def component(b: Builder, length: int, name: str) -> int:
    """The place of `.x`, `.y`, `.z` or `.w`."""
    if COMPONENTS[name] >= length:
        raise b.refusal(f"A vector of {length} has no .{name}.", "use a longer vector.")
    return COMPONENTS[name]
