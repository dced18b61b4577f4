"""Maths functions, written in the kernel language so that every backend gives the same bits.

Each module holds factories that take one float type's `Constants` and return a helper for it.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from vyre_core.lang.helpers import library_function
from vyre_core.maths.coefficients import F32, F64
from vyre_core.maths.constants import Constants
from vyre_core.maths.exponential import make_exp, make_tanh
from vyre_core.maths.logarithm import make_log
from vyre_core.maths.power import make_pow
from vyre_core.maths.trigonometric import make_cos, make_sin

__all__ = ["cos", "exp", "log", "pow", "sin", "tanh"]

_F = TypeVar("_F", bound=Callable[..., Any])


def _for_both_types(name: str, make: Callable[[Constants], _F]) -> _F:
    return library_function(name, {constants.real: make(constants) for constants in (F32, F64)})


exp = _for_both_types("exp", make_exp)
log = _for_both_types("log", make_log)
sin = _for_both_types("sin", make_sin)
cos = _for_both_types("cos", make_cos)
tanh = _for_both_types("tanh", make_tanh)
pow = _for_both_types("pow", make_pow)
