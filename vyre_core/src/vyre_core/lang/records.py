"""Named tuples and dataclasses. In a kernel both are named tuples, of values that lanes compute."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Sequence
from functools import cache
from operator import itemgetter
from typing import Any


def is_class(value: object) -> bool:
    """Whether this is the class of a record."""
    if not isinstance(value, type):
        return False
    return dataclasses.is_dataclass(value) or (
        issubclass(value, tuple) and hasattr(value, "_fields")
    )


def fields(kind: Any) -> dict[str, Any]:
    """Each field's annotation as it was written, or None."""
    if dataclasses.is_dataclass(kind):
        return {field.name: field.type for field in dataclasses.fields(kind)}
    written: dict[str, Any] = {}
    for base in reversed(kind.__mro__):
        written |= inspect.get_annotations(base)
    found = {name: written.get(name) for name in kind._fields}
    return {name: getattr(each, "__forward_arg__", each) for name, each in found.items()}


@cache
def _as_tuple(kind: type) -> type:
    if issubclass(kind, tuple):
        return kind
    names = tuple(fields(kind))
    items = {name: property(itemgetter(place)) for place, name in enumerate(names)}
    return type(kind.__name__, (tuple,), {**items, "_fields": names, "_class": kind})


def record(kind: type, values: Sequence[Any]) -> Any:
    """The compiler's value for an instance with these fields."""
    return tuple.__new__(_as_tuple(kind), values)


def class_of(value: Any) -> Any:
    """The class that the user wrote."""
    return getattr(type(value), "_class", type(value))


def made(kind: type, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
    """`kind(*args, **keywords)`. Raises `TypeError` if a kernel cannot do that."""
    bound = inspect.signature(kind).bind(*args, **keywords)
    bound.apply_defaults()
    if hasattr(kind, "__post_init__") or [*bound.arguments] != [*fields(kind)]:
        raise TypeError(f"making a {kind.__name__} runs code that is not a kernel's")
    return record(kind, [*bound.arguments.values()])
