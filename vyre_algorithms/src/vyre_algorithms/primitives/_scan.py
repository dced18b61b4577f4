"""Prefix sums: total each tile, scan the totals, and then scan each tile from its start."""

from __future__ import annotations

from functools import cache
from typing import Any

import vyre_core as vy
from vyre_algorithms.primitives import _runs
from vyre_algorithms.primitives._at_once import remembered
from vyre_algorithms.primitives._checks import check_array, check_numbers, check_same_or_apart
from vyre_algorithms.primitives._operators import (
    Op,
    check_op,
    check_result_type,
    identity_of,
    itself,
    result_type,
)
from vyre_algorithms.primitives._reduce import total_tiles
from vyre_algorithms.primitives._teams import WORKGROUP, has_native_teams
from vyre_algorithms.primitives._tiles import (
    DEPTH,
    ROWS,
    load_column,
    place,
    tile_kernel,
    tile_scan,
    tiles_in,
)
from vyre_core.plugin import uncleared


def scan(
    values: vy.Array, op: Op = "add", *, exclusive: bool = False, out: vy.Array | None = None
) -> vy.Array:
    """The running sum, least or greatest of the values, in `out` or in a new array.

    Element i covers the values up to and including i or, if `exclusive`, those before i.
    Sums have the type of `out`. Without it, those of integers have 64 bits, as in NumPy.
    """
    check_numbers("values", values)
    check_op(op)
    if out is not None:
        _check_out(values, out, op)
    backend = values.backend
    dtype = result_type(op, values.dtype) if out is None else out.dtype

    def prepare(values: vy.Array) -> tuple[vy.Array, vy.Prepared]:
        starts, steps = tile_starts(values, dtype, op, itself)
        return starts, backend.prepare(steps)

    starts, find_starts = remembered(values, ("scan", op, dtype), prepare)
    find_starts()
    # Only the last step depends on the output, and it is planned while the others run.
    out = uncleared(backend, len(values), dtype) if out is None else out
    backend.run([_scan_tiles(values, starts, out, op, exclusive)])
    return out


def scan_steps(
    values: vy.Array, out: vy.Array, op: Op = "add", *, exclusive: bool = False
) -> list[vy.Step]:
    """Steps that store `scan(values, op)` in `out`, which may be `values` itself."""
    check_numbers("values", values)
    check_op(op)
    _check_out(values, out, op)
    starts, steps = tile_starts(values, out.dtype, op, itself)
    return [*steps, _scan_tiles(values, starts, out, op, exclusive)]


def _check_out(values: vy.Array, out: vy.Array, op: Op) -> None:
    check_array("out", out, beside=values, length=len(values))
    check_result_type(out, op, values.dtype)
    check_same_or_apart("out", out, "values", values)


def tile_starts(values: vy.Array, dtype: Any, op: Op, term: Any) -> tuple[vy.Array, list[vy.Step]]:
    """An array, and steps that fill it by combining `term(value)` over all before each tile."""
    starts = uncleared(values.backend, tiles_in(values), dtype)
    if len(starts) == 1:
        return starts, [vy.fill(starts, identity_of(op, dtype))]
    totals = total_tiles(values, starts, op, term)
    return starts, [totals, *scan_steps(starts, starts, op, exclusive=True)]


def _scan_tiles(
    values: vy.Array, starts: vy.Array, out: vy.Array, op: Op, exclusive: bool
) -> vy.Step:
    if _runs.can_run_in_order(values.backend, op, out.dtype):
        kernel = _runs.scan_kernel(values.dtype, out.dtype, op, bool(exclusive))
        return kernel.step(values, starts, out, lanes=len(starts))
    kernel = _kernel(values.dtype, out.dtype, op, bool(exclusive), has_native_teams(values.backend))
    return kernel.step(values, starts, out, lanes=len(starts) * WORKGROUP)


@cache
def _kernel(source: Any, dtype: Any, op: Op, exclusive: bool, native: bool) -> vy.Kernel:
    identity, scan_tile = identity_of(op, dtype), tile_scan(dtype, op, exclusive, native)

    @tile_kernel
    def scan_tiles(values: vy.Read[source], starts: vy.Read[dtype], out: vy.Write[dtype]) -> None:
        column = vy.local(dtype, DEPTH)
        load_column(column, values, identity)
        scan_tile(column, starts[vy.workgroup_id_x()])
        for row in ROWS:
            i = place(row, DEPTH)
            if i < len(out):
                out[i] = column[row]

    return scan_tiles
