"""NumPy's functions and methods on vectors, matrices and the rows that lanes choose."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from inspect import signature
from typing import Any

import numpy as np

from vyre_core.ir.types import DataType
from vyre_core.lang import compounds, conversions, linear_algebra, operations, tables, vectors
from vyre_core.lang.builder import Builder
from vyre_core.lang.comprehensions import reduction_for
from vyre_core.lang.values import Row, Term, Vector, described, is_static, mapped


def _numbers(b: Builder, value: Any) -> list[Any]:
    """Every number, row by row. One bool is refused: it may be `u == v`, which NumPy splits."""
    if not tables.is_table(value):
        raise b.refusal(
            f"A vector, a matrix or a table is needed here, not {described(value)}.",
            "for an array, write a loop or a generator expression over range(len(a)). "
            "`u == v` is one bool, and vy.eq(u, v) has one for each component.",
        )
    if not (items := tables.required_items(b, value)):
        raise b.refusal("This table is empty.", "give it at least one number.")
    return [x for item in items for x in (_numbers(b, item) if tables.is_table(item) else [item])]


def _reduced(builtin: Callable[..., Any], b: Builder, value: Any) -> Any:
    reduction = reduction_for(builtin)
    assert reduction is not None
    return reduction.over(b, _numbers(b, value), reduction.start)


def _mean(b: Builder, value: Any) -> Any:
    reals = [operations.as_real(b, x) if isinstance(x, Term) else x for x in _numbers(b, value)]
    return compounds.binary(b, ast.Div(), _reduced(sum, b, tuple(reals)), len(reals))


def _extreme(name: str, b: Builder, value: Any) -> Any:
    return reduce(lambda x, y: operations.apply(b, name, [x, y], name), b.alike(_numbers(b, value)))


def _place_of(no_better: str, b: Builder, value: Any) -> Any:
    """The place of the first extreme, or of the first NaN."""
    best, *others = b.frozen(tuple(b.alike(_numbers(b, value))))
    found: Any = 0
    for place, x in enumerate(others, 1):
        tests = [operations.apply(b, no_better, [x, best]), operations.apply(b, "ne", [best, best])]
        stays = b.frozen(operations.apply(b, "or_", tests))
        best = b.frozen(operations.apply(b, "select", [stays, best, x]))
        found = b.frozen(operations.apply(b, "select", [stays, found, place]))
    return found


def _filled(number: int, b: Builder, value: Any) -> Any:
    return mapped(lambda x: b.typed(number, x.type), vectors.vector(b, value))


def _diag(b: Builder, value: Any) -> Vector:
    given = vectors.vector(b, value)
    if given.shape[1:]:
        return Vector([given[k][k] for k in range(min(given.shape))])
    rows = ([x if j == k else 0 for j in range(len(given))] for k, x in enumerate(given))
    return vectors.vector(b, tuple(map(tuple, rows)))


def _trace(b: Builder, value: Any) -> Any:
    return _reduced(sum, b, _diag(b, linear_algebra.given(b, value, 2, "trace")))


def _where(b: Builder, condition: Any, first: Any, second: Any) -> Any:
    if tables.is_table(condition):
        return vectors.elementwise(b, partial(_where, b), [condition, first, second])
    if tables.is_table(first) or tables.is_table(second):
        raise b.refusal(
            "np.where chooses each component by its own condition, but is given one for all.",
            "write `u if condition else v`; or compare components, as in vy.lt(u, v).",
        )
    return operations.choose(b, operations.truth(b, condition), lambda: first, lambda: second)


def _astype(b: Builder, value: Any, dtype: Any) -> Any:
    if not isinstance(wanted := operations.own_type(dtype), DataType):
        raise b.refusal(f"A type is needed here, not {described(dtype)}.", "give one, as vy.f32.")
    return conversions.cast(b, wanted, [vectors.vector(b, value)])


_SHARED: dict[str, Callable[..., Any]] = {
    "sum": partial(_reduced, sum),
    "prod": partial(_reduced, math.prod),
    "any": partial(_reduced, any),
    "all": partial(_reduced, all),
    "mean": _mean,
    "min": partial(_extreme, "min"),
    "max": partial(_extreme, "max"),
    "argmin": partial(_place_of, "ge"),
    "argmax": partial(_place_of, "le"),
    "trace": _trace,
    "copy": vectors.vector,
}
METHODS: dict[str, Callable[..., Any]] = _SHARED | {
    "dot": lambda b, left, right: linear_algebra.matmul(b, left, right, "dot"),
    "transpose": linear_algebra.transpose,
    "astype": _astype,
}
_FUNCTIONS: dict[int, Callable[..., Any]] = {
    **{id(getattr(np, name)): function for name, function in _SHARED.items()},
    id(np.amin): _SHARED["min"],
    id(np.amax): _SHARED["max"],
    id(np.array): vectors.vector,
    id(np.asarray): vectors.vector,
    id(np.zeros_like): partial(_filled, 0),
    id(np.ones_like): partial(_filled, 1),
    id(np.diag): _diag,
    id(np.where): _where,
}


def method(b: Builder, owner: Any, name: str) -> compounds.Method | None:
    """`owner.name`, if that is one of these."""
    if not isinstance(owner, Vector | Row) or name not in METHODS:
        return None
    return compounds.Method(lambda args, named: _run(b, name, METHODS[name], [owner, *args], named))


def call(b: Builder, callee: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """The call's result, or `NotImplemented` if it is not one of these or is on constants."""
    if id(callee) not in _FUNCTIONS or is_static(tuple(args)):
        return NotImplemented
    return _run(b, f"np.{callee.__name__}", _FUNCTIONS[id(callee)], args, keywords)


def _run(
    b: Builder,
    name: str,
    function: Callable[..., Any],
    args: Sequence[Any],
    keywords: Mapping[str, Any],
) -> Any:
    if keywords or len(args) != len(signature(function).parameters) - 1:
        raise b.refusal(
            f"{name} cannot take these arguments where lanes compute the values.",
            "give NumPy's required arguments, by position. For an axis, work on each row; "
            "for a dtype, use .astype() on the result.",
        )
    return function(b, *args)
