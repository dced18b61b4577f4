"""A stable radix sort, a byte at a time from the least significant."""

from __future__ import annotations

from collections.abc import Iterator
from typing import overload

import vyre_core as vy
from vyre_algorithms.primitives import _runs
from vyre_algorithms.primitives._at_once import run_eagerly
from vyre_algorithms.primitives._checks import check_apart, check_array, check_numbers, check_result
from vyre_algorithms.primitives._radix import DIGITS, count_kernel, depth_within, scatter_kernel
from vyre_algorithms.primitives._scan import scan_steps
from vyre_algorithms.primitives._teams import WORKGROUP, has_native_teams
from vyre_algorithms.primitives._tiles import tiles_in
from vyre_core.plugin import uncleared


@overload
def sort(keys: vy.Array) -> vy.Array: ...
@overload
def sort(keys: vy.Array, values: vy.Array) -> tuple[vy.Array, vy.Array]: ...
def sort(keys: vy.Array, values: vy.Array | None = None) -> vy.Array | tuple[vy.Array, vy.Array]:
    """The keys in ascending order, in a new array; with `values`, also those in the keys' order.

    Equal keys keep their order. As in NumPy, -0.0 equals 0.0 and NaNs go last.
    """
    check_numbers("keys", keys)
    out = _like(keys)
    if values is None:
        run_eagerly(keys.backend, _passes(keys.dtype, [keys], [out]))
        return out
    check_array("values", values, beside=keys, length=len(keys))
    out_values = _like(values)
    run_eagerly(keys.backend, _passes(keys.dtype, [keys, values], [out, out_values]))
    return out, out_values


def sort_steps(
    keys: vy.Array,
    out: vy.Array,
    *,
    values: vy.Array | None = None,
    out_values: vy.Array | None = None,
) -> list[vy.Step]:
    """Steps that sort `keys` into `out`, and `values` into `out_values`, in place if need be."""
    check_numbers("keys", keys)
    check_result("out", out, "keys", keys)
    if values is None and out_values is None:
        return list(_passes(keys.dtype, [keys], [out]))
    if values is None or out_values is None:
        raise vy.InvalidInput(
            "Only one of values and out_values is given.", "give both or neither."
        )
    check_array("values", values, beside=keys, length=len(keys))
    check_result("out_values", out_values, "values", values)
    check_apart("out", out, values=values)
    check_apart("out_values", out_values, keys=keys, out=out)
    return list(_passes(keys.dtype, [keys, values], [out, out_values]))


def sort_small_steps(
    keys: vy.Array, out: vy.Array, values: vy.Array, out_values: vy.Array, bound: int
) -> list[vy.Step]:
    """`sort_steps` in fewer passes, for u32 keys that are below `bound` or have every bit set."""
    key_bytes = max(1, -(-bound.bit_length() // 8))
    return list(_passes(keys.dtype, [keys, values], [out, out_values], key_bytes))


def _passes(
    dtype: vy.DataType, sources: list[vy.Array], results: list[vy.Array], key_bytes: int = 8
) -> Iterator[vy.Step]:
    """The steps of a sort by the low bytes. Each list holds the keys, and then any values."""
    sources, results = _as_words(sources), _as_words(results)
    spares = [_like(array) for array in sources]
    backend = sources[0].backend
    value = sources[1].dtype if len(sources) > 1 else None
    if _runs.is_a_cpu(backend):
        depth, lanes_a_tile = _runs.SORT_DEPTH, 1
        count, scatter = _runs.count_kernel(dtype), _runs.scatter_kernel(dtype, value)
    else:
        element_bytes = sum(array.dtype.itemsize for array in sources)
        depth = depth_within(backend.device.limits.max_workgroup_bytes, element_bytes)
        count, lanes_a_tile = count_kernel(dtype, depth), WORKGROUP
        scatter = scatter_kernel(dtype, value, depth, has_native_teams(backend))

    tiles = tiles_in(sources[0], depth)
    lanes = tiles * lanes_a_tile
    table = uncleared(backend, DIGITS * tiles, vy.u32)
    scan_table = scan_steps(table, table, exclusive=True)
    no_values = [] if value else [backend.empty(0, dtype.unsigned)]

    for byte in range(min(dtype.itemsize, key_bytes)):
        targets = results if byte % 2 else spares
        arrays = (*sources, *no_values, *targets, *no_values)
        yield count.step(sources[0], table, 8 * byte, lanes=lanes)
        yield from scan_table
        yield scatter.step(*arrays, table, 8 * byte, lanes=lanes)
        sources = targets
    if sources is spares:
        yield from map(vy.copy, spares, results)


def _as_words(arrays: list[vy.Array]) -> list[vy.Array]:
    return [array.view(array.dtype.unsigned) for array in arrays]


def _like(array: vy.Array) -> vy.Array:
    return uncleared(array.backend, len(array), array.dtype)
