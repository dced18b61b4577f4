"""The reference's own meaning for each row of core's operator table.

Each is a function of `Values`. The subgroup operators, which also need to know the lanes, are
in `subgroups`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from vyre_core import Expr
from vyre_reference.operators import conversions, floats, integers
from vyre_reference.values import Values


def _select(condition: Values, chosen: Values, otherwise: Values) -> Values:
    if condition.size == 1:
        return chosen if condition[0] else otherwise
    return np.where(condition, chosen, otherwise)


_FOR_ANY_TYPE: dict[str, Callable[..., Values]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "neg": np.negative,
    "abs": np.absolute,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "and_": np.logical_and,
    "or_": np.logical_or,
    "not_": np.logical_not,
    "select": _select,
    "likely": np.asarray,
    "from_f16": lambda bits: bits.view(np.float16).astype(np.float32),
    "to_f16": lambda x: np.where(np.isnan(x), np.nan, x).astype(np.float16).view(np.uint16),
}


def meaning(expr: Expr) -> Callable[..., Values]:
    """The function that takes the values of an operator's operands to its own."""
    if expr.op in _FOR_ANY_TYPE:
        return _FOR_ANY_TYPE[expr.op]
    if expr.op in conversions.MEANINGS:
        return partial(conversions.MEANINGS[expr.op], expr.dtype)
    meanings = floats.MEANINGS if expr.args[0].dtype.is_float else integers.MEANINGS
    return meanings[expr.op]
