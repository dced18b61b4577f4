"""The calls that Python itself evaluates, when all their arguments are constants."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from vyre_core.ir.types import DataType
from vyre_core.lang import equivalents, operations
from vyre_core.lang.builder import Builder
from vyre_core.lang.values import Complex, is_static, leaves

_BUILTINS = (abs, int, float, bool, round, pow, divmod, len)
# None of these depends on anything but its arguments.
_SHARED_NAMES = (
    *("sum", "prod", "mean", "std", "var", "min", "max", "argmin", "argmax", "any", "all"),
    *("cumsum", "cumprod", "dot", "trace", "diagonal", "transpose", "reshape", "ravel", "copy"),
)
_NUMPY_NAMES = (
    *("array", "asarray", "zeros", "ones", "full", "zeros_like", "ones_like", "eye", "identity"),
    *("arange", "linspace", "diag", "concatenate", "stack", "flip", "roll", "sort", "where"),
    *("cross", "outer", "amin", "amax", "finfo", "iinfo"),
)
_PURE = {
    *map(id, _BUILTINS),
    *(id(getattr(np, name)) for name in (*_SHARED_NAMES, *_NUMPY_NAMES)),
    *(id(getattr(np.linalg, name)) for name in ("norm", "det", "inv", "solve")),
}
_METHODS = {*_SHARED_NAMES, "astype", "flatten", "tolist", "item", "round", "clip", "conj"}


def evaluated(b: Builder, callee: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """The call's result, or `NotImplemented` if it is not one for Python."""
    given = (*args, *keywords.values())
    if not is_static(given) or not _is_pure(callee):
        return NotImplemented
    if callee is not len:
        for table in leaves((getattr(callee, "__self__", None), *given)):
            if isinstance(table, list | np.ndarray):
                b.captures.note_contents(table)
    named = {name: _argument(value) for name, value in keywords.items()}
    with np.errstate(all="raise", under="ignore"):
        return operations.fold(b, lambda: callee(*map(_argument, args), **named))


def _is_pure(callee: Any) -> bool:
    if id(callee) in _PURE or isinstance(callee, np.ufunc) or equivalents.function_for(callee):
        return True
    owner = getattr(callee, "__self__", None)
    if isinstance(owner, np.ndarray):
        return callee.__name__ in _METHODS
    return owner is math or isinstance(owner, int | float)


def _argument(value: Any) -> Any:
    """An array is read-only, so that one that is given as an `out` is not changed."""
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return as_python(value)


def as_python(value: Any) -> Any:
    """A constant as NumPy takes it. To NumPy, the compiler's complex number would be a pair."""
    if isinstance(value, Complex):
        return complex(*value)
    if type(value) is tuple:
        return tuple(map(as_python, value))
    return value.numpy if isinstance(value, DataType) else value
