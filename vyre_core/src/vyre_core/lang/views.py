"""`vy.padded`, `vy.clamped` and `vy.wrapped`: arrays that can be read past their edges."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from vyre_core.ir.types import DataType
from vyre_core.lang import conversions
from vyre_core.lang.builder import Builder
from vyre_core.lang.values import Buffer, Term, described, leaves, mapped

VIEWS = ("padded", "clamped", "wrapped")
# The `number` of a load that gives 0 outside its array, even where other accesses are checked.
UNCHECKED = "unchecked"


@dataclass(frozen=True)
class View(Buffer):
    """A buffer with a rule, one of `VIEWS`, for indices outside it. A `fill` of None is 0."""

    rule: str
    fill: Any


def view(b: Builder, rule: str, buffer: object, fill: object = 0) -> View:
    """`vy.padded(buffer, fill)` and the like."""
    if not isinstance(buffer, Buffer) or isinstance(buffer, View):
        given = "another view" if isinstance(buffer, View) else described(buffer)
        raise b.refusal(
            f"vy.{rule} takes an array, not {given}.", f"give the array itself, as in vy.{rule}(a)."
        )
    element = buffer.element
    value = b.frozen(conversions.fitted(b, conversions.spread(b, fill, element), element), "fill")
    zeros = ("0", "0.0", "False")
    is_zero = all(part.op == "literal" and str(part.number) in zeros for part in leaves(value))
    return View(buffer.name, element, buffer.shape, False, rule, None if is_zero else value)


def moved(b: Builder, source: View, index: Sequence[Term]) -> Sequence[Term]:
    """The index at which a view loads."""
    if source.rule == "padded":
        return index
    return [_moved(b, source.rule, *pair) for pair in zip(index, source.shape, strict=True)]


def filled(b: Builder, source: View, index: Sequence[Term], value: Any) -> Any:
    """A value that has been loaded, or the view's own where the index lies outside."""
    if source.fill is None:
        return value
    pairs = zip(index, source.shape, strict=True)
    tests = (b.term("is_inside", DataType.BOOL, *pair) for pair in pairs)
    inside = reduce(lambda first, second: b.term("and_", DataType.BOOL, first, second), tests)

    def chosen(loaded: Term, fill: Term) -> Term:
        return b.let(f"{source.name}.value", b.term("select", loaded.type, inside, loaded, fill))

    return mapped(chosen, value, source.fill)


def _moved(b: Builder, rule: str, index: Term, size: Term) -> Term:
    if index.type.known and not index.type.known.is_signed:
        raise b.refusal(
            f"An index of a {rule} array must be signed: "
            f"below 0, {index.type} wraps around to a large number.",
            "convert before any subtraction, as in vy.i64(i) - 1.",
        )
    return b.term(rule, size.type, index, size)
