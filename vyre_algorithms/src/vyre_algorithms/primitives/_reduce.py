"""Reduction: each tile becomes one element, until only one is left."""

from __future__ import annotations

from functools import cache
from typing import Any

import vyre_core as vy
from vyre_algorithms.primitives import _runs
from vyre_algorithms.primitives._at_once import remembered
from vyre_algorithms.primitives._checks import check_array, flat_numbers
from vyre_algorithms.primitives._operators import (
    OPERATORS,
    Op,
    check_op,
    check_result_type,
    identity_of,
    itself,
    result_type,
)
from vyre_algorithms.primitives._sums import sum_steps
from vyre_algorithms.primitives._teams import WORKGROUP, has_native_teams
from vyre_algorithms.primitives._tiles import (
    DEPTH,
    ROWS,
    load_column,
    team_scan,
    teams_before,
    tile_kernel,
    tiles_in,
)
from vyre_core.plugin import uncleared


def reduce(values: vy.Array, op: Op = "add") -> Any:
    """The sum, least or greatest of an array of any shape, as a NumPy scalar.

    A sum of integers has 64 bits, as in NumPy, and one of floats is rounded only once. An empty
    array gives the operator's identity.
    """
    flat_numbers("values", values)
    check_op(op)

    def prepare(values: vy.Array) -> vy.Prepared:
        backend: vy.Backend = values.backend
        out = uncleared(backend, 1, result_type(op, values.dtype))
        return backend.prepare(reduce_steps(values, out, op), read=[out])

    return remembered(values, ("reduce", op), prepare)()[0][0]


def reduce_steps(values: vy.Array, out: vy.Array, op: Op = "add") -> list[vy.Step]:
    """Steps that store `reduce(values, op)` in the one-element array `out`.

    A sum is worked out in the type of `out`, which may be wider than that of the values.
    """
    values = flat_numbers("values", values)
    check_array("out", out, beside=values, length=1)
    check_op(op)
    check_result_type(out, op, values.dtype)
    if op == "add" and out.dtype.is_float:
        return sum_steps(out, values)
    return reduce_terms(values, out, op, itself)


def reduce_terms(values: vy.Array, out: vy.Array, op: Op, term: Any) -> list[vy.Step]:
    """Steps that combine `term(value)` over the whole array."""
    if tiles_in(values) == 1:
        return [total_tiles(values, out, op, term)]
    totals = uncleared(values.backend, tiles_in(values), out.dtype)
    return [total_tiles(values, totals, op, term), *reduce_terms(totals, out, op, itself)]


def total_tiles(values: vy.Array, totals: vy.Array, op: Op, term: Any) -> vy.Step:
    """A step that combines `term(value)` over each tile."""
    if _runs.can_run_in_order(values.backend, op, totals.dtype):
        kernel = _runs.reduce_kernel(values.dtype, totals.dtype, op, term)
        return kernel.step(values, totals, lanes=len(totals))
    kernel = _kernel(values.dtype, totals.dtype, op, term, has_native_teams(values.backend))
    return kernel.step(values, totals, lanes=len(totals) * WORKGROUP)


@cache
def _kernel(source: Any, dtype: Any, op: Op, term: Any, native: bool) -> vy.Kernel:
    combine, padding = OPERATORS[op], identity_of(op, source)
    identity = identity_of(op, dtype)
    scan_team, before_team = team_scan(dtype, op, native), teams_before(dtype, op)

    @tile_kernel
    def reduce_tiles(values: vy.Read[source], totals: vy.Write[dtype]) -> None:
        column = vy.local(source, DEPTH)
        load_column(column, values, padding)
        mine = identity
        for row in ROWS:
            mine = combine(mine, vy.cast(term(column[row]), dtype))
        _, ours = scan_team(mine)
        before = before_team(identity, ours)
        if vy.local_id_x() == WORKGROUP - 1:
            totals[vy.workgroup_id_x()] = combine(before, ours)

    return reduce_tiles
