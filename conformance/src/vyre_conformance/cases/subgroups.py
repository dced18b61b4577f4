"""Subgroup operations, against NumPy with the backend's own subgroup size."""

from __future__ import annotations

import numpy as np

from vyre_conformance.build import BOOL, GID, U32, U64, launch, own, program, put, remainder_is, u32
from vyre_conformance.case import Area
from vyre_conformance.compare import expect_bits
from vyre_conformance.operator_table import Application, applications
from vyre_conformance.values import Values, edges, hashed
from vyre_core import Backend, DataType, Expr, Node

AREA = Area("subgroups")

_LANES = 768


def _model(item: Application, size: int, x: Values, *rest: Values) -> Values:
    groups = x.astype(item.operands[0].numpy).reshape(-1, size)
    if item.op == "subgroup_shuffle":
        sources = np.array([lane % size for lane in rest[0].tolist()]).reshape(-1, size)
        return np.take_along_axis(groups, sources, 1).ravel().astype(item.result.storage)
    if item.op == "subgroup_ballot":
        groups = groups.astype(np.uint64) << np.arange(size, dtype=np.uint64)
    reducers = {"ballot": np.add, "add": np.add, "min": np.minimum, "max": np.maximum}
    reducer: np.ufunc = reducers[item.op.removeprefix("subgroup_")]
    return np.repeat(reducer.reduce(groups, axis=1, dtype=groups.dtype), size)


@AREA.case(dtype=DataType)
def each_operation_spans_exactly_one_subgroup(backend: Backend, dtype: DataType) -> None:
    """Every collective of the table, with a source lane of every integer type."""
    items = applications(dtype, collective=True)
    x = hashed(dtype, _LANES, "x")
    if not dtype.is_float:
        x[:64], x[64:128], x[128:192] = edges(dtype), edges(dtype)[2], 0
    types = {"x": dtype} | {str(kind): kind for item in items for kind in item.operands[1:]}
    inputs = {name: hashed(kind, _LANES, name) for name, kind in types.items()} | {"x": x}
    names = {item: ["x", *map(str, item.operands[1:])] for item in items}
    body = [put(str(item), item.on([own(name) for name in names[item]])) for item in items]
    code = program(body, types, {str(item): item.result for item in items}, workgroup=128)
    blanks = [hashed(item.result, _LANES, "blank") for item in items]
    results = launch(backend, code, [*inputs.values(), *blanks])[len(inputs) :]
    for item, got in zip(items, results, strict=True):
        operands = {name: inputs[name] for name in names[item]}
        expected = _model(item, backend.device.subgroup_size, *operands.values())
        expect_bits(str(item), got, expected, operands)


@AREA.case()
def a_partial_workgroup_runs_whole(backend: Backend) -> None:
    """Lanes past the count asked for take part in a ballot."""
    size = backend.device.subgroup_size
    code = program(
        [put("out", Expr.subgroup_ballot(Expr.lt(GID, Expr.lanes_x())))], None, {"out": U64}
    )
    (got,) = launch(backend, code, [np.full(192, 7, np.uint64)], lanes=71)
    votes = _model(Application("subgroup_ballot", (BOOL,), U64), size, np.arange(128) < 71)
    expect_bits("ballots", got, [*votes, *[7] * 64])


@AREA.case()
def a_subgroup_operation_rounds_a_launch_up_though_nothing_needs_its_value(
    backend: Backend,
) -> None:
    total, never = Expr.subgroup_add(GID), Expr.lt(u32(1), u32(0))
    for unused in (Expr.mul(total, u32(0)), Expr.select(never, total, u32(0))):
        code = program([put("out", Expr.add(GID, unused))], None, {"out": U32})
        (got,) = launch(backend, code, [np.full(192, 7, np.uint32)], lanes=71)
        expect_bits("places", got, [*range(128), *[7] * 64])


@AREA.case()
def subgroups_run_x_fastest_through_a_workgroup_with_three_axes(backend: Backend) -> None:
    """The workgroup is 4 by 8 by 4."""
    size = backend.device.subgroup_size
    row = Expr.add(Expr.mul(Expr.gid_z(), u32(8)), Expr.gid_y())
    at = Expr.add(Expr.mul(row, u32(4)), GID)
    body = [Node.store("x", at, Expr.subgroup_add(Expr.load("x", at)))]
    x = hashed(U32, 256, "x")
    code = program(body, writes={"x": U32}, workgroup=(4, 8, 4))
    (got,) = launch(backend, code, [x], grid_override=(1, 1, 2))
    expect_bits("sums", got, _model(Application("subgroup_add", (U32,), U32), size, x))


@AREA.case()
def lanes_meet_again_after_they_diverge(backend: Backend) -> None:
    """Each lane loops its own number of times. Then every other subgroup sums, in one arm."""
    size = backend.device.subgroup_size
    bump = [put("x", Expr.add(own("x"), Expr.var("j")))]
    even = remainder_is(Expr.div(GID, Expr.subgroup_size()), 2, 0)
    body = [
        Node.loop("j", u32(0), Expr.rem(GID, u32(7)), bump),
        Node.if_then(even, [put("x", Expr.subgroup_add(own("x")))]),
        # Both arms are evaluated, so the lanes that choose the other still take part.
        put("x", Expr.select(remainder_is(GID, 3, 0), Expr.subgroup_max(own("x")), own("x"))),
    ]
    x, lane = hashed(U32, _LANES, "x"), np.arange(_LANES, dtype=np.uint32)
    (got,) = launch(backend, program(body, writes={"x": U32}, workgroup=128), [x])
    x += np.array([sum(range(turns)) for turns in lane % 7], np.uint32)
    sums = _model(Application("subgroup_add", (U32,), U32), size, x)
    x = np.where(lane // size % 2 == 0, sums, x)
    greatest = _model(Application("subgroup_max", (U32,), U32), size, x)
    expect_bits("x", got, np.where(lane % 3 == 0, greatest, x))
