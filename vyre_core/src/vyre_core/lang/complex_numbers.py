"""Complex numbers, as arithmetic on their two parts. `maths/complexes.py` has their functions."""

from __future__ import annotations

import ast
import cmath
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from vyre_core.lang import operations
from vyre_core.lang.builder import Builder
from vyre_core.lang.values import Complex, Term, mapped

PARTS = {"real": 0, "imag": 1}

_FUNCTIONS = ("exp", "log", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh")
_NAMES = {
    **{id(getattr(cmath, name)): name for name in (*_FUNCTIONS, "phase", "polar", "rect")},
    **{id(getattr(np, name)): name for name in ("conjugate", "real", "imag")},
    id(np.angle): "phase",
    id(cmath.isnan): "is_nan",
    id(cmath.isinf): "is_inf",
    id(cmath.isfinite): "is_finite",
}


def name_of(callee: object) -> str | None:
    """The name here of a function that is only for complex numbers."""
    return _NAMES.get(id(callee))


def made(b: Builder, real: Any, imag: Any = 0.0) -> Complex:
    """`complex(real, imag)`."""
    parts: list[Any] = [
        operations.as_real(b, x) if isinstance(x, Term) else x for x in (real, imag)
    ]
    if all(isinstance(part, int | float) for part in parts):
        return Complex(map(float, parts))
    return Complex(b.alike(parts))


def promoted(b: Builder, value: Any) -> Complex:
    """A complex number, or a real one as such."""
    return value if isinstance(value, Complex) else made(b, value)


def conjugate(b: Builder, z: Complex) -> Complex:
    """`z.conjugate()`."""
    return Complex((z[0], operations.unary(b, ast.USub(), z[1])))


def binary(b: Builder, op: ast.operator | ast.cmpop, left: Any, right: Any) -> Any:
    """An operator with a complex operand. A real one is not promoted, which saves work."""

    def on_parts(op: ast.operator, x: Any, y: Any) -> Any:
        return operations.binary(b, op, x, y)

    is_real = not isinstance(left, Complex), not isinstance(right, Complex)
    if isinstance(op, ast.Add | ast.Sub):
        (p, q), (r, s) = promoted(b, left), promoted(b, right)
        if is_real[0]:
            imag = s if isinstance(op, ast.Add) else operations.unary(b, ast.USub(), s)
        else:
            imag = q if is_real[1] else on_parts(op, q, s)
        return made(b, on_parts(op, p, r), imag)
    left, right = b.frozen((left, right))
    if isinstance(op, ast.Mult | ast.Div) and is_real[1]:
        return made(b, *(on_parts(op, part, right) for part in left))
    if isinstance(op, ast.Mult) and is_real[0]:
        return made(b, *(on_parts(op, left, part) for part in right))
    if isinstance(op, ast.Mult):
        real = on_parts(ast.Sub(), on_parts(op, left[0], right[0]), on_parts(op, left[1], right[1]))
        imag = on_parts(ast.Add(), on_parts(op, left[0], right[1]), on_parts(op, left[1], right[0]))
        return made(b, real, imag)
    if isinstance(op, ast.Div):
        return _library(b, "quotient", left, right)
    if isinstance(op, ast.Pow):
        return _power(b, left, right)
    raise b.refusal(
        "Complex numbers have only +, -, *, /, **, == and !=.", "use z.real, z.imag or abs(z)."
    )


def _power(b: Builder, base: Any, exponent: Any) -> Any:
    times = operations.small_exponent(exponent)
    if times is None:
        return _library(b, "pow", base, exponent)
    if times < 0:
        return binary(b, ast.Div(), 1.0, _power(b, base, -times))
    product = base if times else made(b, 1.0)
    for _ in range(times - 1):
        product = binary(b, ast.Mult(), product, base)
    return product


def _library(b: Builder, name: str, *args: Any) -> Complex:
    parts = b.alike([part for arg in args for part in promoted(b, arg)])
    return made(b, *b.library(f"complex_{name}", *parts))


def call(b: Builder, name: str, args: Sequence[Any]) -> Any:
    """A function by its name here, on numbers of which any may be real."""
    if len(args) != (2 if name in ("pow", "rect") else 1) or name not in _ALL:
        raise b.refusal(
            f"{name} cannot be called like this on complex numbers.",
            f"use abs, z.real, z.imag, z.conjugate(), or one of {', '.join(_FUNCTIONS)}.",
        )
    if name == "pow":
        return binary(b, ast.Pow(), *args)
    if name == "rect":
        size, angle = args
        turn = made(b, b.library("cos", angle), b.library("sin", angle))
        return binary(b, ast.Mult(), size, turn)
    z = b.frozen(promoted(b, args[0]))
    return _library(b, name, z) if name in _FUNCTIONS else _OTHERS[name](b, z)


def _testing(test: str, joined: str) -> Callable[[Builder, Complex], Term]:
    return lambda b, z: operations.apply(b, joined, [operations.apply(b, test, [x]) for x in z])


_OTHERS: dict[str, Callable[[Builder, Complex], Any]] = {
    "abs": lambda b, z: b.library("hypot", *z),
    "phase": lambda b, z: b.library("atan2", *z[::-1]),
    "polar": lambda b, z: (call(b, "abs", [z]), call(b, "phase", [z])),
    "neg": lambda b, z: mapped(lambda part: operations.unary(b, ast.USub(), part), z),
    "conjugate": conjugate,
    "real": lambda b, z: z[0],
    "imag": lambda b, z: z[1],
    "is_nan": _testing("is_nan", "or_"),
    "is_inf": _testing("is_inf", "or_"),
    "is_finite": _testing("is_finite", "and_"),
}
_ALL = {*_FUNCTIONS, *_OTHERS, "pow", "rect"}
