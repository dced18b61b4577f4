"""The text of a `print` or a failure: a format string with a `{}` for each value."""

from __future__ import annotations

import re
from collections.abc import Sequence
from string import Formatter
from typing import Any

from vyre_core.ir.types import DataType

# A width or a precision with more digits would make a line of any length, and "c" fails on most
# values.
_UNSAFE = re.compile(r"\d{4}|c$|[{}]")


def escaped(text: str) -> str:
    """A template that shows the text as it is."""
    return text.replace("{", "{{").replace("}", "}}")


def check_template(template: str, types: Sequence[DataType]) -> None:
    """Raise `ValueError` unless the template can show any values of these types."""
    fields = [part[1:] for part in Formatter().parse(template) if part[1] is not None]
    if len(fields) != len(types):
        raise ValueError(f"it has {len(fields)} fields for {len(types)} values")
    for (name, spec, conversion), dtype in zip(fields, types, strict=True):
        if name or conversion or _UNSAFE.search(spec or ""):
            raise ValueError("a field takes only a format of up to three digits, as in {:8.3f}")
        format(dtype.from_bits(0).item(), spec or "")


def filled(template: str, values: Sequence[Any]) -> str:
    """The text, given NumPy scalars. Without a format, a float has its fewest digits."""
    parts, rest = [], iter(values)
    for text, name, spec, _ in Formatter().parse(template):
        parts.append(text)
        if name is not None:
            value = next(rest)
            parts.append(format(value.item(), spec) if spec else str(value))
    return "".join(parts)
