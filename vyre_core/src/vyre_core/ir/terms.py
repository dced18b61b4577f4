"""Builds typed expressions for the passes, folding constant integers and conditions."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from functools import reduce

from vyre_core.ir.declarations import BufferDecl
from vyre_core.ir.expr import Expr, typed, walk
from vyre_core.ir.operators import ALL_OPERATORS, COLLECTIVES, SECOND_AXIS
from vyre_core.ir.types import DataType

BOOL, U32, I32, I64 = DataType.BOOL, DataType.U32, DataType.I32, DataType.I64

COMPARISONS = frozenset({"eq", "ne", "lt", "le", "gt", "ge"})

_ON_CONSTANTS: dict[str, Callable[..., int]] = {
    **{op: getattr(operator, op) for op in ("add", "sub", "mul", "neg", "abs", *COMPARISONS)},
    "min": min,
    "max": max,
    "not_": operator.not_,
    "bitand": operator.and_,
    "bitor": operator.or_,
    "bitxor": operator.xor,
}
# Python's answer is the IR's if the divisor is positive, and for `div` and `rem` the dividend too.
_DIVISIONS = {
    **dict.fromkeys(("div", "floor_div"), operator.floordiv),
    **dict.fromkeys(("rem", "floor_mod"), operator.mod),
}


def number(value: int, dtype: DataType = U32) -> Expr:
    """An integer or a `bool`, wrapped to its type. A float can be made only as 0."""
    return typed("literal", dtype, bits=value % (1 << dtype.bits))


TRUE, FALSE = number(1, BOOL), number(0, BOOL)


def constant(expr: Expr) -> int | None:
    """The value of a literal that is an integer or a `bool`."""
    if expr.op != "literal" or (dtype := expr.dtype).is_float:
        return None
    return signed(expr.bits, dtype.bits) if dtype.is_signed else expr.bits


def signed(value: int, bits: int) -> int:
    """The number nearest to 0 that has the same low bits."""
    half = 1 << (bits - 1)
    return (value + half) % (2 * half) - half


def variable(name: str, dtype: DataType = U32) -> Expr:
    """A read of a variable."""
    return typed("var", dtype, name=name)


def scalar(name: str, dtype: DataType = U32) -> Expr:
    """A read of a scalar."""
    return typed("scalar", dtype, name=name)


def lane_value(name: str) -> Expr:
    """One of `LANE_VALUES`."""
    return typed(name, U32)


def load(buffer: BufferDecl, *indices: Expr) -> Expr:
    """A checked load."""
    return typed("load", buffer.dtype, indices, buffer.name)


def sizes(buffer: BufferDecl) -> tuple[Expr, ...]:
    """The size of each of a buffer's axes."""
    if buffer.count is not None:
        return tuple(map(number, buffer.shape or (buffer.count,)))
    if buffer.rank == 1:
        return (typed("buffer_len", U32, name=buffer.name),)
    given = (typed("shape", U32, (), buffer.name, axis) for axis in range(buffer.axes))
    return *given, *map(number, buffer.element_shape)


def likely(condition: Expr) -> Expr:
    """The condition, marked as one that holds away from the edges."""
    return (
        condition if condition.op in ("literal", "likely") else typed("likely", BOOL, (condition,))
    )


def cast(expr: Expr, dtype: DataType) -> Expr:
    """A conversion, unless the type is right already."""
    if expr.dtype is dtype:
        return expr
    if dtype.is_integer:
        if (value := constant(expr)) is not None:
            return number(value, dtype)
        is_lossless = expr.dtype.is_integer and expr.dtype.bits >= dtype.bits
        if expr.op == "cast" and is_lossless and expr.args[0].dtype.is_integer:
            return cast(expr.args[0], dtype)
    return typed("cast", dtype, (expr,))


def uncast(index: Expr) -> Expr:
    """An index without any conversion that keeps its low 32 bits."""
    return index.args[0] if index.op == "cast" and index.dtype.bits >= 32 else index


def apply(op: str, *given: Expr | int) -> Expr:
    """An operator that converts nothing. A Python integer takes the other operands' type."""
    row = ALL_OPERATORS[op]
    common = next(arg for arg in given[row.operands.index("T") :] if isinstance(arg, Expr)).dtype
    args = tuple([arg if isinstance(arg, Expr) else number(arg, common) for arg in given])
    dtype = row.result if isinstance(row.result, DataType) else common
    return _simpler(op, dtype, args) or typed(op, dtype, args)


def all_of(conditions: Iterable[Expr]) -> Expr:
    """Whether every condition holds."""
    return reduce(lambda a, b: apply("and_", a, b), dict.fromkeys(conditions), TRUE)


def any_of(conditions: Iterable[Expr]) -> Expr:
    """Whether some condition holds. There must be at least one."""
    return reduce(lambda a, b: apply("or_", a, b), conditions)


def with_operands(expr: Expr, args: tuple[Expr, ...]) -> Expr:
    """The same operation on other operands."""
    if args == expr.args:
        return expr
    if expr.op == "cast":
        return cast(args[0], expr.dtype)
    if expr.op == "likely":
        return likely(args[0])
    return _simpler(expr.op, expr.dtype, args) or typed(expr.op, expr.dtype, args, expr.name)


def is_below(index: Expr, size: Expr, longest: int) -> Expr:
    """`0 <= index < size` in one comparison, for a u32 size of at most `longest`."""
    if index.dtype.bits == 64:
        return apply("lt", cast(index, DataType.U64), cast(size, DataType.U64))
    # As a u32, a negative index is 2^31 or more.
    bound = apply("min", size, 1 << 31) if index.dtype.is_signed and longest > 1 << 31 else size
    return apply("lt", cast(index, U32), bound)


def _simpler(op: str, dtype: DataType, args: tuple[Expr, ...]) -> Expr | None:
    """No subgroup operation is dropped, since even an unused one makes whole workgroups run."""
    folded = _folded(op, dtype, args)
    if folded is None or op in ("add", "sub", "not_"):
        return folded
    dropped = [arg for arg in args if arg.args and arg is not folded and arg not in folded.args]
    return None if dropped and any(each.op in COLLECTIVES for each in walk(dropped)) else folded


def _folded(op: str, dtype: DataType, args: tuple[Expr, ...]) -> Expr | None:
    if op == "select":
        return _chosen(*args)
    if op in ("and_", "or_"):
        (first, second), neutral = args, TRUE if op == "and_" else FALSE
        if (
            first is neutral
            or first is second
            or (second.op == "literal" and second is not neutral)
        ):
            return second
        return first if second is neutral or first.op == "literal" else None
    if op == "not_" and args[0].op == "not_":
        return args[0].args[0]
    if op not in _ON_CONSTANTS and op not in _DIVISIONS:
        return None
    values = [value for arg in args if (value := constant(arg)) is not None]
    if len(values) == len(args):
        if op in _ON_CONSTANTS:
            return number(int(_ON_CONSTANTS[op](*values)), dtype)
        if values[1] > 0 and (values[0] >= 0 or op.startswith("floor")):
            return number(_DIVISIONS[op](*values), dtype)
    elif values:
        return _with_one_constant(op, dtype, args, values[0])
    return None


def _with_one_constant(op: str, dtype: DataType, args: tuple[Expr, ...], value: int) -> Expr | None:
    is_second = args[1].op == "literal"
    other = args[0] if is_second else args[1]
    if value == 1 and (op == "mul" or (op == "div" and is_second)):
        return other
    if (op, value) == ("mul", 0) or (is_second and (op, value) == ("rem", 1)):
        return number(0, dtype)
    if op != "add" and not (op == "sub" and is_second):
        return None
    # One spelling for `x` plus a constant, so that `(y + 1) - 1` is `y`.
    offset = value if op == "add" else -value
    if other.op in ("add", "sub") and (inner := constant(other.args[1])) is not None:
        other, offset = other.args[0], offset + (inner if other.op == "add" else -inner)
    if not (offset := signed(offset, dtype.bits)):
        return other
    return typed("add" if offset > 0 else "sub", dtype, (other, number(abs(offset), dtype)))


def _chosen(condition: Expr, then: Expr, otherwise: Expr) -> Expr | None:
    if condition.op == "literal" or then is otherwise:
        return otherwise if condition is FALSE else then
    if then is TRUE:
        return apply("or_", condition, otherwise)
    if then is FALSE:
        return apply("and_", apply("not_", condition), otherwise)
    return apply("and_", condition, then) if otherwise is FALSE else None


OUTER_PLACES = tuple([apply(op, lane_value("gid_z"), scalar(SECOND_AXIS)) for op in ("div", "rem")])
"""A lane's first two places in a launch with four axes."""
