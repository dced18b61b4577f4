"""The kernels for a CPU, where one lane works through a whole tile in order.

They take the arrays that a workgroup's kernels take, and give the same results.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import vyre_core as vy
from vyre_algorithms.primitives._operators import OPERATORS, Op, identity_of
from vyre_algorithms.primitives._radix import DIGITS, digit_function
from vyre_algorithms.primitives._teams import WORKGROUP
from vyre_algorithms.primitives._tiles import DEPTH

# A sort's tiles are longer, so that each writes several cache lines of every digit.
SORT_DEPTH = 64

_TILE, _SORT_TILE = DEPTH * WORKGROUP, SORT_DEPTH * WORKGROUP
_run_kernel = vy.kernel(index=vy.u32, outside="zero")


def is_a_cpu(backend: vy.Backend) -> bool:
    """Whether the lanes of a workgroup would only take turns."""
    return backend.device.cpu_cores > 0


def can_run_in_order(backend: vy.Backend, op: Op, dtype: vy.DataType) -> bool:
    """A sum of floats must keep the order that it has on other devices."""
    return is_a_cpu(backend) and not (op == "add" and dtype.is_float)


@vy.func
def _own_run(length: vy.u32, size: vy.u32) -> tuple[vy.u32, vy.u32]:
    first = vy.gid_x() * size
    return first, first + min(size, length - first)


@cache
def reduce_kernel(source: Any, dtype: Any, op: Op, term: Any) -> vy.Kernel:
    """Combines `term(value)` over each tile."""
    combine, identity = OPERATORS[op], identity_of(op, dtype)

    @_run_kernel
    def reduce_runs(values: vy.Read[source], totals: vy.Write[dtype]) -> None:
        first, stop = _own_run(len(values), _TILE)
        total = identity
        for i in range(first, stop):
            total = combine(total, vy.cast(term(values[i]), dtype))
        totals[vy.gid_x()] = total

    return reduce_runs


@cache
def scan_kernel(source: Any, dtype: Any, op: Op, exclusive: bool) -> vy.Kernel:
    """Scans each tile from its start."""
    combine = OPERATORS[op]

    @_run_kernel
    def scan_runs(values: vy.Read[source], starts: vy.Read[dtype], out: vy.Write[dtype]) -> None:
        first, stop = _own_run(len(values), _TILE)
        before = starts[vy.gid_x()]
        for i in range(first, stop):
            through = combine(before, vy.cast(values[i], dtype))
            out[i] = before if exclusive else through
            before = through

    return scan_runs


@cache
def compact_kernel(word: Any, flag: Any) -> vy.Kernel:
    """Stores each tile's kept values from its start on, as far as they fit."""

    @_run_kernel
    def compact_runs(
        values: vy.Read[word],
        keep: vy.Read[flag],
        starts: vy.Read[vy.u32],
        out: vy.Write[word],
        count: vy.Write[vy.u32],
    ) -> None:
        first, stop = _own_run(len(values), _TILE)
        slot = starts[vy.gid_x()]
        for i in range(first, stop):
            if keep[i]:
                out[slot] = values[i]
                slot += 1
        if vy.gid_x() == vy.lanes_x() - 1:
            count[0] = slot

    return compact_runs


@cache
def count_kernel(dtype: vy.DataType) -> vy.Kernel:
    """Counts each digit in each tile, into a table with a row for each digit."""
    word: Any = dtype.unsigned
    digit_of = digit_function(dtype)

    @_run_kernel
    def count_runs(keys: vy.Read[word], table: vy.Write[vy.u32], shift: vy.u32) -> None:
        first, stop = _own_run(len(keys), _SORT_TILE)
        counts = vy.local(vy.u32, DIGITS)
        for i in range(first, stop):
            counts[digit_of(keys[i], shift)] += 1
        for digit in range(DIGITS):
            table[digit * vy.lanes_x() + vy.gid_x()] = counts[digit]

    return count_runs


@cache
def scatter_kernel(dtype: vy.DataType, value: Any) -> vy.Kernel:
    """Moves keys, and values unless `value` is None, to where the scanned table says."""
    word: Any = dtype.unsigned
    has_values, digit_of = value is not None, digit_function(dtype)
    cargo: Any = value if has_values else word

    @_run_kernel
    def scatter_runs(
        keys: vy.Read[word],
        values: vy.Read[cargo],
        out: vy.Write[word],
        out_values: vy.Write[cargo],
        table: vy.Read[vy.u32],
        shift: vy.u32,
    ) -> None:
        first, stop = _own_run(len(keys), _SORT_TILE)
        places = vy.local(vy.u32, DIGITS)
        for each in range(DIGITS):
            places[each] = table[each * vy.lanes_x() + vy.gid_x()]
        for i in range(first, stop):
            key = keys[i]
            digit = digit_of(key, shift)
            place = places[digit]
            places[digit], out[place] = place + 1, key
            if has_values:
                out_values[place] = values[i]

    return scatter_runs
