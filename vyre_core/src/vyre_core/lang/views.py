"""`vy.padded`, `vy.clamped` and `vy.wrapped`: arrays that can be read past their edges."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from vyre_core.ir.types import DataType
from vyre_core.lang.builder import Builder
from vyre_core.lang.values import Buffer, Term, described

VIEWS = ("padded", "clamped", "wrapped")
# The `number` of a load that gives 0 outside its array, even where other accesses are checked.
PADDED = "padded"


@dataclass(frozen=True)
class View(Buffer):
    """A buffer with a rule, one of `VIEWS`, for indices outside it. A `fill` of None is 0."""

    rule: str
    fill: Term | None


def view(b: Builder, rule: str, buffer: object, fill: object = 0) -> View:
    """`vy.padded(buffer, fill)` and the like."""
    if not isinstance(buffer, Buffer) or isinstance(buffer, View):
        given = "another view" if isinstance(buffer, View) else described(buffer)
        raise b.refusal(
            f"vy.{rule} takes an array, not {given}.", f"give the array itself, as in vy.{rule}(a)."
        )
    value = b.frozen(b.typed(fill, buffer.dtype), "fill")
    is_zero = value.op == "literal" and str(value.number) in ("0", "0.0", "False")
    return View(buffer.name, buffer.dtype, buffer.shape, False, rule, None if is_zero else value)


def load(b: Builder, source: View, index: Sequence[Term]) -> Term:
    """The value at an index, which may lie outside."""
    name, label, pairs = source.name, f"{source.name}.value", zip(index, source.shape, strict=True)
    if source.rule != "padded":
        moved = [_moved(b, source.rule, *pair) for pair in pairs]
        return b.let(label, b.term("load", source.dtype, *moved, name=name))
    value = b.let(label, b.term("load", source.dtype, *index, name=name, number=PADDED))
    if source.fill is None:
        return value
    tests = (b.term("is_inside", DataType.BOOL, *pair) for pair in pairs)
    inside = reduce(lambda first, second: b.term("and_", DataType.BOOL, first, second), tests)
    return b.let(label, b.term("select", source.dtype, inside, value, source.fill))


def _moved(b: Builder, rule: str, index: Term, size: Term) -> Term:
    if index.type.known and not index.type.known.is_signed:
        raise b.refusal(
            f"An index of a {rule} array must be signed: "
            f"below 0, {index.type} wraps around to a large number.",
            "convert before any subtraction, as in vy.i64(i) - 1.",
        )
    return b.term(rule, size.type, index, size)
