"""Arithmetic on costs. They are compared as ranks: integers that a native atomic can lower."""

from __future__ import annotations

import math
import operator
import sys
from functools import reduce
from typing import Any

import vyre_core as vy

NO_RANK = 2**64 - 1  # above every cost, infinity included
_SIGN = 2**63
_LOWEST = -sys.float_info.max
_INFINITY = math.inf


@vy.func
def rank_of(cost: vy.f64) -> vy.u64:
    """An integer that orders as the cost does. The two zeros have one rank."""
    bits = vy.bitcast(abs(cost), vy.u64)
    return _SIGN - bits if cost < 0.0 else _SIGN + bits


@vy.func
def cost_of(rank: vy.u64) -> vy.f64:
    """The cost that has a rank, or infinity for NO_RANK."""
    if rank == NO_RANK:
        return vy.f64(_INFINITY)
    if rank < _SIGN:
        return -vy.bitcast(_SIGN - rank, vy.f64)
    return vy.bitcast(rank - _SIGN, vy.f64)


@vy.func
def add(a: vy.f64, b: vy.f64, rounds_up: vy.bool_) -> vy.f64:
    """a + b, rounded to nearest or else up. Where infinities meet, the positive one wins."""
    total = a + b
    if vy.is_nan(total):
        return vy.f64(_INFINITY)
    if not rounds_up:
        return total
    if vy.is_inf(total):
        return max(total, _LOWEST)
    large, small = vy.select(abs(a) < abs(b), b, a), vy.select(abs(a) < abs(b), a, b)
    lost = small - (total - large)  # Exact, since the larger term is taken away first.
    return cost_of(rank_of(total) + 1) if lost > 0.0 else total


@vy.func
def lower(values: Any, index: vy.u32, value: Any) -> None:
    """`atomic_min`, after a look that spares most atomics where a million lanes meet."""
    if value < vy.atomic_load(values, index):
        vy.atomic_min(values, index, value)


def total_of(costs: list[float]) -> float:
    """The sum as the kernels take it. Python's own `sum` rounds differently in each version."""
    total = reduce(operator.add, costs, 0.0)
    return math.inf if math.isnan(total) else total
