"""What the functions of `math` and NumPy, and `%`, `//` and `**` on floats, mean in a kernel."""

from __future__ import annotations

import ast
import math
from typing import Any

import numpy as np

from vyre_core.ir.operators import OPERATORS
from vyre_core.ir.types import FLOATS
from vyre_core.lang import intrinsics, operations
from vyre_core.lang.builder import Builder
from vyre_core.lang.helpers import LIBRARY, LibraryFunction
from vyre_core.lang.values import Term, is_scalar

_SHARED_NAMES = (
    *("sqrt", "cbrt", "hypot", "pow", "fma", "fmod", "copysign", "sign", "erf", "erfc"),
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sinh", "cosh", "tanh"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2"),
)
_OTHER_NAMES = {
    "arcsin": "asin",
    "arccos": "acos",
    "arctan": "atan",
    "arctan2": "atan2",
    "isnan": "is_nan",
    "isinf": "is_inf",
    "isfinite": "is_finite",
    "fabs": "abs",
    "absolute": "abs",
    "negative": "neg",
    "minimum": "min",
    "maximum": "max",
    "rint": "round",
    "round": "round",
    "clip": "clamp",
    "logical_and": "and_",
    "logical_or": "or_",
    "logical_not": "not_",
}
_NAMES = {
    id(getattr(module, theirs)): ours
    for module in (math, np)
    for theirs, ours in ({name: name for name in _SHARED_NAMES} | _OTHER_NAMES).items()
    if hasattr(module, theirs)
} | {id(function): function.__name__ for function in (np.floor, np.ceil, np.trunc)}

_OPERATORS: dict[int, ast.operator | ast.cmpop] = {
    id(np.add): ast.Add(),
    id(np.subtract): ast.Sub(),
    id(np.multiply): ast.Mult(),
    id(np.divide): ast.Div(),
    id(np.floor_divide): ast.FloorDiv(),
    id(np.remainder): ast.Mod(),
    id(np.power): ast.Pow(),
    id(pow): ast.Pow(),
    id(np.equal): ast.Eq(),
    id(np.not_equal): ast.NotEq(),
    id(np.less): ast.Lt(),
    id(np.less_equal): ast.LtE(),
    id(np.greater): ast.Gt(),
    id(np.greater_equal): ast.GtE(),
}
_WITH_A_CONSTANT: dict[int, tuple[ast.operator, float]] = {
    id(np.square): (ast.Pow(), 2),
    **{id(f): (ast.Mult(), math.pi / 180) for f in (math.radians, np.radians, np.deg2rad)},
    **{id(f): (ast.Mult(), 180 / math.pi) for f in (math.degrees, np.degrees, np.rad2deg)},
}


def function_for(callee: object) -> Any:
    """Vyre's function with the meaning of `callee`, or else None."""
    name = _NAMES.get(id(callee), "")
    return LIBRARY.get(name) or getattr(intrinsics, name, None)


def arguments_for(b: Builder, function: Any, args: list[Any]) -> list[Any]:
    """The arguments, with integers as floats if `function` needs those: `math` takes both."""
    row = OPERATORS.get(function.__name__)
    if isinstance(function, LibraryFunction) or (row and row.types == FLOATS):
        return _as_reals(b, args)
    return args


def operator_for(callee: object, args: list[Any]) -> tuple[Any, Any, Any] | None:
    """The operator and the two operands that a call stands for, if it does."""
    if id(callee) in _OPERATORS and len(args) == 2:
        return _OPERATORS[id(callee)], args[0], args[1]
    if id(callee) in _WITH_A_CONSTANT and len(args) == 1:
        op, constant = _WITH_A_CONSTANT[id(callee)]
        return op, args[0], constant
    return None


def call_for(b: Builder, op: ast.AST, left: Any, right: Any) -> tuple[Any, list[Any]] | None:
    """The function and the arguments that an operator stands for, if the IR has none for it."""
    sides = [left, right]
    if not isinstance(op, ast.Mod | ast.FloorDiv | ast.Pow) or not all(map(is_scalar, sides)):
        return None
    if not (any(isinstance(side, Term) for side in sides) and any(map(_is_float, sides))):
        return None
    if not isinstance(op, ast.Pow):
        return LIBRARY["modulo" if isinstance(op, ast.Mod) else "floor_quotient"], sides
    if operations.small_exponent(right) is not None:
        return None
    sides = _as_reals(b, sides)
    return (intrinsics.sqrt, sides[:1]) if right == 0.5 else (LIBRARY["pow"], sides)


def _as_reals(b: Builder, values: list[Any]) -> list[Any]:
    return [operations.as_real(b, each) if isinstance(each, Term) else each for each in values]


def _is_float(value: object) -> bool:
    return value.type.final.is_float if isinstance(value, Term) else isinstance(value, float)
