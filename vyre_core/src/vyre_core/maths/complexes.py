"""Functions of complex numbers. Each takes the real and imaginary parts, and gives the same."""

from __future__ import annotations

from typing import Any, TypeAlias

from vyre_core.lang.helpers import LIBRARY
from vyre_core.maths import language as vy
from vyre_core.maths.floats import atan2, cos, cosh, exp, hypot, log, log1p, sin, sinh, tan, tanh

Pair: TypeAlias = Any


@vy.func
def _quotient(a: float, b: float, c: float, d: float) -> Pair:
    """Smith's method, which does not square the divisor's parts, and so overflows late."""
    is_flat = abs(c) >= abs(d)
    large, small = (c, d) if is_flat else (d, c)
    p, q = (a, b) if is_flat else (b, a)
    ratio = small / large if large != 0 else abs(large)
    scale = large + small * ratio
    return (p + q * ratio) / scale, (q - p * ratio if is_flat else p * ratio - q) / scale


@vy.func
def _times(factor: float, small: float) -> float:
    """The product, in which an exact zero stays one beside an infinity."""
    return small * (vy.copysign(1.0, factor) if small == 0 and not vy.is_finite(factor) else factor)


@vy.func
def _exp(x: float, y: float) -> Pair:
    size = exp(x)
    return size * cos(y), _times(size, sin(y))


@vy.func
def _log(x: float, y: float) -> Pair:
    large, small, size = max(abs(x), abs(y)), min(abs(x), abs(y)), hypot(x, y)
    # Near the unit circle, rounding the size would lose all of its logarithm.
    near = 0.5 * log1p(vy.fma(small, small, (large - 1) * (large + 1)))
    return near if 0.71 < size < 1.73 else log(size), atan2(y, x)


@vy.func
def _sqrt(x: float, y: float) -> Pair:
    # The sum of two large parts must not overflow, nor half of a small one be lost.
    is_large = max(abs(x), abs(y)) > 1
    scale = 0.25 if is_large else 2.0**48
    # Unlike abs, this takes the same side as the result does at -0.0, and so has its derivative.
    size = -x if x < 0 else x
    root = vy.sqrt(0.5 * (size * scale + hypot(x * scale, y * scale)))
    root *= 2.0 if is_large else 2.0**-24
    other = abs(y) if root == 0 or vy.is_inf(y) else abs(y) / (2 * root)
    return (other, vy.copysign(root, y)) if x < 0 else (root, vy.copysign(other, y))


@vy.func
def _sinh(x: float, y: float) -> Pair:
    return sinh(x) * cos(y), _times(cosh(x), sin(y))


@vy.func
def _cosh(x: float, y: float) -> Pair:
    return cosh(x) * cos(y), _times(sinh(x), sin(y))


@vy.func
def _tanh(x: float, y: float) -> Pair:
    a, b, c = tanh(x), tan(y), 1 / cosh(x)
    scale = 1 + (a * b) * (a * b)
    return a * (1 + b * b) / scale, b / scale * c * c


@vy.func
def _sin(x: float, y: float) -> Pair:
    real, imag = _sinh(-y, x)
    return imag, -real


@vy.func
def _cos(x: float, y: float) -> Pair:
    return _cosh(-y, x)


@vy.func
def _tan(x: float, y: float) -> Pair:
    real, imag = _tanh(-y, x)
    return imag, -real


@vy.func
def _pow(a: float, b: float, c: float, d: float) -> Pair:
    size, angle = _log(a, b)
    real, imag = _exp(size * c - angle * d, size * d + angle * c)
    if a == 0 and b == 0 and (c > 0 or (c == 0 and d == 0)):
        return abs(a) * 0 + (0.0 if c > 0 else 1.0), abs(a) * 0
    return real, imag


for _helper in (_quotient, _exp, _log, _sqrt, _sinh, _cosh, _tanh, _sin, _cos, _tan, _pow):
    LIBRARY[f"complex{_helper.__name__}"] = _helper
