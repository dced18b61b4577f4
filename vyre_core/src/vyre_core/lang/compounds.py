"""Operators, attributes and calls, where a value may be a vector, a complex number or a record."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from inspect import getattr_static
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from vyre_core.ir.elements import Element
from vyre_core.ir.operators import OPERATORS
from vyre_core.ir.types import DataType
from vyre_core.lang import (
    complex_numbers,
    constant_calls,
    conversions,
    equivalents,
    intrinsics,
    linear_algebra,
    operations,
    records,
    tables,
    vector_types,
    vectors,
)
from vyre_core.lang.annotations import conformed
from vyre_core.lang.builder import Builder
from vyre_core.lang.helpers import LIBRARY, Helper
from vyre_core.lang.intrinsics import Intrinsic
from vyre_core.lang.values import (
    Complex,
    Row,
    Term,
    Vector,
    is_number,
    is_record,
    is_static,
    leaves,
    mapped,
)

_ALGEBRA = {id(getattr(intrinsics, name)): f for name, f in linear_algebra.FUNCTIONS.items()}
_NUMPY_ALGEBRA: dict[int, Callable[..., Any]] = {
    id(np.dot): linear_algebra.matmul,
    id(np.matmul): linear_algebra.matmul,
    id(np.cross): linear_algebra.cross,
    id(np.outer): linear_algebra.outer,
    id(np.transpose): linear_algebra.transpose,
    id(np.linalg.norm): linear_algebra.norm,
    id(np.linalg.det): linear_algebra.det,
    id(np.linalg.inv): linear_algebra.inverse,
}
_OF_TWO = (linear_algebra.matmul, linear_algebra.dot, linear_algebra.cross, linear_algebra.outer)

_SPECIAL_NAMES: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.USub: "neg",
}


@dataclass(frozen=True)
class Method:
    """An attribute of a value that is yet to be called."""

    run: Callable[[Sequence[Any], dict[str, Any]], Any]


def binary(b: Builder, op: ast.operator | ast.cmpop, left: Any, right: Any) -> Any:
    """One of Python's binary operators, other than `==` and `!=` on tuples of any kind."""
    if isinstance(op, ast.Is | ast.IsNot):
        return operations.binary(b, op, left, right)
    for owner, other, prefix in ((left, right, ""), (right, left, "r")):
        if special := _special_method(b, op, owner, prefix, is_static((left, right))):
            return b.inline(b, special, [owner, other], {})
    if isinstance(op, ast.operator) and any(isinstance(x, np.ndarray | Row) for x in (left, right)):
        if is_static((left, right)):
            return operations.binary(b, op, *map(constant_calls.as_python, (left, right)))
        left, right = _as_vector(b, left), _as_vector(b, right)
    if isinstance(op, ast.MatMult) and not is_static((left, right)):
        return linear_algebra.matmul(b, left, right)
    if isinstance(left, Vector) or isinstance(right, Vector):
        _check_on_components(b, op, left, right)
        return vectors.elementwise(b, partial(binary, b, op), [left, right])
    if isinstance(left, Complex) or isinstance(right, Complex):
        return complex_numbers.binary(b, op, left, right)
    if call := equivalents.call_for(b, op, left, right):
        function, args = call
        if function is intrinsics.sqrt:
            return operations.apply(b, "sqrt", args)
        return b.inline(b, function, args, {})
    return operations.binary(b, op, left, right)


def _special_method(
    b: Builder, op: ast.AST, owner: Any, prefix: str, is_constant: bool
) -> Helper | None:
    """The helper with which a record's class defines an operator, such as `__add__`."""
    kind = records.class_of(owner)
    if kind is Term or type(op) not in _SPECIAL_NAMES or not records.is_class(kind):
        return None
    name = f"__{prefix}{_SPECIAL_NAMES[type(op)]}__"
    member = getattr(kind, name, None)
    if isinstance(member, FunctionType) and not is_constant:
        raise b.refusal(f"{kind.__name__}.{name} is not a helper.", "mark the method @vy.func.")
    return member if isinstance(member, Helper) else None


def _as_vector(b: Builder, value: Any) -> Any:
    """NumPy's arrays work on each component, where a tuple would not."""
    is_array = isinstance(value, np.ndarray | Row) and tables.is_table(value)
    return vectors.vector(b, value) if is_array else value


def _check_on_components(b: Builder, op: ast.AST, left: Any, right: Any) -> None:
    if isinstance(op, ast.cmpop):
        raise b.refusal(
            "Vectors and matrices have no order.",
            "compare components, as in u.x < v.x, or all(vy.lt(u, v)).",
        )
    is_product = isinstance(op, ast.Mult) and tables.is_table(left) and tables.is_table(right)
    if is_product and any(vectors.vector(b, side).shape[1:] for side in (left, right)):
        raise b.refusal(
            "`*` with a matrix is the matrix product in Warp, but not in NumPy.",
            "write `a @ b` for the matrix product, or vy.mul(a, b) to multiply components.",
        )


def unary(b: Builder, op: ast.unaryop, value: Any) -> Any:
    """`-value`, `+value` or `~value`."""
    if special := _special_method(b, op, value, "", is_static(value)):
        return b.inline(b, special, [value], {})
    value = _as_vector(b, value) if isinstance(value, Row) else value
    if isinstance(value, Vector | Complex):
        return mapped(partial(operations.unary, b, op), value)
    return operations.unary(b, op, value)


def attribute(b: Builder, owner: Any, name: str) -> Any:
    """`owner.name`, or `NotImplemented` if that is no matter for this module."""
    member = getattr(records.class_of(owner), name, None)
    if isinstance(member, property) and isinstance(member.fget, Helper):
        return b.inline(b, member.fget, [owner], {})
    if is_record(owner):
        return _of_record(b, owner, name)
    if isinstance(owner, Vector):
        if name in vectors.COMPONENTS and not owner.shape[1:]:
            return owner[vectors.component(b, len(owner), name)]
        if name == "T":
            return linear_algebra.transpose(b, owner)
        if name == "shape":
            return owner.shape
    if isinstance(owner, Complex) or (isinstance(owner, Term) and name != "dtype"):
        if name in complex_numbers.PARTS:
            return complex_numbers.promoted(b, owner)[complex_numbers.PARTS[name]]
        if name in ("conjugate", "conj"):
            return Method(lambda args, _: complex_numbers.call(b, "conjugate", [owner, *args]))
    if isinstance(owner, Vector | Complex) and name == "dtype":
        known = b.scalar(next(leaves(owner))).type.known
        if known and isinstance(owner, Complex):
            return DataType(f"c{2 * known.bits}")
        return known or NotImplemented
    return NotImplemented


def _of_record(b: Builder, record: Any, name: str) -> Any:
    if name in record._fields:
        return operations.captured(b, getattr(record, name))
    if name == "_replace":
        return Method(partial(_replaced, b, record))
    member = getattr_static(records.class_of(record), name, None)
    if isinstance(member, staticmethod):
        return member.__func__
    if is_number(member):
        return operations.fold(b, b.captures.attribute, records.class_of(record), name)
    if isinstance(member, Helper):
        return Method(lambda args, keywords: b.inline(b, member, [record, *args], keywords))
    return NotImplemented


def _record(b: Builder, kind: type, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
    values = operations.fold(b, lambda: records.made(kind, args, keywords))
    return conformed(b, values, kind)


def _replaced(b: Builder, record: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
    return _record(
        b, records.class_of(record), args, dict(zip(record._fields, record, strict=True)) | keywords
    )


def call(
    b: Builder,
    callee: Any,
    args: Sequence[Any],
    keywords: dict[str, Any],
    on_numbers: Callable[..., Any],
) -> Any:
    """The call's result, or `NotImplemented` if it is no matter for this module.

    `on_numbers` calls the same function on a component of each argument.
    """
    if isinstance(callee, Method):
        return callee.run(args, keywords)
    if isinstance(callee, MethodType) and isinstance(callee.__func__, Helper):
        return b.inline(b, callee.__func__, [callee.__self__, *args], keywords)
    if records.is_class(callee):
        return _record(b, callee, args, keywords)
    if callee is replace and args and is_record(args[0]):
        return _replaced(b, args[0], args[1:], keywords)
    if keywords:
        return NotImplemented
    is_cast = callee is intrinsics.cast and len(args) == 2
    wanted = operations.own_type(args[1] if is_cast else callee)
    if isinstance(wanted, DataType | Element):
        return conversions.cast(b, wanted, args[:1] if is_cast else args)
    is_identity = isinstance(getattr(callee, "__self__", None), Element)
    if is_identity or callee is vector_types.vec or callee is vector_types.mat:
        return operations.fold(b, callee, *args)
    numpys = None if is_static(tuple(args)) else _NUMPY_ALGEBRA.get(id(callee))
    if function := _ALGEBRA.get(id(callee), numpys):
        return _algebra(b, callee.__name__, function, args)
    if callee is divmod and len(args) == 2:
        return tuple([binary(b, op, *args) for op in (ast.FloorDiv(), ast.Mod())])
    if callee is complex and len(args) <= 2:
        is_whole = len(args) == 1 and isinstance(args[0], Complex)
        return args[0] if is_whole else complex_numbers.made(b, *args or [0.0])
    if name := complex_numbers.name_of(callee):
        return complex_numbers.call(b, name, args)
    return _on_parts(b, callee, args, on_numbers)


def _algebra(b: Builder, name: str, function: Callable[..., Any], args: Sequence[Any]) -> Any:
    wanted = 2 if function in _OF_TWO else 1
    if len(args) != wanted:
        raise b.refusal(
            f"{name} takes {wanted} argument{'s' * (wanted != 1)}, not {len(args)}.",
            "mend the call; docs/values.md lists the functions.",
        )
    return function(b, *args)


def _on_parts(b: Builder, callee: Any, args: Sequence[Any], on_numbers: Callable[..., Any]) -> Any:
    if not any(isinstance(arg, Vector | Complex | Row) for arg in args):
        return NotImplemented
    function = equivalents.function_for(callee) or callee
    name = getattr(function, "__name__", "")
    is_maths = LIBRARY.get(name) is function or any(function is each for each in (abs, round))
    is_maths |= isinstance(function, Intrinsic) and name in OPERATORS
    is_maths |= len(args) > 1 and (function is min or function is max)
    if not is_maths:
        return NotImplemented
    if any(isinstance(arg, Vector | Row) for arg in args):
        return vectors.elementwise(b, on_numbers, args)
    if name == "select" and len(args) == 3:
        arms = (complex_numbers.promoted(b, arm) for arm in args[1:])
        return mapped(partial(on_numbers, args[0]), *arms)
    return complex_numbers.call(b, name, args)
