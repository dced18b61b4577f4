"""sign, clamp, lerp and rsqrt, which are a few operators each."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, overload

from vyre_core.lang.helpers import LIBRARY
from vyre_core.maths import language as vy
from vyre_core.maths.arithmetic import Unary
from vyre_core.maths.constants import Constants

if TYPE_CHECKING:
    from vyre_core.lang.vector_types import Shaped

    Number = TypeVar("Number", int, float)
    Vectorial = TypeVar("Vectorial", bound=Shaped)


@overload
def sign(x: Number) -> Number: ...
@overload
def sign(x: Vectorial) -> Vectorial: ...
@vy.func
def sign(x: Any) -> Any:
    """1 above zero, -1 below it, 0 for either zero, and NaN for NaN."""
    return 1 if x > 0 else -1 if x < 0 else abs(x) * 0


@overload
def clamp(x: Number, low: Number, high: Number) -> Number: ...
@overload
def clamp(x: Vectorial, low: Vectorial | float, high: Vectorial | float) -> Vectorial: ...
@vy.func
def clamp(x: Any, low: Any, high: Any) -> Any:
    """`min(max(x, low), high)`."""
    return min(max(x, low), high)


LIBRARY.update(sign=sign, clamp=clamp)


def make_lerp(constants: Constants) -> Callable[[float, float, float], float]:
    """The point `t` of the way from `a` to `b`: exactly `a` at 0, and `b` at 1."""
    real: Any = constants.real

    @vy.func
    def lerp(a: real, b: real, t: real) -> real:
        return vy.fma(t, b, vy.fma(-t, a, a))

    return lerp


def make_rsqrt(constants: Constants) -> Unary:
    """`1 / sqrt(x)`, within 2 ULP."""
    real: Any = constants.real

    @vy.func
    def rsqrt(x: real) -> real:
        return 1.0 / vy.sqrt(x)

    return rsqrt
