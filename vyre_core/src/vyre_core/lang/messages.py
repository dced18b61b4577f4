"""`print` and `assert`, and the f-strings that they show."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from vyre_core.ir.limits import MAX_OPERANDS
from vyre_core.ir.templates import escaped
from vyre_core.lang import operations
from vyre_core.lang.builder import Builder
from vyre_core.lang.values import Complex, Term, Vector, described, is_static


@dataclass(frozen=True)
class Text:
    """A template, and the values that lanes compute for its fields."""

    template: str = ""
    values: tuple[Term, ...] = ()


def joined(parts: Sequence[Text], between: str = "") -> Text:
    """The texts one after another."""
    template = escaped(between).join(part.template for part in parts)
    return Text(template, tuple([value for part in parts for value in part.values]))


def shown(b: Builder, value: Any, spec: str = "") -> Text:
    """`format(value, spec)`, with the value as it is now."""
    if isinstance(value, Term):
        return Text(f"{{:{spec}}}" if spec else "{}", (b.frozen(value),))
    if isinstance(value, Text) and not spec:
        return value
    if isinstance(value, Complex):
        real, imag = b.alike(value)
        signed = spec if spec[:1] in ("+", "-", " ") else f"+{spec}"
        return joined([Text("("), shown(b, real, spec), shown(b, imag, signed), Text("j)")])
    if isinstance(value, Vector) or (isinstance(value, tuple) and not spec):
        items = joined([shown(b, item, spec) for item in value], ", ")
        return joined([Text("("), items, Text(",)" if len(value) == 1 else ")")])
    if isinstance(value, Text) or not is_static(value):
        raise b.refusal(
            f"A kernel cannot format {described(value)} like this.",
            "show numbers, as in {a[i]:.3f}, or tuples of them, such as a.shape, with no format.",
        )
    return Text(escaped(operations.fold(b, format, value, spec)))


def print_(b: Builder, args: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    """Python's `print`. Every line is flushed, whatever `flush` says."""
    sep, end = keywords.get("sep", " "), keywords.get("end", "\n")
    if keywords.keys() - {"sep", "end", "flush"} or {type(sep), type(end)} != {str}:
        raise b.refusal(
            "In a kernel, print takes only constant strings as sep and end, and no file.",
            "leave the other keywords out; contextlib.redirect_stdout sends the text elsewhere.",
        )
    emit(b, "print", joined([joined([shown(b, arg) for arg in args], sep), Text(escaped(end))]))


def emit(b: Builder, op: str, text: Text) -> None:
    """A statement that shows a text."""
    if len(text.values) > MAX_OPERANDS:
        raise b.refusal(
            f"This text has {len(text.values)} values; the limit is {MAX_OPERANDS}.",
            'show fewer, or use several prints with end="".',
        )
    b.emit(op, *text.values, name=text.template)
