"""Compaction: an element's place is the number of kept ones before it."""

from __future__ import annotations

from functools import cache
from typing import Any

import vyre_core as vy
from vyre_algorithms.primitives import _runs
from vyre_algorithms.primitives._checks import check_apart, check_array
from vyre_algorithms.primitives._operators import one_if_set
from vyre_algorithms.primitives._scan import tile_starts
from vyre_algorithms.primitives._teams import WORKGROUP, has_native_teams
from vyre_algorithms.primitives._tiles import (
    DEPTH,
    ROWS,
    load_column,
    tile_kernel,
    tile_scan,
)


def compact(values: vy.Array, keep: vy.Array) -> vy.Array:
    """The values whose element of `keep`, of any type, is not zero, in their order."""
    check_array("values", values)
    backend: vy.Backend = values.backend
    out, count = backend.empty(len(values), values.dtype), backend.empty(1, vy.u32)
    (kept,) = backend.run(compact_steps(values, keep, out, count), read=[count])
    return out[: int(kept[0])]


def compact_steps(
    values: vy.Array, keep: vy.Array, out: vy.Array, count: vy.Array
) -> list[vy.Step]:
    """Steps that store `compact(values, keep)` at the start of `out`, and its length in `count`.

    `count` is one u32. If it comes out above `len(out)`, then `out` holds the first that fit.
    """
    check_array("values", values)
    check_array("keep", keep, beside=values, length=len(values))
    check_array("out", out, beside=values, dtype=values.dtype)
    check_array("count", count, beside=values, dtype=vy.u32, length=1)
    check_apart("out", out, values=values, keep=keep)
    check_apart("count", count, values=values, keep=keep, out=out)
    word = values.dtype.unsigned  # Moving words leaves the bits of a NaN as they are.
    starts, steps = tile_starts(keep, vy.u32, "add", one_if_set)
    arrays = (values.view(word), keep, starts, out.view(word), count)
    if _runs.is_a_cpu(values.backend):
        return [*steps, _runs.compact_kernel(word, keep.dtype).step(*arrays, lanes=len(starts))]
    kernel = _kernel(word, keep.dtype, has_native_teams(values.backend))
    return [*steps, kernel.step(*arrays, lanes=len(starts) * WORKGROUP)]


@cache
def _kernel(word: Any, flag: Any, native: bool) -> vy.Kernel:
    unset, scan_tile = flag(0), tile_scan(vy.u32, "add", False, native)

    @tile_kernel
    def compact_tiles(
        values: vy.Read[word],
        keep: vy.Read[flag],
        starts: vy.Read[vy.u32],
        out: vy.Write[word],
        count: vy.Write[vy.u32],
    ) -> None:
        column, flags = vy.local(word, DEPTH), vy.local(flag, DEPTH)
        load_column(column, values, 0)
        load_column(flags, keep, unset)
        ends = vy.local(vy.u32, DEPTH)
        for row in ROWS:
            ends[row] = one_if_set(flags[row])
        scan_tile(ends, starts[vy.workgroup_id_x()])
        for row in ROWS:
            slot = ends[row] - 1
            if flags[row] and slot < len(out):
                out[slot] = column[row]
        if vy.gid_x() == vy.lanes_x() - 1:
            count[0] = ends[DEPTH - 1]

    return compact_tiles
