"""Calls of the language's own functions, and of those of Python's that it keeps."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

from vyre_core.ir.elements import Element
from vyre_core.ir.limits import MAX_REPEAT_NESTING
from vyre_core.ir.operators import ATOMICS, LANE_VALUES, OPERATORS, SECOND_AXIS
from vyre_core.ir.types import DataType
from vyre_core.lang import (
    advice,
    constant_calls,
    intrinsics,
    memory,
    messages,
    operations,
    tables,
    views,
)
from vyre_core.lang.builder import Builder
from vyre_core.lang.intrinsics import Intrinsic
from vyre_core.lang.values import Buffer, Range, Row, described, is_static, whole_constant

_ARITIES = {
    **{name: len(row.operands) + (row.result == "target") for name, row in OPERATORS.items()},
    **{name: 2 + row.values for name, row in ATOMICS.items()},
    **dict.fromkeys((*LANE_VALUES, "barrier"), 0),
    **dict.fromkeys(("shared", "local", "padded"), 2),
    **dict.fromkeys(("clamped", "wrapped", "index"), 1),
}
_KEYWORDS = {"shared": ("dtype", "shape"), "local": ("dtype", "shape"), "padded": ("", "value")}
_ROUNDINGS = (round, math.floor, math.ceil, math.trunc)
_CONVERSIONS = {bool: operations.truth, int: operations.to_int, float: operations.to_float}
_ON_TUPLES: tuple[Callable[..., Any], ...] = (enumerate, reversed, zip)


def call(b: Builder, callee: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """Call anything but a helper."""
    name = getattr(callee, "__name__", None) or described(callee)
    if callee is print:
        return messages.print_(b, args, keywords)
    if isinstance(callee, Intrinsic) and name in _KEYWORDS:
        by_name = _KEYWORDS[name][len(args) :]
        if keywords.keys() == set(by_name):
            args, keywords = [*args, *(keywords[key] for key in by_name)], {}
        elif by_name == ("value",):
            args = [*args, 0]
    if callee is intrinsics.index and not (args or keywords):
        return place(b, 1)[0]
    if callee is intrinsics.round_index and len(args) == 1 and not keywords:
        return _round_index(b, whole_constant(args[0]))
    if (result := constant_calls.evaluated(b, callee, args, keywords)) is not NotImplemented:
        return result
    if keywords and not (callee is zip and keywords.keys() == {"strict"}):
        raise b.refusal(
            f"{name} takes no keyword arguments in a kernel.",
            "give the arguments by position. A function of your own needs @vy.func.",
        )
    if isinstance(callee, Intrinsic):
        _count(b, f"vy.{name}", args, _ARITIES[name])
        return _intrinsic(b, name, args)
    if any(callee is known for known in _ON_TUPLES):
        return _on_tuples(b, callee, args, keywords)
    if len(args) == 1 and (callee is tuple or callee is list):
        return tables.required_items(b, args[0])
    if len(args) == 1 and (callee is min or callee is max) and tables.is_table(args[0]):
        args = [tables.required_items(b, args[0])]
    if (callee is min or callee is max) and is_static(tuple(args)):
        return operations.fold(b, _extreme, callee, *args)
    return _builtin(b, callee, name, args)


def _extreme(choose: Callable[..., Any], *args: Any) -> Any:
    """`min` or `max` of constants, with NaN and zeros as lanes treat them, in either order."""
    values = args[0] if len(args) == 1 else args
    if any(isinstance(value, float) and math.isnan(value) for value in values):
        return math.nan
    return choose(values, key=lambda value: (value, value == 0 and math.copysign(1, value)))


def _count(b: Builder, name: str, args: Sequence[Any], wanted: int) -> None:
    if len(args) != wanted:
        raise b.refusal(
            f"{name} takes {wanted} argument{'s' * (wanted != 1)}, not {len(args)}.",
            "mend the call; docs/language.md lists the functions.",
        )


def _intrinsic(b: Builder, name: str, args: Sequence[Any]) -> Any:
    if name in LANE_VALUES:
        return operations.cast(b, b.term(name, DataType.U32), b.index)
    if name in ATOMICS:
        return memory.atomic(b, name, *args)
    if name in views.VIEWS:
        return views.view(b, name, *args)
    match name:
        case "index":
            return place(b, whole_constant(args[0]))
        case "barrier":
            b.emit("barrier")
            return None
        case "shared":
            return memory.shared(b, _element(b, args[0]), args[1])
        case "local":
            return memory.local(b, _element(b, args[0]), args[1])
        case "cast":
            return operations.cast(b, args[0], _type(b, args[1]))
        case "bitcast":
            return operations.bitcast(b, args[0], _type(b, args[1]))
    return operations.apply(b, name, args)


def _round_index(b: Builder, levels: int | None) -> Any:
    if levels is None or not 0 <= levels < MAX_REPEAT_NESTING:
        raise b.refusal(
            f"vy.round_index takes a constant from 0 to {MAX_REPEAT_NESTING - 1}.",
            "write vy.round_index() for the innermost repeat, and vy.round_index(1) for the next.",
        )
    if not levels:
        return _intrinsic(b, "round_index", ())
    return operations.cast(b, b.term("outer_round", DataType.U32, number=levels), b.index)


def place(b: Builder, axes: int | None) -> tuple[Any, ...]:
    """`vy.index()`. Each gid has the number of axes as its `number`."""
    if axes not in (1, 2, 3, 4):
        raise b.refusal(
            "vy.index gives a place on one to four axes.",
            "write `i = vy.index()`, `i, j = vy.index()` or `i, j, k = vy.index()`, and so on.",
        )
    gids = [b.term(f"gid_{axis}", DataType.U32, number=axes) for axis in "zyx"[-axes:]]
    if axes == 4:
        size = b.term("scalar", DataType.U32, name=SECOND_AXIS)
        gids[:1] = [b.term(op, DataType.U32, gids[0], size) for op in ("div", "rem")]
    return tuple([b.let("index", b.scalar(operations.cast(b, gid, b.index))) for gid in gids])


def _element(b: Builder, value: object) -> Element:
    if isinstance(value, Element):
        return value
    dtype = _type(b, value)
    return Element(DataType.BOOL if dtype is DataType.BOOL8 else dtype)


def _type(b: Builder, value: object) -> DataType:
    if not isinstance(value := operations.own_type(value), DataType):
        raise b.refusal(
            f"A type is needed here, not {described(value)}.", "give one such as vy.u32 or vy.f32."
        )
    return value


def _on_tuples(b: Builder, callee: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    count = 1 if callee is enumerate else len(args)
    sequences = [tables.required_items(b, sequence) for sequence in args[:count]]
    return operations.fold(b, lambda: tuple(callee(*sequences, *args[count:], **keywords)))


def _builtin(b: Builder, callee: Any, name: str, args: Sequence[Any]) -> Any:
    if callee is range and 1 <= len(args) <= 3:
        bounds = b.frozen(tuple(args), "bound")
        return Range(0, *bounds) if len(bounds) == 1 else Range(*bounds)
    if callee is min or callee is max:
        values = args[0] if len(args) == 1 and tables.is_table(args[0]) else args
        if len(values) < 2 and values is args:
            _count(b, name, values, 2)
        return reduce(lambda x, y: operations.apply(b, name, [x, y], name), b.alike(values))
    if callee is abs:
        _count(b, name, args, 1)
        return operations.apply(b, name, args, name)
    if callee is bool or callee is int or callee is float:
        _count(b, name, args, 1)
        return _CONVERSIONS[callee](b, args[0])
    if len(args) == 1 and any(callee is known for known in _ROUNDINGS):
        is_float = b.scalar(args[0]).type.final.is_float
        return operations.to_int(b, operations.apply(b, name, args, name) if is_float else args[0])
    if (
        callee is len
        and len(args) == 1
        and (
            isinstance(args[0], Buffer) or (isinstance(args[0], tuple) and tables.is_table(args[0]))
        )
    ):
        return args[0].shape[0] if isinstance(args[0], Buffer) else len(args[0])
    if callee is len and len(args) == 1 and isinstance(args[0], Row):
        return len(args[0].items)
    raise b.refusal(f"{name} cannot be called like this in a kernel.", advice.for_call(callee))
