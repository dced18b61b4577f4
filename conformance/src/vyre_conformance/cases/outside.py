"""A checked access outside its array raises `OutOfBounds`, with its values, lane and line."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, partial
from itertools import product

import numpy as np

import vyre_core as vy
from vyre_conformance.build import GID, INTEGERS, U32, own, program, put, step, u32
from vyre_conformance.case import Area
from vyre_conformance.compare import expect_bits
from vyre_conformance.failures import Gids, expect_failure, no_failure, outside, waiting
from vyre_core import Backend, DataType, Expr, Node, Program

AREA = Area("outside")

_LANES, _LENGTH = 300, 100


@cache
def _indexing(dtype: DataType) -> Program:
    """Lane i uses index at[i] on the table that the scalar `kind` picks."""
    at = Expr.var("index")
    accesses = [
        [Node.let("value", Expr.load("loaded", at)), put("out", Expr.var("value"))],
        [Node.store("stored", at, u32(5))],
        [Node.atomic("add", "added", at, GID)],
    ]
    body = [Node.let("index", own("at"))] + [
        Node.if_then(Expr.eq(Expr.scalar("kind"), u32(kind)), [replace(first, checked=True), *rest])
        for kind, (first, *rest) in enumerate(accesses)
    ]
    writes = dict.fromkeys(("stored", "added", "out"), U32)
    return program(body, {"at": dtype, "loaded": U32}, writes, {"kind": U32}, name="indexing")


@AREA.case(dtype=INTEGERS)
def an_index_of_each_type_is_shown_as_it_is(backend: Backend, dtype: DataType) -> None:
    """For loads, stores and atomics. The low 32 bits of a wide index may well lie inside."""
    low, high = dtype.bounds
    inside = (np.arange(_LANES) * 7 % _LENGTH).astype(dtype.numpy)
    names = "loaded", "stored", "added"
    tables = [backend.array(np.arange(_LENGTH, dtype=np.uint32)) for _ in names]
    at, out = backend.array(inside), backend.zeros(_LANES, U32)
    steps = [step(_indexing(dtype), at, *tables, out, scalars=[k], lanes=_LANES) for k in range(3)]
    with no_failure("Indices from 0 to the last"):
        (got,) = backend.run(steps, [out])
    expect_bits("loaded", got, inside.astype(np.uint32))
    strays = [_LENGTH, high, -1, low, 2**32 + 1, 1 - 2**32]
    for place, index in enumerate(n for n in strays if low <= n <= high and n != 0):
        given, lane = inside.copy(), (_LANES - 1, 0, 77)[place % 3]
        given[lane] = index
        backend.upload_resident(at, given)
        for name, each in zip(names, steps, strict=True):
            said = {(lane,): outside(name, (index,), (_LENGTH,))}
            expect_failure(waiting(backend, each), "indexing", said)


@vy.kernel
def _moved2(a: vy.Read2[vy.u32], b: vy.Write2[vy.u32], by: vy.Read[vy.i32]) -> None:
    i, j = vy.index()
    value = a[i + by[0], j + by[1]]
    b[i + by[2], j + by[3]] = value


@vy.kernel
def _moved3(a: vy.Read3[vy.u32], b: vy.Write3[vy.u32], by: vy.Read[vy.i32]) -> None:
    i, j, k = vy.index()
    value = a[i + by[0], j + by[1], k + by[2]]
    b[i + by[3], j + by[4], k + by[5]] = value


def _strays(name: str, lanes: Gids, shape: Gids, by: Gids) -> dict[Gids, str]:
    """The lanes whose place, once it is moved, lies outside."""
    moved = {lane: tuple(map(int.__add__, lane, by)) for lane in np.ndindex(lanes)}
    return {
        lane: outside(name, index, shape)
        for lane, index in moved.items()
        if not all(0 <= at < size for at, size in zip(index, shape, strict=True))
    }


@AREA.case(axes=(2, 3))
def each_index_must_lie_within_its_own_axis(backend: Backend, axes: int) -> None:
    """One past the end of a row is not the start of the next."""
    kernel, shape = {2: (_moved2, (5, 37)), 3: (_moved3, (3, 6, 11))}[axes]
    a, b = backend.zeros(shape, U32), backend.zeros(shape, U32)
    for (side, name), axis, distance in product(enumerate("ab"), range(axes), (-1, 1)):
        by = np.zeros((2, axes), np.int32)
        by[side, axis] = distance
        call = waiting(backend, kernel.step(a, b, by.ravel(), over=a))
        expect_failure(call, kernel.program.name, _strays(name, shape, shape, by[side].tolist()))


@vy.kernel
def _left(a: vy.Read[vy.u32], b: vy.Write[vy.u32]) -> None:
    i = vy.index()
    b[i] = a[i] + a[i - 1]


@vy.kernel
def _right(a: vy.Read[vy.u32], b: vy.Write[vy.u32]) -> None:
    i = vy.index()
    b[i + 1] = a[i]


@AREA.case(length=(1, 1024, 70_001))
def a_neighbour_past_either_end_fails(backend: Backend, length: int) -> None:
    """The arrays are slices, so the element is there in memory. It is not written."""
    whole = backend.array(np.ones(2 * length + 12, np.uint32))
    a, b = whole[4 : 4 + length], whole[8 + length : -4]
    said = {(0,): outside("a", (-1,), (length,))}
    line = "b[i] = a[i] + a[i - 1]"
    expect_failure(waiting(backend, _left.step(a, b)), "_left", said, line=line)
    backend.run([vy.fill(a, 9)])
    said = {(length - 1,): outside("b", (length,), (length,))}
    expect_failure(waiting(backend, _right.step(a, b)), "_right", said, line="b[i + 1] = a[i]")
    expect_bits("the elements after the slice", whole[-4:].numpy(), [1] * 4)


@vy.kernel
def _below(a: vy.Read2[vy.u32], b: vy.Write2[vy.u32]) -> None:
    i, j = vy.index()
    if j == a.shape[1] // 2:
        b[i, j] = a[i + 1, j]
    else:
        b[i, j] = a[i, j]


@AREA.case(rows=(35, 1029), full=lambda rows: rows > 1000)
def one_lane_at_the_edge_of_a_grid_fails(backend: Backend, rows: int) -> None:
    """Whether or not the interior runs without checks."""
    shape = rows, 2 * rows + 2
    a, b = backend.zeros(shape, U32), backend.zeros(shape, U32)
    said = {(rows - 1, rows + 1): outside("a", (rows, rows + 1), shape)}
    expect_failure(waiting(backend, _below.step(a, b)), "_below", said)


@vy.kernel
def _numbered(a: vy.Write2[vy.i32]) -> None:
    i, j = vy.index()
    a[i, j] = 10 * i + j


@AREA.case()
def a_launch_with_its_axes_exchanged_fails(backend: Backend) -> None:
    """Each axis is checked by itself, although the lanes are as many as the elements."""
    a = backend.zeros((2, 4), vy.i32)
    call = waiting(backend, _numbered.step(a, shape=a.shape[::-1]))
    expect_failure(call, "_numbered", _strays("a", (4, 2), (2, 4), (0, 0)))


@vy.kernel
def _last(a: vy.Read[vy.u32], b: vy.Write[vy.u32]) -> None:
    last = -1
    b[vy.index()] = a[last]


@vy.kernel
def _unused(a: vy.Read[vy.u32], b: vy.Write[vy.u32]) -> None:
    i = vy.index()
    _ = a[i]
    b[i] = 1


@AREA.case()
def a_negative_index_does_not_count_from_the_end(backend: Backend) -> None:
    """Any lane may be named when all fail."""
    a, b = backend.zeros(70, U32), backend.zeros(70, U32)
    said: dict[Gids, str] = {(lane,): outside("a", (-1,), (70,)) for lane in range(70)}
    expect_failure(waiting(backend, _last.step(a, b)), "_last", said)


@AREA.case(length=(0, 69))
def a_load_fails_even_if_its_value_is_unused(backend: Backend, length: int) -> None:
    """An empty array has no element to load."""
    a, b = backend.zeros(length, U32), backend.zeros(70, U32)
    call = waiting(backend, _unused.step(a, b, over=b))
    expect_failure(call, "_unused", _strays("a", (70,), (length,), (0,)), line="_ = a[i]")


@vy.kernel
def _atomics(at: vy.Read2[vy.i32], cells: vy.ReadWrite[vy.u32], old: vy.Write[vy.u32]) -> None:
    i = vy.index()
    total = vy.atomic_load(cells, at[0, i])
    vy.atomic_store(cells, at[1, i], 1)
    total += vy.atomic_exchange(cells, at[2, i], 1)
    total += vy.atomic_add(cells, at[3, i], 1)
    total += vy.atomic_sub(cells, at[4, i], 1)
    vy.atomic_min(cells, at[5, i], 1)
    vy.atomic_max(cells, at[6, i], 1)
    vy.atomic_and(cells, at[7, i], 1)
    vy.atomic_or(cells, at[8, i], 1)
    vy.atomic_xor(cells, at[9, i], 1)
    old[i] = total + vy.atomic_compare_exchange(cells, at[10, i], 1, 2)


@AREA.case()
def every_atomic_is_checked(backend: Backend) -> None:
    """With its old value used or not."""
    cells, old = backend.zeros(70, U32), backend.zeros(70, U32)
    for row in range(11):
        at = np.tile(np.arange(70, dtype=np.int32), (11, 1))
        at[row, 6 * row] = index = 70 + row if row % 2 else -1 - row
        call = waiting(backend, _atomics.step(at, cells, old, over=old))
        expect_failure(call, "_atomics", {(6 * row,): outside("cells", (index,), (70,))})


@vy.kernel
def _in_local(at: vy.Read2[vy.i32], out: vy.Write[vy.i32]) -> None:
    i = vy.index()
    kept = vy.local(vy.i32, (2, 3))
    kept[at[0, i], at[1, i]] = i
    out[i] = kept[at[2, i], at[3, i]]


@vy.kernel(workgroup=32)
def _in_shared(at: vy.Read2[vy.i32], out: vy.Write[vy.i32]) -> None:
    i = vy.index()
    kept = vy.shared(vy.i32, (2, 3))
    vy.atomic_max(kept, (at[0, i], at[1, i]), i)
    vy.barrier()
    out[i] = kept[at[2, i], at[3, i]]


@AREA.case(memory=("local", "shared"), needs=lambda memory: ["barriers"] * (memory == "shared"))
def a_kernels_own_arrays_are_checked(backend: Backend, memory: str) -> None:
    """Their neighbours in memory are other lanes' and other workgroups'."""
    kernel, out = {"local": _in_local, "shared": _in_shared}[memory], backend.zeros(96, vy.i32)
    for row, index in product((0, 2), ((2, 0), (0, 3), (1, -1), (-1, 2))):
        at = np.ones((4, 96), np.int32)
        at[row : row + 2, 40] = index
        call = waiting(backend, kernel.step(at, out, over=out))
        expect_failure(call, kernel.program.name, {(40,): outside("kept", index, (2, 3))})


@vy.kernel
def _picked(at: vy.Read[vy.i32], out: vy.Write[vy.i32]) -> None:
    i = vy.index()
    out[i] = (10, 20, i)[at[i]]


@AREA.case()
def a_tuple_takes_the_indices_that_python_takes(backend: Backend) -> None:
    """So it may be indexed from its end."""
    at, out = np.arange(-3, 3, dtype=np.int32), backend.zeros(6, vy.i32)
    with no_failure("Indices from -3 to 2 in a tuple of 3"):
        expect_bits(
            "picked", backend.run([_picked.step(at, out)], [out])[0], [10, 20, 2, 10, 20, 5]
        )
    fails = partial(expect_failure, kernel="_picked", line="out[i] = (10, 20, i)[at[i]]")
    for at[4] in (3, -4, -(2**31)):
        said = {(4,): f"Index {at[4]} is outside a tuple of 3."}
        fails(waiting(backend, _picked.step(at, out)), lanes=said)


@vy.func
def _fetched(table: vy.Read[vy.u32], place: int) -> int:
    return table[place]


@vy.kernel
def _through_a_helper(a: vy.Read[vy.u32], b: vy.Write[vy.u32]) -> None:
    i = vy.index()
    b[i] = _fetched(a, 2 * i)


@AREA.case()
def a_helpers_access_has_its_own_line_and_the_kernels_array(backend: Backend) -> None:
    """The array is named as the launch knows it."""
    a, b = backend.zeros(8, U32), backend.zeros(5, U32)
    call, said = waiting(backend, _through_a_helper.step(a, b, over=b)), outside("a", (8,), (8,))
    expect_failure(call, "_through_a_helper", {(4,): said}, line="return table[place]")


@vy.kernel(outside="zero")
def _lenient(a: vy.Read[vy.u32], b: vy.Write[vy.u32]) -> None:
    i = vy.index()
    b[i + 1] = a[i - 1] + 100


@AREA.case()
def outside_zero_loads_zero_and_stores_nothing(backend: Backend) -> None:
    """The rule of built programs."""
    a, b = backend.array([1, 2, 3, 4], U32), backend.array([7] * 4, U32)
    with no_failure('A kernel with outside="zero"'):
        expect_bits("b", backend.run([_lenient.step(a, b)], [b])[0], [7, 100, 101, 102])
