"""The least and the greatest value that Python could give an integer expression."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

from vyre_core.ir.types import DataType

_HUGE_BITS = 128  # A bound past this says no more than infinity does, and costs more.


class Interval(NamedTuple):
    """The integers from `low` to `high`, either of which may be infinite."""

    low: Any
    high: Any

    @property
    def is_finite(self) -> bool:
        """Whether both ends are known."""
        return bool(-math.inf < self.low and self.high < math.inf)

    @property
    def size(self) -> float:
        """The greatest magnitude."""
        return float(max(self.high, -self.low))

    def fits(self, dtype: DataType) -> bool:
        """Whether the type holds all of it."""
        low, high = dtype.bounds
        return bool(low <= self.low and self.high <= high)

    def misses(self, dtype: DataType) -> bool:
        """Whether the type holds none of it."""
        low, high = dtype.bounds
        return bool(self.high < low or high < self.low)

    def within(self, dtype: DataType) -> Interval:
        """What a value of the type can be, if it was computed from this."""
        low, high = dtype.bounds
        if self.misses(dtype) or self.low < low == 0:
            return Interval(low, high)
        return Interval(max(self.low, low), min(self.high, high))


ANY = Interval(-math.inf, math.inf)


def spanning(*values: Any) -> Interval:
    """The least interval that has the values."""
    low, high, huge = min(values), max(values), 1 << _HUGE_BITS
    return Interval(
        -math.inf if low < -huge else min(low, huge), math.inf if high > huge else max(high, -huge)
    )


def union(*parts: Interval) -> Interval:
    """The least interval that has the others."""
    return Interval(min(part.low for part in parts), max(part.high for part in parts))


def widened(old: Interval, new: Interval) -> Interval:
    """Where a variable that has grown from `old` to `new` in a loop may end."""
    low = old.low if new.low >= old.low else 0 if new.low >= 0 else -math.inf
    return Interval(low, old.high if new.high <= old.high else math.inf)


def _negated(a: Interval) -> Interval:
    return Interval(-a.high, -a.low)


def _sum(a: Interval, b: Interval) -> Interval:
    return spanning(a.low + b.low, a.high + b.high)


def _product(a: Interval, b: Interval) -> Interval:
    return spanning(*(x * y if x and y else 0 for x, y in product(a, b)))


def _magnitude(a: Interval) -> Interval:
    return Interval(max(a.low, -a.high, 0), max(a.high, -a.low))


def _quotient(a: Interval, b: Interval) -> Interval:
    if b.low <= 0:
        return union(a, Interval(0, 0), _negated(a) if b.low < 0 else a)
    return spanning(*(_floor_div(x, y) for x, y in product(a, b)))


def _floor_div(x: Any, y: Any) -> Any:
    return x if abs(x) == math.inf else -(x < 0) if y == math.inf else x // y


def _modulus(a: Interval, b: Interval) -> Interval:
    high = max(b.high - 1, 0)
    return Interval(min(b.low + 1, 0), min(high, a.high) if a.low >= 0 else high)


def _power_of_two(count: Interval) -> Interval:
    low, high = (max(bound, 0) for bound in count)
    return Interval(1 << min(low, _HUGE_BITS), 1 << high if high < _HUGE_BITS else math.inf)


def _bitwise(a: Interval, b: Interval) -> Interval:
    """No result has a higher bit than its operands have."""
    low, high = union(a, b)
    size = max(high, -low - 1)
    limit = size if size == math.inf else 1 << size.bit_length()
    return Interval(-limit if low < 0 else 0, limit - 1)


def _masked(a: Interval, b: Interval) -> Interval:
    masks = [part.high for part in (a, b) if part.low >= 0]
    return Interval(0, min(masks)) if masks else _bitwise(a, b)


OPERATORS: dict[str, Callable[..., Interval]] = {
    "add": _sum,
    "sub": lambda a, b: _sum(a, _negated(b)),
    "mul": _product,
    "neg": _negated,
    "abs": _magnitude,
    "min": lambda a, b: Interval(*map(min, a, b)),
    "max": lambda a, b: Interval(*map(max, a, b)),
    "floor_div": _quotient,
    "floor_mod": _modulus,
    "div": lambda a, b: union(_quotient(a, b), Interval(0, 0)),
    "rem": lambda a, b: union(a, Interval(0, 0)),
    "shl": lambda a, count: _product(a, _power_of_two(count)),
    "shr": lambda a, count: _quotient(a, _power_of_two(count)),
    "bitand": _masked,
    "bitor": _bitwise,
    "bitxor": _bitwise,
    "bitnot": lambda a: _sum(_negated(a), Interval(-1, -1)),
    "select": union,
    "pick": lambda *items: union(Interval(0, 0), *items),
}
"""The operators that mean the same at every width. A choice is given only its alternatives."""
