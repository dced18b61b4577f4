"""Tuples, lists and NumPy arrays in a kernel: their items, and an index that lanes compute."""

from __future__ import annotations

import ast
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from vyre_core.ir.limits import MAX_NODES
from vyre_core.ir.types import DataType
from vyre_core.lang import operations
from vyre_core.lang.builder import Builder
from vyre_core.lang.values import (
    Complex,
    Range,
    Row,
    Term,
    Vector,
    described,
    is_static,
    rebuilt,
    whole_constant,
)

MAX_TABLE = 4096


def is_table(value: object) -> bool:
    """Whether this has items in an order, and a length that is known."""
    if isinstance(value, Complex):
        return False
    return isinstance(value, tuple | list | Row) or bool(_axes(value))


def _axes(value: object) -> int:
    return value.ndim if isinstance(value, np.ndarray) else 0


def items(b: Builder, value: Any) -> tuple[Any, ...] | None:
    """The items of a table or of a constant range. Anything else has none."""
    if isinstance(value, Range):
        bounds = [whole_constant(bound) for bound in (value.start, value.stop, value.step)]
        value = None if None in bounds else operations.fold(b, range, *bounds)
    if isinstance(value, range):
        return None if value[MAX_NODES:] else tuple(value)
    if isinstance(value, Row):
        return value.items
    if not is_table(value):
        return None
    _note(b, value)
    return tuple([operations.captured(b, item) for item in value])


def required_items(b: Builder, value: Any) -> tuple[Any, ...]:
    """The same, or a refusal."""
    if (found := items(b, value)) is None:
        raise b.refusal(
            f"A tuple, a table or a short, constant range is needed here, not {described(value)}.",
            "write a loop over a range, with a negative step to go backward.",
        )
    return found


def _note(b: Builder, table: Any) -> None:
    if isinstance(table, list | np.ndarray) and not b.captures.has_contents(table):
        if _size(table, MAX_TABLE) > MAX_TABLE:
            raise b.refusal(
                f"This table has more than {MAX_TABLE:,} elements.",
                "pass it as a parameter, annotated as in `table: vy.Read[vy.f32]`.",
            )
        b.captures.note_contents(table)


def _size(table: object, limit: int) -> int:
    """The number of elements, counted no further than just past `limit`."""
    if isinstance(table, np.ndarray):
        return table.size
    if not isinstance(table, list | tuple):
        return 1
    size = 0
    for item in table:
        if (size := size + _size(item, limit - size)) > limit:
            break
    return size


def item(b: Builder, table: Any, index: Any) -> Any:
    """`table[index]`."""
    _note(b, table)
    if is_static(index) and isinstance(table, np.ndarray):
        return operations.fold(b, operator.getitem, table, index)
    if not (isinstance(index, tuple) and isinstance(table, np.ndarray | Row | Vector)):
        index = (index,)
    positions, part = [], table
    for each in index:
        if not is_table(part):
            raise b.refusal("This table has fewer axes than indices.", "give one for each axis.")
        parts = part.items if isinstance(part, Row) else part
        positions.append(position_in(b, each, len(parts)))
        part = parts[0] if len(parts) else None
    return _at(b, table, positions)


def position_in(b: Builder, index: object, length: int) -> Any:
    """A constant index, or a term that has been checked against the length."""
    if not isinstance(index, Term):
        return index
    position = b.integer(index, "An index")
    constant = whole_constant(position)
    if constant is not None and 0 <= constant < length:
        return constant
    if not length:
        raise b.refusal("This table is empty.", "give it at least one number.")
    position = b.frozen(position, "position")
    b.emit("check_position", position, b.typed(length, DataType.I64))
    return position


def _at(b: Builder, table: Any, positions: Sequence[Any]) -> Any:
    if not positions:
        return table
    position, *rest = positions
    if isinstance(position, Term):
        return _pick(b, [_at(b, each, rest) for each in required_items(b, table)], position)
    parts = table if isinstance(table, tuple) else required_items(b, table)
    if (
        isinstance(table, Vector)
        and type(position) is int
        and not -len(table) <= position < len(table)
    ):
        raise b.refusal(
            f"The index {position} is out of range for {described(table)}.",
            f"use 0 to {len(table) - 1}.",
        )
    found = operations.fold(b, operator.getitem, parts, position)
    if isinstance(position, slice) and isinstance(table, Vector) and found:
        return Vector([_at(b, each, rest) for each in found])
    if isinstance(position, slice) and isinstance(table, np.ndarray | Row):
        return Row(tuple([_at(b, each, rest) for each in found]))
    return _at(b, found, rest)


def _pick(b: Builder, choices: Sequence[Any], position: Term) -> Any:
    """The choice that each lane asks for."""
    if all(map(is_table, choices)):
        rows = [required_items(b, choice) for choice in choices]
        if len(set(map(len, rows))) == 1:
            row = tuple([_pick(b, column, position) for column in zip(*rows, strict=True)])
            if isinstance(choices[0], tuple):
                return rebuilt(choices[0], row)
            return row if isinstance(choices[0], list) else Row(row)
    if any(isinstance(choice, Complex) for choice in choices):
        pairs = (z if isinstance(z, Complex) else (z, 0.0) for z in choices)
        return Complex([_pick(b, column, position) for column in zip(*pairs, strict=True)])
    terms = b.alike(choices)
    return b.term("pick", terms[0].type, position, *terms)


def contains(b: Builder, container: Any, value: Any) -> Any:
    """`value in container`."""
    value = b.frozen(value)
    is_interval = isinstance(container, Range | range) and whole_constant(container.step) == 1
    if is_interval and not b.scalar(value).type.final.is_float:
        pairs = (ast.LtE(), container.start, value), (ast.Lt(), value, container.stop)
        return _joined(b, "and_", [operations.binary(b, *pair) for pair in pairs])
    if isinstance(container, set | frozenset):
        b.captures.note_contents(container)
        container = tuple(operations.fold(b, sorted, container))
    return _joined(b, "or_", [equal(b, value, each) for each in _members(b, container)])


def _members(b: Builder, container: object) -> Sequence[Any]:
    """NumPy looks at every element, whatever the number of axes."""
    found = required_items(b, container)
    if isinstance(container, np.ndarray | Row) and any(map(is_table, found)):
        return [member for row in found for member in _members(b, row)]
    return found


def equal(b: Builder, left: Any, right: Any) -> Any:
    """`left == right`, where both may be tuples."""
    if isinstance(left, Complex) or isinstance(right, Complex):
        left, right = (z if isinstance(z, tuple) else (z, 0.0) for z in (left, right))
    if isinstance(left, Vector) or isinstance(right, Vector):
        left, right = (items(b, side) or side for side in (left, right))
    if not (isinstance(left, tuple) and isinstance(right, tuple)):
        return operations.truth(b, operations.binary(b, ast.Eq(), left, right))
    if len(left) != len(right):
        return False
    return _joined(b, "and_", [equal(b, *pair) for pair in zip(left, right, strict=True)])


def _joined(b: Builder, op: str, conditions: Sequence[Term | bool]) -> Term | bool:
    """The conditions under "or_" or "and_", as a tree that stays shallow."""
    decisive = op == "or_"
    if any(condition is decisive for condition in conditions):
        return decisive
    terms = [condition for condition in conditions if isinstance(condition, Term)]
    if len(terms) < 2:
        return terms[0] if terms else not decisive
    halves = terms[: len(terms) // 2], terms[len(terms) // 2 :]
    return b.term(op, DataType.BOOL, *(b.scalar(_joined(b, op, half)) for half in halves))
