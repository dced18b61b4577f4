"""What annotations mean, and whether a value agrees with one."""

from __future__ import annotations

import sys
from collections import ChainMap
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, get_args, get_origin

import numpy as np

from vyre_core.errors import InvalidInput, pass_on_interruption
from vyre_core.ir.elements import Element, element_type
from vyre_core.ir.types import DataType, data_type
from vyre_core.lang import complex_numbers, conversions, records, tables
from vyre_core.lang.buffers import AnyBuffer, BufferType
from vyre_core.lang.builder import Builder
from vyre_core.lang.operations import captured, fold, own_type
from vyre_core.lang.source import Definition, Site
from vyre_core.lang.values import Buffer, Term, described, is_record, is_static, leaves, rebuilt


def resolve(
    b: Builder | Site, definition: Definition, annotation: Any, names: Mapping[str, Any]
) -> Any:
    """An annotation's value. `names` are the locals that it can see."""
    scope = ChainMap[str, Any](dict(names), definition.annotation_names, definition)  # type: ignore[arg-type]
    try:
        for _ in range(2):  # A quoted annotation is quoted again when annotations are postponed.
            if isinstance(annotation, str):
                annotation = eval(annotation, {}, scope)
    except Exception as error:
        pass_on_interruption(error)
        raise b.refusal(
            f"This annotation cannot be evaluated: {error}.",
            "name a type that exists where the function is defined.",
        ) from None
    if isinstance(annotation, BufferType):
        return replace(annotation, element=_declared(annotation.element))
    annotation = _declared(annotation)
    generic = get_origin(annotation) or annotation
    if isinstance(generic, type) and issubclass(generic, AnyBuffer):
        return BufferType(generic._kind, generic._axes, None)
    if isinstance(generic, type) and issubclass(generic, np.generic):
        raise b.refusal(
            f"NumPy's {generic.__name__} is not a type of the kernel language.",
            f"use {_counterpart(generic)!r}.",
        )
    return DataType.BOOL if annotation is bool else annotation


def _declared(annotation: Any) -> Any:
    """A `bool` buffer takes arrays of `bool8` as well, so the two annotations are one."""
    return DataType.BOOL if annotation is DataType.BOOL8 else own_type(annotation)


def with_element_type(wanted: BufferType) -> str:
    """The annotation that was probably meant by one such as `vy.Read[float]`."""
    access = {"read": "Read", "output": "Write"}.get(wanted.kind, "ReadWrite")
    axes = wanted.axes if wanted.axes > 1 else ""
    return f"vy.{access}{axes}[{_counterpart(wanted.element)!r}]"


def _counterpart(foreign: object) -> DataType:
    """Vyre's type for one of NumPy's or Python's, as NumPy reads it. Any other gets f32."""
    if isinstance(foreign, type) and issubclass(
        foreign, np.number | np.bool_ | int | float | complex
    ):
        with suppress(TypeError, InvalidInput):
            return data_type(np.dtype(foreign))
    return DataType.F32


def conformed(b: Builder, value: Any, annotation: Any) -> Any:
    """`value` as its annotation describes it. One that means nothing here allows all."""
    if (annotation is int or annotation is float) and value is not None:
        return _plain(b, value, annotation)
    if annotation is complex and value is not None:
        return complex_numbers.promoted(b, value)
    if isinstance(annotation, Element) or (
        isinstance(annotation, DataType) and annotation.is_encoded
    ):
        value = conversions.fitted(b, value, as_value(b, annotation))
        b.written.update(leaves(value))
        return value
    if records.is_class(annotation):
        return _record(b, value, annotation)
    if isinstance(annotation, DataType):
        if annotation is DataType.BOOL and isinstance(value, bool):
            return value
        b.written.add(term := b.typed(value, annotation))
        return term
    if isinstance(annotation, BufferType):
        return _buffer(b, value, annotation)
    if get_origin(annotation) is tuple:
        parts = get_args(annotation)
        value = tables.required_items(b, value) if tables.is_table(value) else value
        if isinstance(value, tuple) and parts[1:] == (...,):
            parts = parts[:1] * len(value)
        if not isinstance(value, tuple) or len(value) != len(parts):
            raise b.refusal(
                f"The annotation asks for a tuple of {len(parts)}, not {described(value)}.",
                "make the value and the annotation agree.",
            )
        return tuple(
            [conformed(b, *pair) for pair in zip(value, map(own_type, parts), strict=True)]
        )
    return value


def as_value(b: Builder, annotation: DataType | Element) -> Element:
    """The type of a local or of a scalar parameter."""
    element = element_type(annotation)
    if element.dtype.is_half:
        raise b.refusal(
            f"{element.dtype} is only for the elements of arrays, which load as f32.",
            f"use vy.f32 here. {element.dtype!r}(x) rounds a value as a store would.",
        )
    return element


def fields_of(b: Builder | Site, definition: Definition, kind: type) -> dict[str, Any]:
    """The value of the annotation of each of a record's fields."""
    names = getattr(sys.modules.get(kind.__module__), "__dict__", {})
    written = records.fields(kind).items()
    return {name: resolve(b, definition, annotation, names) for name, annotation in written}


def _record(b: Builder, value: Any, kind: type) -> Any:
    wanted = fields_of(b, b.site.definition, kind)
    if isinstance(value, kind) and not isinstance(value, tuple):
        # A captured dataclass stays the object that it is, unless a tuple in it is to be a vector.
        if not any(isinstance(each, Element) for each in wanted.values()):
            return value
        value = records.record(
            kind, [fold(b, b.captures.attribute, value, name) for name in wanted]
        )
    if not (is_record(value) and issubclass(records.class_of(value), kind)):
        if is_static(value):
            return value
        raise b.refusal(
            f"The annotation asks for a {kind.__name__}, not {described(value)}.",
            "make the value and the annotation agree.",
        )
    pairs = zip(value._fields, value, strict=True)
    return rebuilt(value, [conformed(b, captured(b, x), wanted.get(name)) for name, x in pairs])


def _plain(b: Builder, value: Any, wanted: type[int] | type[float]) -> Any:
    """A value that has a type keeps it, if it is of the right kind."""
    of = b.scalar(value).type
    if wanted is float and not of.final.is_float:
        return b.as_float(value) if isinstance(value, Term) else fold(b, float, value)
    if wanted is int and of.final.is_float:
        raise b.refusal(
            f"The annotation asks for an int, not {of}.",
            "annotate it as float, or drop the fraction with int(x).",
        )
    return value


def _buffer(b: Builder, value: object, wanted: BufferType) -> Buffer:
    if not isinstance(value, Buffer):
        problem = f"asks for a buffer, not {described(value)}"
    elif len(value.shape) != wanted.axes:
        problem = f"has {wanted.axes} axes, but {value.name!r} has {len(value.shape)}"
    elif isinstance(wanted.element, DataType | Element) and wanted.element != value.dtype:
        problem = f"asks for {wanted.element}, but {value.name!r} holds {value.dtype}"
    elif wanted.kind != "read" and not value.writable:
        problem = f"asks to write, but {value.name!r} is read-only"
    else:
        return replace(value, writable=wanted.kind != "read")
    raise b.refusal(f"The annotation {problem}.", "make the value and the annotation agree.")
