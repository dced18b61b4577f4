"""The partial derivatives of the operators and of the maths functions, in the kernel language."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import vyre_core as vy

_TWO_OVER_ROOT_PI = 2 / math.sqrt(math.pi)
_LN2, _LN10 = math.log(2), math.log(10)
_Floats = tuple[float, ...]

# By the name of an operator or a function: a helper that gives a derivative for each operand.
PARTIALS: dict[str, Callable[..., _Floats]] = {}


def _partials(function: Callable[..., _Floats]) -> None:
    PARTIALS[function.__name__.removeprefix("_")] = vy.func(function)


@_partials
def _add(a: float, b: float) -> _Floats:
    return 1.0, 1.0


@_partials
def _sub(a: float, b: float) -> _Floats:
    return 1.0, -1.0


@_partials
def _neg(a: float) -> _Floats:
    return (-1.0,)


@_partials
def _mul(a: float, b: float) -> _Floats:
    return b, a


@_partials
def _div(a: float, b: float) -> _Floats:
    return 1 / b, -(a / b) / b


@_partials
def _fma(a: float, b: float, c: float) -> _Floats:
    return b, a, 1.0


@_partials
def _sqrt(x: float) -> _Floats:
    return (0.5 / vy.sqrt(x),)


@_partials
def _abs(x: float) -> _Floats:
    return (vy.copysign(1.0, x),)


@_partials
def _copysign(a: float, b: float) -> _Floats:
    return vy.copysign(1.0, a) * vy.copysign(1.0, b), 0.0


@_partials
def _exp(x: float) -> _Floats:
    return (vy.exp(x),)


@_partials
def _exp2(x: float) -> _Floats:
    return (vy.exp2(x) * _LN2,)


@_partials
def _expm1(x: float) -> _Floats:
    return (vy.exp(x),)


@_partials
def _log(x: float) -> _Floats:
    return (1 / x,)


@_partials
def _log2(x: float) -> _Floats:
    return (1 / _LN2 / x,)


@_partials
def _log10(x: float) -> _Floats:
    return (1 / _LN10 / x,)


@_partials
def _log1p(x: float) -> _Floats:
    return (1 / (1 + x),)


@_partials
def _pow(x: float, y: float) -> _Floats:
    return 0.0 if y == 0 else y * vy.pow(x, y - 1), 0.0 if x == 0 and y > 0 else vy.pow(
        x, y
    ) * vy.log(x)


@_partials
def _rsqrt(x: float) -> _Floats:
    return (-0.5 * vy.rsqrt(x) / x,)


@_partials
def _cbrt(x: float) -> _Floats:
    return (1 / (3 * vy.cbrt(x) ** 2),)


@_partials
def _hypot(x: float, y: float) -> _Floats:
    return (0.0, 0.0) if x == 0 and y == 0 else (x / vy.hypot(x, y), y / vy.hypot(x, y))


@_partials
def _sin(x: float) -> _Floats:
    return (vy.cos(x),)


@_partials
def _cos(x: float) -> _Floats:
    return (-vy.sin(x),)


@_partials
def _tan(x: float) -> _Floats:
    return (1 + vy.tan(x) ** 2,)


@_partials
def _asin(x: float) -> _Floats:
    return (vy.rsqrt((1 - x) * (1 + x)),)


@_partials
def _acos(x: float) -> _Floats:
    return (-vy.rsqrt((1 - x) * (1 + x)),)


@_partials
def _atan(x: float) -> _Floats:
    return (1 / (1 + x * x),)


@_partials
def _atan2(y: float, x: float) -> _Floats:
    return x / vy.hypot(x, y) / vy.hypot(x, y), -y / vy.hypot(x, y) / vy.hypot(x, y)


@_partials
def _sinh(x: float) -> _Floats:
    return (vy.cosh(x),)


@_partials
def _cosh(x: float) -> _Floats:
    return (vy.sinh(x),)


@_partials
def _tanh(x: float) -> _Floats:
    return ((1 / vy.cosh(x)) ** 2,)


@_partials
def _erf(x: float) -> _Floats:
    return (_TWO_OVER_ROOT_PI * vy.exp(-x * x),)


@_partials
def _erfc(x: float) -> _Floats:
    return (-_TWO_OVER_ROOT_PI * vy.exp(-x * x),)


@_partials
def _lerp(a: float, b: float, t: float) -> _Floats:
    return 1 - t, t, b - a


@_partials
def _modulo(x: float, y: float) -> _Floats:
    return 1.0, -(x // y)


@_partials
def _fmod(x: float, y: float) -> _Floats:
    return 1.0, -vy.copysign(abs(x) // abs(y), x * y)


@_partials
def _floor_quotient(x: float, y: float) -> _Floats:
    return 0.0, 0.0


@_partials
def _constant(x: float) -> _Floats:
    return (0.0,)


@_partials
def _with_tangent(value: float, tangent: float) -> _Floats:
    return 1.0, 1.0


KNOWN_CALLS = frozenset(f"{name}_{dtype}" for name in PARTIALS for dtype in ("f32", "f64"))
"""The names that programs have for those of them that are functions."""
FLAT_CALLS = frozenset(name for name in KNOWN_CALLS if name[:-4] in ("constant", "floor_quotient"))


@cache
def partials_of(name: str, real: Any, operands: int) -> vy.Program:
    """A program whose first scalars are the operands, and which stores a derivative for each."""
    helper = PARTIALS[name]

    @vy.kernel
    def partials(a: real, b: real, c: real, out: vy.Write[real]) -> None:
        for k, partial in enumerate(helper(*(a, b, c)[:operands])):
            out[k] = partial

    return partials.program
