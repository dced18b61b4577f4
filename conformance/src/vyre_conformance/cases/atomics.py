"""Every atomic by type, in buffers and workgroup memory. No check depends on their order."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from vyre_conformance.build import F32, GID, I32, I64, U32, U64, launch, own, program, put, u32
from vyre_conformance.case import Area
from vyre_conformance.compare import expect_bits
from vyre_conformance.values import EDGE_COUNT, Values, edges, generator, hashed
from vyre_core import Backend, BufferDecl, DataType, Expr, Node
from vyre_core.plugin import ATOMICS

AREA = Area("atomics")

_TYPES = [dtype for dtype in DataType if any(dtype in row.types for row in ATOMICS.values())]
_MEMORIES = ("buffer", "workgroup")
_LOCAL = Expr.local_id_x()
_SIZE = 64
_BINS = 5


def _least(a: Values, b: Values) -> Values:
    return np.where(a == b, np.where(np.signbit(a), a, b), np.minimum(a, b))


def _greatest(a: Values, b: Values) -> Values:
    return np.where(a == b, np.where(np.signbit(a), b, a), np.maximum(a, b))


def _swapped_if_equal(old: Values, expected: Values, new: Values) -> Values:
    return np.where(old == expected, new, old)


# The atomics whose order does not matter.
_COMBINERS: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}

# What an element becomes, from its old value and the atomic's operands.
_MODELS: dict[str, Callable[..., Values]] = {
    "load": lambda old: old,
    "store": lambda old, value: value,
    "exchange": lambda old, value: value,
    **_COMBINERS,
    # NumPy does not put -0 below +0.
    "min": _least,
    "max": _greatest,
    "compare_exchange": _swapped_if_equal,
}


def _needs(dtype: DataType, memory: str) -> Iterator[str]:
    if dtype.bits == 64:
        yield "atomics64"
    if memory == "workgroup":
        yield "barriers"


def _operand_counts(dtype: DataType) -> dict[str, int]:
    rows = (row for row in ATOMICS.values() if dtype in row.types)
    return {row.name.removeprefix("atomic_"): row.values for row in rows}


@AREA.case(
    _needs,
    dtype=_TYPES,
    memory=_MEMORIES,
    full=lambda dtype, memory: memory == "workgroup" and dtype not in (I32, U64, F32),
)
def each_returns_the_old_value_and_leaves_the_new(
    backend: Backend, dtype: DataType, memory: str
) -> None:
    """One lane to an element, on all pairs of edges. Outside the buffer each gives 0."""
    values = edges(dtype)
    if dtype.is_float:
        values = np.where(np.isnan(values), dtype.numpy.type(np.nan), values)
    a, b = np.repeat(values, EDGE_COUNT), np.tile(values, EDGE_COUNT)
    inputs = {"a": a, "b": b, "c": hashed(dtype, a.size, "c")}
    ops = _operand_counts(dtype)
    body = []
    for row, (op, count) in enumerate(ops.items()):
        out = Expr.add(u32(row * a.size), GID)
        cells, at = ("new", out) if memory == "buffer" else ("tile", _LOCAL)
        operands = [own("b"), own("c")][:count]
        body += [
            Node.store(cells, at, own("a")),
            Node.atomic(op, cells, at, *operands, result=op),
            Node.atomic(op, cells, Expr.buffer_len(cells), *operands, result=f"{op} outside"),
            Node.store("new", out, Expr.load(cells, at)),
            Node.store("old", out, Expr.var(op)),
            Node.store("outside", out, Expr.var(f"{op} outside")),
        ]
    tile = [BufferDecl.workgroup("tile", _SIZE, dtype)] if memory == "workgroup" else []
    writes = dict.fromkeys(("new", "old", "outside"), dtype)
    code = program(body, dict.fromkeys(inputs, dtype), writes, memory=tile, workgroup=_SIZE)
    blank = np.ones((len(ops), a.size), dtype.numpy)
    *_, new, old, outside = launch(backend, code, [*inputs.values(), *[blank] * 3], lanes=a.size)
    for row, (op, count) in enumerate(ops.items()):
        with np.errstate(all="ignore"):
            expected = _MODELS[op](*list(inputs.values())[: 1 + count])
        if op == "add" and dtype.is_float:
            # A float add may flush subnormals, and may write any NaN.
            sizes = np.abs([a, b, expected])
            free = np.isnan(expected) | ((sizes > 0) & (sizes < np.finfo(a.dtype).tiny)).any(axis=0)
            expected = np.where(free, new[row], expected)
        expect_bits(f"what atomic_{op}(a, b, c) returned", old[row], a, inputs)
        expect_bits(f"what atomic_{op}(a, b, c) left", new[row], expected, inputs)
        expect_bits(f"atomic_{op} outside the buffer", outside[row], np.zeros_like(a))


@AREA.case(
    _needs, dtype=_TYPES, memory=_MEMORIES, full=lambda dtype, memory: dtype not in (U32, I64, F32)
)
def no_update_is_lost_when_lanes_contend(backend: Backend, dtype: DataType, memory: str) -> None:
    """Every lane updates one of a few bins: of the whole launch, or of its workgroup."""
    ops = [op for op in _operand_counts(dtype) if op in _COMBINERS]
    groups, size, shared = 12, 4 * _SIZE, memory == "workgroup"
    x = hashed(dtype, groups * size, "x")
    if dtype.is_float:
        # Whole numbers add exactly in any order.
        x = generator("x").integers(-999, 999, x.size).astype(dtype.numpy)
    bins = np.arange(x.size) % _BINS + (np.arange(x.size) // size * _BINS if shared else 0)
    start = x[: bins.max() + 1][::-1]
    at = Expr.rem(GID, u32(_BINS))
    body = [Node.atomic(op, f"{op} tile" if shared else op, at, own("x")) for op in ops]
    tiles = [BufferDecl.workgroup(f"{op} tile", _BINS, dtype) for op in ops if shared]
    if shared:
        home, first = (
            Expr.add(Expr.mul(Expr.workgroup_id_x(), u32(_BINS)), _LOCAL),
            Expr.lt(_LOCAL, u32(_BINS)),
        )
        fetch = [Node.store(f"{op} tile", _LOCAL, Expr.load(op, home)) for op in ops]
        flush = [Node.store(op, home, Expr.load(f"{op} tile", _LOCAL)) for op in ops]
        body = [Node.if_then(first, fetch), Node.barrier(), *body]
        body += [Node.barrier(), Node.if_then(first, flush)]
    code = program(body, {"x": dtype}, dict.fromkeys(ops, dtype), memory=tiles, workgroup=size)
    for op, got in zip(ops, launch(backend, code, [x, *[start] * len(ops)])[1:], strict=True):
        expected = start.copy()
        _COMBINERS[op].at(expected, bins, x)
        expect_bits(f"the bins of atomic_{op}", got, expected)


@AREA.case(
    lambda dtype: _needs(dtype, "buffer"), dtype=_TYPES, full=lambda dtype: dtype not in (U32, F32)
)
def atomics_on_one_element_take_effect_in_one_order(backend: Backend, dtype: DataType) -> None:
    """`add` deals out each ticket once, and `exchange` passes on each value once."""
    lanes, one = 5001, Expr.literal(1, dtype)
    body = [
        Node.atomic("add", "cells", u32(0), one, result="ticket"),
        Node.atomic(
            "exchange", "cells", u32(1), Expr.add(Expr.cast(GID, dtype), one), result="got"
        ),
        put("tickets", Expr.var("ticket")),
        put("passed", Expr.var("got")),
    ]
    code = program(body, writes=dict.fromkeys(("cells", "tickets", "passed"), dtype))
    hosts = [np.zeros(count, dtype.numpy) for count in (2, lanes, lanes)]
    cells, tickets, passed = launch(backend, code, hosts, lanes=lanes)
    each_once = np.arange(lanes + 1).astype(dtype.numpy)
    expect_bits("sorted tickets", np.sort(np.append(tickets, cells[0])), each_once)
    expect_bits("sorted exchanges", np.sort(np.append(passed, cells[1])), each_once)


@AREA.case(
    lambda dtype: _needs(dtype, "buffer"),
    dtype=ATOMICS["atomic_compare_exchange"].types,
    full=lambda dtype: dtype is not U32,
)
def retrying_a_failed_exchange_ends_and_loses_nothing(backend: Backend, dtype: DataType) -> None:
    """A product, which no atomic computes by itself."""
    at, seen = Expr.rem(GID, u32(_BINS)), Expr.var("seen")
    attempt = [
        Node.atomic("load", "bins", at, result="seen"),
        Node.atomic("compare_exchange", "bins", at, seen, Expr.mul(seen, own("x")), result="old"),
        Node.if_then(Expr.eq(Expr.var("old"), seen), [Node.break_()]),
    ]
    code = program([Node.while_(Expr.bool(True), attempt)], {"x": dtype}, {"bins": dtype})
    x = hashed(dtype, _SIZE * _BINS, "x") | 1
    _, bins = launch(backend, code, [x, np.ones(_BINS, dtype.numpy)])
    expect_bits("products", bins, x.reshape(-1, _BINS).prod(axis=0, dtype=dtype.numpy))
