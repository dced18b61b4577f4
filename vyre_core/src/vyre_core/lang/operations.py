"""Operators applied to values: the table's own, and Python's on top of them."""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from vyre_core.errors import InvalidInput
from vyre_core.ir.elements import MOST_COMPONENTS, HostVector
from vyre_core.ir.limits import MAX_DEPTH
from vyre_core.ir.operators import COLLECTIVES, OPERATORS
from vyre_core.ir.types import (
    FLOATS,
    INTEGERS,
    NUMBERS,
    DataType,
    TypedComplex,
    TypedFloat,
    TypedInt,
    data_type,
)
from vyre_core.lang.builder import Builder
from vyre_core.lang.values import (
    FLOAT,
    INT,
    Complex,
    Kind,
    Statement,
    Term,
    Vector,
    are_alike,
    described,
    is_number,
    is_scalar,
    is_static,
    rebuilt,
    same,
    whole_constant,
    written_constant,
)

_BOOL = DataType.BOOL
_KINDS: dict[tuple[DataType, ...], Kind] = {NUMBERS: "number", INTEGERS: "integer", FLOATS: "float"}

# For each of Python's operators: its symbol, what Python does, and what lanes do.
_BINARY: dict[type[ast.AST], tuple[str, Callable[[Any, Any], Any], str]] = {
    ast.Add: ("+", operator.add, "add"),
    ast.Sub: ("-", operator.sub, "sub"),
    ast.Mult: ("*", operator.mul, "mul"),
    ast.Div: ("/", operator.truediv, "div"),
    ast.FloorDiv: ("//", operator.floordiv, "floor_div"),
    ast.Mod: ("%", operator.mod, "floor_mod"),
    ast.Pow: ("**", operator.pow, "power"),
    ast.LShift: ("<<", operator.lshift, "shl"),
    ast.RShift: (">>", operator.rshift, "shr"),
    ast.BitAnd: ("&", operator.and_, "bitand"),
    ast.BitOr: ("|", operator.or_, "bitor"),
    ast.BitXor: ("^", operator.xor, "bitxor"),
    ast.Eq: ("==", operator.eq, "eq"),
    ast.NotEq: ("!=", operator.ne, "ne"),
    ast.Lt: ("<", operator.lt, "lt"),
    ast.LtE: ("<=", operator.le, "le"),
    ast.Gt: (">", operator.gt, "gt"),
    ast.GtE: (">=", operator.ge, "ge"),
    ast.Is: ("is", operator.is_, ""),
    ast.IsNot: ("is not", operator.is_not, ""),
    ast.In: ("in", lambda item, items: item in items, ""),
    ast.NotIn: ("not in", lambda item, items: item not in items, ""),
    ast.MatMult: ("@", operator.matmul, ""),
}
_ON_BOOLS = {"bitand": "and_", "bitor": "or_", "bitxor": "ne"}
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_EXACT = 1 << 24  # Every type of 32 bits or more holds the whole numbers below this.
_LARGEST_SHIFT = 1 << 16  # Far past any float, and still quick for Python to work out.


def captured(b: Builder, value: object) -> Any:
    """A Python object as a value of the language."""
    if isinstance(value, TypedInt | TypedFloat):
        return b.term("literal", value.data_type, number=value.real)
    if isinstance(value, complex | np.complexfloating):
        parts = float(value.real), float(value.imag)
        if isinstance(value, TypedComplex):
            return Complex([b.typed(part, value.data_type.part) for part in parts])
        return Complex(parts)
    if isinstance(value, HostVector) and value.ndim in (1, 2) and 0 < value.size <= MOST_COMPONENTS:
        b.captures.note_contents(value)
        return _literal_vector(b, value.tolist(), fold(b, data_type, value.dtype))
    if isinstance(value, np.number | np.bool_):
        return value.item()
    if type(value) is tuple:
        # A large table may be read many times, and must not be gone through for each.
        if id(value) not in b.tables:
            table = tuple([captured(b, part) for part in value])
            b.tables[id(value)] = b.tables[id(table)] = value, table
        return b.tables[id(value)][1]
    return value


def _literal_vector(b: Builder, numbers: Any, dtype: DataType) -> Any:
    if isinstance(numbers, list):
        return Vector([_literal_vector(b, each, dtype) for each in numbers])
    return b.typed(numbers, DataType.F32 if dtype.is_half else dtype)


def fold(b: Builder, function: Callable[..., Any], *args: Any) -> Any:
    """Let Python work out something that is constant."""
    try:
        return captured(b, b.captures.evaluate(function, args))
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise b.refusal(
            f"Python cannot evaluate this: {type(error).__name__}: {error}.", "mend the expression."
        ) from None


def apply(b: Builder, name: str, values: Sequence[Any], label: str = "") -> Term:
    """One of the table's operators, other than the two that convert."""
    row, label = OPERATORS[name], label or f"vy.{name}"
    roles = list(zip(row.operands, values, strict=True))
    common = [value for role, value in roles if role == "T"]
    if row.types == (_BOOL,):
        common = [truth(b, value) for value in common]
    terms = b.alike(common)
    if row.types == FLOATS and terms[0].type == INT:
        terms = [b.as_float(term) for term in terms]
    lead, of = terms[0], terms[0].type
    if row.types in _KINDS:
        b.restrict(of, _KINDS[row.types], label)
    args = []
    for role, value in roles:
        if role == "T":
            args.append(terms.pop(0))
        elif role == "bool":
            args.append(b.scalar(truth(b, value)))
        else:
            args.append(b.scalar(value))
            b.restrict(args[-1].type, "integer", label)
    if name == "abs":
        refuse_unsigned(b, lead)
    term = b.term(name, row.result if isinstance(row.result, DataType) else of, *args)
    if name in ("shl", "shr") and (count := written_constant(values[1])) is not None:
        b.once_typed(term, partial(_check_shift, b, count))
    return b.let(name, term) if row.collective else term


def _check_shift(b: Builder, count: int, dtype: DataType) -> None:
    if 0 <= count < dtype.bits:
        return
    wider = DataType(f"{'i' if dtype.is_signed else 'u'}{32 if count < 32 else 64}")
    fix = f"widen the value first, as in {wider!r}(x)."
    raise b.refusal(
        f"A shift by {count} is outside the width of {dtype}.",
        fix if 0 <= count < 64 else f"shift by 0 to {dtype.bits - 1}.",
    )


def truth(b: Builder, value: object) -> Term | bool:
    """A value as a condition."""
    if isinstance(value, Term):
        if (constant := whole_constant(value)) is not None:
            return bool(constant)
        return value if value.type.known is _BOOL else apply(b, "ne", [value, 0])
    if isinstance(value, Complex):
        return apply(b, "or_", value)
    if isinstance(value, Vector):
        raise b.refusal(f"A condition cannot be {described(value)}.", "write any(v) or all(v).")
    if value is None or callable(value) or isinstance(value, int | float | str | tuple):
        return bool(value)
    raise b.refusal(f"A condition cannot be {described(value)}.", "test a number or a comparison.")


def negation(b: Builder, value: object) -> Term | bool:
    """`not value`."""
    holds = truth(b, value)
    return not holds if isinstance(holds, bool) else b.term("not_", _BOOL, holds)


def unary(b: Builder, op: ast.unaryop, value: Any) -> Any:
    """`-value`, `+value` or `~value`."""
    if isinstance(op, ast.UAdd):
        b.restrict(b.scalar(value).type, "number", "`+`")
        return value
    if is_number(value) or isinstance(value, np.ndarray):
        return fold(b, operator.neg if isinstance(op, ast.USub) else operator.invert, value)
    name, symbol = ("neg", "`-`") if isinstance(op, ast.USub) else ("bitnot", "`~`")
    return apply(b, name, [value], symbol)


def binary(b: Builder, op: ast.operator | ast.cmpop, left: Any, right: Any) -> Any:
    """One of Python's binary operators or comparisons."""
    symbol, function, name = _BINARY[type(op)]
    if isinstance(op, ast.Add | ast.Eq | ast.NotEq):
        left, right = _comparable(b, left, right), _comparable(b, right, left)
    if _python_evaluates(op, left, right):
        if name in ("power", "shl") and isinstance(right, int) and right > _LARGEST_SHIFT:
            raise b.refusal("This constant is too large to work out.", "use a smaller exponent.")
        return fold(b, function, left, right)
    if not name:
        raise b.refusal(
            f"`{symbol}` does not work on values that lanes compute.",
            "compare with ==, or write a loop.",
        )
    if name == "power":
        return _power(b, left, right)
    if name == "div" and not any(b.scalar(side).type.final.is_float for side in (left, right)):
        left, right = to_float(b, left), to_float(b, right)
    terms = [left, right] if name in ("shl", "shr") else b.alike([left, right])
    if name in ("floor_div", "floor_mod"):
        b.restrict(terms[0].type, "integer", f"`{symbol}`")
        return _folded(b.term(name, terms[0].type, *terms), function)
    if name in _ON_BOOLS and terms[0].type.known is _BOOL:
        name = _ON_BOOLS[name]
    result = apply(b, name, terms, f"`{symbol}`")
    if name in _COMPARISONS and all(map(_is_typed_integer, terms)):
        return function(terms[0].number, terms[1].number)
    return _folded(result, function) if name in ("add", "sub", "mul") else result


def _comparable(b: Builder, value: object, other: object) -> Any:
    """A list beside a tuple, which a kernel's own lists are; and NumPy's type beside Vyre's."""
    if isinstance(value, list) and isinstance(other, tuple):
        return fold(b, tuple, value)
    return own_type(value) if isinstance(other, DataType) else value


def own_type(value: object) -> Any:
    """Vyre's type, if this is one of NumPy's that it has. Anything else stays as it is."""
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        with suppress(TypeError, InvalidInput):
            return data_type(np.dtype(value))
    return value


def _folded(term: Term, function: Callable[[int, int], int]) -> Term:
    """Work out small constants that have a type, so that a shape may be `len(tile) + 1`."""
    left, right = (whole_constant(arg) or 0 for arg in term.args)
    if term.type.final.bits < 32 or not (0 < left < _EXACT and 0 < right < _EXACT):
        return term
    number = function(left, right)
    if not 0 <= number < _EXACT:
        return term
    return replace(term, op="literal", args=(), name="folded", number=number)


def _python_evaluates(op: ast.AST, left: object, right: object) -> bool:
    if isinstance(op, ast.Is | ast.IsNot) and (left is None or right is None):
        return True
    if isinstance(op, ast.Add) and isinstance(left, tuple) and isinstance(right, tuple):
        return True
    return is_static(left) and is_static(right)


def _is_typed_integer(term: Term) -> bool:
    dtype = term.type.known
    if term.op != "literal" or dtype is None or not dtype.is_integer:
        return False
    return bool(dtype.bounds[0] <= term.number <= dtype.bounds[1])


def small_exponent(exponent: object) -> int | None:
    """The exponent, if it is a whole constant for which `**` multiplies."""
    is_whole = isinstance(exponent, float) and exponent.is_integer()
    times = int(exponent) if isinstance(exponent, float) and is_whole else whole_constant(exponent)
    return times if times is not None and abs(times) < MAX_DEPTH else None


def _power(b: Builder, base: object, exponent: object) -> Term:
    factor, times = b.scalar(base), small_exponent(exponent)
    b.restrict(factor.type, "number", "`**`")
    if isinstance(exponent, float):
        factor = as_real(b, factor)
    if times is None:
        raise b.refusal(
            f"`**` on integers needs a constant exponent from {1 - MAX_DEPTH} to {MAX_DEPTH - 1}.",
            "write float(x) ** n; or 1 << n for a power of two.",
        )
    if times < 0:
        return apply(b, "div", [1.0, _power(b, as_real(b, factor), -times)])
    product = factor if times else b.typed(1, factor.type)
    for _ in range(times - 1):
        product = b.term("mul", factor.type, product, factor)
    return product


def as_real(b: Builder, term: Term) -> Term:
    """A float as it is, and an integer as a plain float."""
    return to_float(b, term) if term.type.final.is_integer else term


def cast(b: Builder, value: object, dtype: DataType) -> Term | bool:
    """`vy.u32(value)` and the like."""
    if dtype is _BOOL or dtype is DataType.BOOL8:
        return truth(b, b.scalar(value))
    if isinstance(value, float) and dtype.is_integer:
        value = fold(b, math.trunc, value)
    if is_number(value):
        return b.typed(value, dtype)
    term = b.scalar(value)
    term = term if term.type.known is dtype else b.term("cast", dtype, term)
    b.written.add(term)
    return term


def to_float(b: Builder, value: object) -> Term:
    """`float(value)`. It is plain, unless it is an f64, which has all that it could lose."""
    term = b.scalar(value)
    return term if term.type.final is DataType.F64 else b.as_float(term)


def to_int(b: Builder, value: object) -> Term:
    """`int(value)`, which is plain."""
    term = b.scalar(value)
    return term if term.type == INT else b.term("cast", INT, term)


def bitcast(b: Builder, value: object, dtype: DataType) -> Term:
    """`vy.bitcast(value, dtype)`. A plain number takes the width of the target."""
    if dtype.is_encoded:
        raise b.refusal(f"A bitcast cannot give {dtype}.", "use .view() on the array instead.")
    if b.scalar(value).type == FLOAT:
        value = b.typed(value, DataType.F64 if dtype.bits == 64 else DataType.F32)
    elif isinstance(value, int):
        value = b.typed(value, DataType(f"i{dtype.bits}") if value < 0 else dtype.unsigned)
    elif b.scalar(value).type == INT:
        value = cast(b, value, DataType(f"i{dtype.bits}"))
    term = b.scalar(value)
    if term.type.final.bits != dtype.bits or _BOOL in (term.type.known, dtype):
        raise b.refusal(
            f"A bitcast cannot turn {term.type} into {dtype}.",
            f"bitcast between number types of one width; or, for the value, write {dtype!r}(x).",
        )
    return b.term("bitcast", dtype, term)


def choose(
    b: Builder, holds: Term | bool, then: Callable[[], Any], other: Callable[[], Any]
) -> Any:
    """`then() if holds else other()`, in which only the chosen side touches memory."""
    if isinstance(holds, bool):
        return then() if holds else other()
    blocks: tuple[list[Statement], list[Statement]] = ([], [])
    with b.into(blocks[0]):
        first = then()
    with b.into(blocks[1]):
        second = other()
    branches = not all(map(_is_pure, blocks[0] + blocks[1]))
    if not branches:
        b.block += blocks[0] + blocks[1]

    def merged(first: Any, second: Any) -> Any:
        if isinstance(first, Complex) or isinstance(second, Complex):
            first, second = (Complex((z, 0.0)) if is_scalar(z) else z for z in (first, second))
        if are_alike(first, second):
            return rebuilt(first, map(merged, first, second))
        if not is_scalar(first) and same(first, second):
            return first
        if not (is_scalar(first) and is_scalar(second)):
            raise b.refusal(
                f"Lanes cannot choose between {described(first)} and {described(second)}.",
                "choose between numbers, as in a[i] if c else b[i], or tuples of one length.",
            )
        arms = b.alike([first, second])
        if not branches:
            return _select(b, holds, *arms)
        result = b.term("var", arms[0].type, name="chosen")
        for block, arm in zip(blocks, arms, strict=True):
            with b.into(block):
                b.emit("set", arm, variable=result)
        return result

    result = merged(first, second)
    if branches:
        b.emit("if", holds, blocks=blocks)
    return result


def _is_pure(statement: Statement) -> bool:
    return statement.op == "set" and statement.args[0].op not in ("load", *COLLECTIVES)


def _select(b: Builder, holds: Term, first: Term, second: Term) -> Term:
    if first.type.known is _BOOL:
        if whole_constant(second) == 0:
            return b.term("and_", _BOOL, holds, first)
        if whole_constant(first) == 1:
            return b.term("or_", _BOOL, holds, second)
    return b.term("select", first.type, holds, first, second)


def refuse_unsigned(b: Builder, value: object) -> None:
    """Refuse what would show that a value is below 0, if it is unsigned and so never is."""
    dtype = value.type.known if isinstance(value, Term) else None
    if dtype and dtype.is_integer and not dtype.is_signed:
        signed = "vy.i32" if dtype.bits < 32 else "vy.i64"
        fix = f"convert before subtracting, as in {signed}(a) - {signed}(b)"
        if dtype.bits == 64:
            fix = "compare before subtracting, as in `a < b` or max(a, b) - min(a, b)"
        raise b.refusal(
            f"This value is {dtype}, and so is never below 0: it would have wrapped instead.",
            f"{fix}. If it cannot have wrapped, leave this out.",
        )
