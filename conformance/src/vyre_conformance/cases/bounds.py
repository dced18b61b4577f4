"""Outside a buffer a load gives 0, a store does nothing, and an atomic does both."""

from __future__ import annotations

import numpy as np

from vyre_conformance.build import (
    GID,
    I8,
    I32,
    I64,
    INTEGERS,
    U8,
    U32,
    U64,
    launch,
    own,
    program,
    put,
    step,
    u32,
)
from vyre_conformance.case import Area
from vyre_conformance.compare import expect_bits
from vyre_conformance.mirror import Mirror
from vyre_conformance.values import Values, hashed
from vyre_core import Backend, BufferDecl, DataType, Expr, Node, Program

AREA = Area("bounds")

# Above 128, so that a negative i8 taken as unsigned would land inside.
_COUNT = 200


def _indices(dtype: DataType) -> tuple[Values, Values]:
    """Distinct indices, and which lie inside. Many would if they were cut short or scaled."""
    low, high = dtype.bounds
    near = [0, 1, 127, _COUNT - 1, _COUNT, _COUNT + 1, -1, -2, -100, -_COUNT, low, high]
    wrapping = [
        sign * 2**power + 5 for power in (8, 16, 29, 30, 31, 32, 61, 62) for sign in (1, -1)
    ]
    chosen = sorted({index for index in near + wrapping if low <= index <= high})
    return np.array(chosen, dtype.numpy), np.array([0 <= index < _COUNT for index in chosen])


@AREA.case(index_type=INTEGERS, full=lambda index_type: index_type not in (I8, U32, I32, I64))
def an_index_outside_a_slice_touches_nothing(backend: Backend, index_type: DataType) -> None:
    """Live data lies on both sides of each slice."""
    indices, inside = _indices(index_type)
    at, hit = own("index"), indices[inside]
    body = [
        put("loaded", Expr.load("source", at)),
        Node.store("stored", at, Expr.cast(GID, U8)),
        Node.store("wide", at, Expr.cast(GID, U64)),
        Node.atomic("add", "counts", at, u32(7), result="old"),
        put("olds", Expr.var("old")),
    ]
    writes = {"loaded": U64, "stored": U8, "wide": U64, "counts": U32, "olds": U32}
    code = program(body, {"index": index_type, "source": U64}, writes)
    mirror, part = Mirror(backend), slice(_COUNT, 2 * _COUNT)
    loaded, host_loaded = mirror.array("loaded", indices.size, U64)
    olds, host_olds = mirror.array("olds", indices.size)
    source, host_source = mirror.array("source", 3 * _COUNT, U64)
    stored, host_stored = mirror.array("stored", 3 * _COUNT, U8)
    wide, host_wide = mirror.array("wide", 3 * _COUNT, U64)
    counts, host_counts = mirror.array("counts", 3 * _COUNT)

    def model() -> None:
        host_loaded[:], host_olds[:] = 0, 0
        host_loaded[inside], host_olds[inside] = host_source[part][hit], host_counts[part][hit]
        host_stored[part][hit] = host_wide[part][hit] = np.flatnonzero(inside)
        host_counts[part][hit] += 7

    written = [loaded, stored[part], wide[part], counts[part], olds]
    steps = [step(code, backend.array(indices), source[part], *written, lanes=indices.size)]
    mirror.check(steps, model, f"with indices {indices.tolist()}", calls=1)


@AREA.case(lambda kind: ["barriers"] if kind == "workgroup" else [], kind=("local", "workgroup"))
def an_index_outside_a_private_array_touches_nothing(backend: Backend, kind: str) -> None:
    """Each index type in turn adds 1 to an element, if there is one. A workgroup is one lane."""
    columns = {str(dtype): np.resize(_indices(dtype)[0], 32) for dtype in INTEGERS}
    body = [Node.let("seen", u32(0))]
    for name in columns:
        element = Expr.load("array", own(name))
        body.append(Node.store("array", own(name), Expr.add(element, u32(1))))
        body.append(Node.assign("seen", Expr.add(Expr.var("seen"), element)))
    for name, count in (("before", 8), ("array", _COUNT), ("after", 8)):
        tally = Node.assign("seen", Expr.add(Expr.var("seen"), Expr.load(name, Expr.var("j"))))
        body.append(Node.loop("j", u32(0), u32(count), [tally]))
    declare = getattr(BufferDecl, kind)
    memory = [declare("before", 8, U32), declare("array", _COUNT, U32), declare("after", 8, U32)]
    reads = {str(dtype): dtype for dtype in INTEGERS}
    code = program([*body, put("out", Expr.var("seen"))], reads, {"out": U32}, None, memory, 1)
    expected = []
    for row in zip(*(column.tolist() for column in columns.values()), strict=True):
        hits = [index for index in row if 0 <= index < _COUNT]
        expected.append(len(hits) + sum(hits[: k + 1].count(hit) for k, hit in enumerate(hits)))
    got = launch(backend, code, [*columns.values(), hashed(U32, 32, "out")])[-1]
    expect_bits("the sum of what was seen", got, expected, columns)


@AREA.case()
def a_literal_index_is_checked_like_any_other(backend: Backend) -> None:
    """Each literal is loaded from, and then incremented."""
    data = hashed(U32, _COUNT, "data")
    after, body = data.copy(), []
    loads: list[int] = []
    for dtype in INTEGERS:
        for index, inside in zip(*_indices(dtype), strict=True):
            at = Expr.literal(index, dtype)
            body.append(Node.store("out", u32(len(loads)), Expr.load("data", at)))
            body.append(Node.store("data", at, Expr.add(Expr.load("data", at), u32(1))))
            loads.append(after[index] if inside else 0)
            if inside:
                after[index] += 1
    code = program(body, writes={"data": U32, "out": U32})
    got_data, out = launch(backend, code, [data, hashed(U32, len(loads), "out")], lanes=1)
    expect_bits("loads", out, loads)
    expect_bits("data", got_data, after)


@AREA.case(nbytes=(0, 3, 4, 43), count=(None, 0))
def a_length_is_in_whole_elements(backend: Backend, nbytes: int, count: int | None) -> None:
    """An empty buffer has no element 0 to fall back on."""
    _check_length(backend, nbytes, count)


@AREA.case()
def with_count_hides_the_rest_of_the_resource(backend: Backend) -> None:
    """7 of 10 elements."""
    _check_length(backend, 40, 7)


def _check_length(backend: Backend, nbytes: int, count: int | None) -> None:
    declared = [BufferDecl("data", "read_write", U32, 0, count), BufferDecl.output("out", 1, U32)]
    body = [put("out", Expr.add(own("data"), Expr.buffer_len("data"))), put("data", u32(0))]
    data, length = hashed(U8, nbytes, "data"), nbytes // 4 if count is None else count
    after, out = launch(
        backend, Program.wrapped(declared, 64, body), [data, hashed(U32, 16, "out")]
    )
    expect_bits(
        "data + length", out, np.pad(data[: 4 * length].view("u4"), (0, 16 - length)) + length
    )
    expect_bits("data", after, np.pad(data[4 * length :], (4 * length, 0)))
