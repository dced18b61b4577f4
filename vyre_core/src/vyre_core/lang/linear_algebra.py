"""Products, lengths, determinants and inverses.

docs/values.md states the order of their operations. It settles the last bits of results, so it
must not change.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from functools import cache, reduce
from typing import Any

from vyre_core.lang import operations
from vyre_core.lang.builder import Builder
from vyre_core.lang.values import Term, Vector, described, leaves, mapped
from vyre_core.lang.vectors import vector

_LARGEST_INVERSE = 4


def given(b: Builder, value: Any, axes: int | None, what: str) -> Vector:
    """A vector or a matrix, of which each component may be used many times."""
    found: Vector = b.frozen(vector(b, value))
    if axes not in (None, len(found.shape)):
        kind = "a vector" if axes == 1 else "a matrix"
        raise b.refusal(f"{what} takes {kind}, not {described(found)}.", f"give it {kind}.")
    return found


def _times(b: Builder, x: Term, y: Term) -> Any:
    return operations.binary(b, ast.Mult(), x, y)


def _sum_of_products(b: Builder, xs: Iterable[Term], ys: Iterable[Term]) -> Any:
    products = (_times(b, x, y) for x, y in zip(xs, ys, strict=True))
    return reduce(lambda total, each: operations.binary(b, ast.Add(), total, each), products)


def _mismatch(b: Builder, what: str, left: Vector, right: Vector, fix: str) -> Exception:
    return b.refusal(f"{what} cannot take {described(left)} and {described(right)}.", fix)


def matmul(b: Builder, left: Any, right: Any, what: str = "`@`") -> Any:
    """`left @ right`, by NumPy's rules."""
    left, right = given(b, left, None, what), given(b, right, None, what)
    if left.shape[-1] != len(right):
        raise _mismatch(
            b, what, left, right, "make the left's last axis as long as the right's first."
        )

    def row_times(row: Vector) -> Any:
        if not right.shape[1:]:
            return _sum_of_products(b, row, right)
        return Vector([_sum_of_products(b, row, column) for column in zip(*right, strict=True)])

    return Vector(map(row_times, left)) if left.shape[1:] else row_times(left)


def dot(b: Builder, u: Any, v: Any) -> Any:
    """`vy.dot`."""
    return matmul(b, given(b, u, 1, "vy.dot"), given(b, v, 1, "vy.dot"), "vy.dot")


def cross(b: Builder, left: Any, right: Any) -> Any:
    """`vy.cross`. That of two vectors in the plane is a number."""
    u, v = given(b, left, 1, "vy.cross"), given(b, right, 1, "vy.cross")
    if len(u) != len(v) or len(u) not in (2, 3):
        raise _mismatch(b, "vy.cross", u, v, "give two vectors of 3, or two of 2.")

    def area(i: int, j: int) -> Any:
        return operations.binary(b, ast.Sub(), _times(b, u[i], v[j]), _times(b, u[j], v[i]))

    return area(0, 1) if len(u) == 2 else Vector([area(1, 2), area(2, 0), area(0, 1)])


def _floats(b: Builder, value: Any, axes: int, what: str) -> Vector:
    reals = mapped(lambda term: operations.as_real(b, term), given(b, value, axes, what))
    return given(b, reals, axes, what)


def length(b: Builder, value: Any) -> Term:
    """`vy.length`."""
    v = _floats(b, value, 1, "vy.length")
    return operations.apply(b, "sqrt", [_sum_of_products(b, v, v)])


def norm(b: Builder, value: Any) -> Term:
    """`np.linalg.norm`: the length of all the components, row by row."""
    return length(b, Vector(leaves(vector(b, value))))


def normalize(b: Builder, value: Any) -> Vector:
    """`vy.normalize`."""
    v = _floats(b, value, 1, "vy.normalize")
    size = b.frozen(length(b, v))
    is_zero = operations.binary(b, ast.Eq(), size, 0)
    divisor = b.frozen(operations.apply(b, "select", [is_zero, 1.0, size]))
    return Vector([operations.binary(b, ast.Div(), each, divisor) for each in v])


def outer(b: Builder, left: Any, right: Any) -> Vector:
    """`vy.outer`."""
    u, v = given(b, left, 1, "vy.outer"), given(b, right, 1, "vy.outer")
    return vector(b, tuple([tuple([_times(b, x, y) for y in v]) for x in u]))


def transpose(b: Builder, value: Any) -> Vector:
    """`vy.transpose`."""
    return Vector(map(Vector, zip(*given(b, value, 2, "vy.transpose"), strict=True)))


def _minors(b: Builder, m: Vector, what: str) -> Callable[[tuple[int, ...], tuple[int, ...]], Any]:
    """The determinant of any rows and columns, expanded along the first of the rows."""
    if len(m) != len(m[0]) or len(m) > _LARGEST_INVERSE:
        raise b.refusal(
            f"{what} takes a square matrix of up to {_LARGEST_INVERSE} rows, not {described(m)}.",
            "for a larger one, write an elimination as loops over a vy.local array.",
        )

    @cache
    def minor(rows: tuple[int, ...], columns: tuple[int, ...]) -> Any:
        if len(rows) < 2:
            return m[rows[0]][columns[0]] if rows else 1
        total = None
        for place, column in enumerate(columns):
            term = _times(b, m[rows[0]][column], minor(rows[1:], _without(columns, column)))
            op = ast.Sub() if place % 2 else ast.Add()
            total = term if total is None else operations.binary(b, op, total, term)
        return b.frozen(total, "minor")

    return minor


def _without(places: tuple[int, ...], place: int) -> tuple[int, ...]:
    return tuple([each for each in places if each != place])


def det(b: Builder, value: Any) -> Any:
    """`vy.det`."""
    m = given(b, value, 2, "vy.det")
    return _minors(b, m, "vy.det")(every := tuple(range(len(m))), every)


def inverse(b: Builder, value: Any) -> Vector:
    """`vy.inverse`."""
    m = _floats(b, value, 2, "vy.inverse")
    minor, every = _minors(b, m, "vy.inverse"), tuple(range(len(m)))
    scale = b.frozen(operations.binary(b, ast.Div(), 1.0, minor(every, every)))

    def entry(row: int, column: int) -> Any:
        size = _times(b, minor(_without(every, column), _without(every, row)), scale)
        return operations.unary(b, ast.USub(), size) if (row + column) % 2 else size

    return Vector([Vector([entry(row, column) for column in every]) for row in every])


FUNCTIONS: dict[str, Callable[..., Any]] = {
    each.__name__: each for each in (dot, cross, length, normalize, outer, transpose, det, inverse)
}
