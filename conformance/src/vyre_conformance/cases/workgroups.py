"""Workgroup memory, barriers and local arrays."""

from __future__ import annotations

import numpy as np

from vyre_conformance.build import (
    BOOL,
    F32,
    GID,
    I16,
    U8,
    U32,
    U64,
    launch,
    mix,
    own,
    program,
    put,
    u32,
)
from vyre_conformance.case import Area
from vyre_conformance.compare import expect_bits
from vyre_conformance.values import Values, hashed
from vyre_core import Backend, BufferDecl, DataType, Expr, Node

AREA = Area("workgroups")

_LOCAL, _J = Expr.local_id_x(), Expr.var("j")


def _as_stored(values: Values, dtype: DataType) -> Values:
    return values.astype(dtype.numpy).astype(dtype.storage) if dtype is BOOL else values


@AREA.case(["barriers"], dtype=DataType, full=lambda dtype: dtype not in (BOOL, I16, U64, F32))
def a_barrier_shows_each_lane_what_the_others_stored(backend: Backend, dtype: DataType) -> None:
    """Each workgroup reverses its elements. An odd array comes first, to upset the alignment."""
    body = [
        Node.store("odd", _LOCAL, Expr.u8(255)),
        Node.store("tile", _LOCAL, own("x")),
        Node.barrier(),
        put("x", Expr.load("tile", Expr.sub(u32(95), _LOCAL))),
        put("check", Expr.load("odd", _LOCAL)),
    ]
    memory = [BufferDecl.workgroup("odd", 3, U8), BufferDecl.workgroup("tile", 96, dtype)]
    code = program(body, writes={"x": dtype, "check": U8}, memory=memory, workgroup=96)
    x = hashed(dtype, 96 * 7, "x").reshape(7, 96)
    got, check = launch(backend, code, [x, np.ones(5, np.uint8)])
    expect_bits("x", got, _as_stored(x, dtype)[:, ::-1])
    expect_bits("the odd array", check, [255, 255, 255, 0, 0])


@AREA.case(["barriers"], workgroup=("256x1x1", "5x3x2"))
def workgroup_memory_starts_as_zeros_in_every_workgroup(backend: Backend, workgroup: str) -> None:
    """All 16 KiB are summed and then soiled, by more workgroups than a device holds at once."""
    x, y, z = map(int, workgroup.split("x"))
    size, groups, count = x * y * z, 2000, 2048
    row = Expr.add(Expr.mul(Expr.local_id_z(), u32(y)), Expr.local_id_y())
    # From the far end, so that a lane reads what another had to clear.
    at = Expr.sub(
        u32(count - 1), Expr.add(Expr.mul(_J, u32(size)), Expr.add(Expr.mul(row, u32(x)), _LOCAL))
    )
    soiled = Expr.ne(Expr.load("tile", at), Expr.u64(0))
    turn = [
        Node.if_then(soiled, [Node.atomic("add", "soiled", Expr.workgroup_id_x(), u32(1))]),
        Node.store("tile", at, Expr.u64(2**64 - 1)),
    ]
    body = [Node.loop("j", u32(0), u32(-(-count // size)), turn)]
    memory = [BufferDecl.workgroup("tile", count, U64)]
    code = program(body, writes={"soiled": U32}, memory=memory, workgroup=(x, y, z))
    (got,) = launch(backend, code, [np.zeros(groups, np.uint32)], grid_override=groups)
    expect_bits("elements that were not 0, by workgroup", got, [0] * groups)


@AREA.case(["barriers"], size=(1, 32, 100, 256), full=lambda size: size < 100)
def barriers_in_a_loop_order_every_turn(backend: Backend, size: int) -> None:
    """A prefix sum. The last workgroup is partial, but all of its lanes take part."""
    reach = Expr.var("reach")
    turn = [
        Node.barrier(),
        Node.let("left", Expr.load("tile", Expr.sub(_LOCAL, reach))),
        Node.barrier(),
        Node.store("tile", _LOCAL, Expr.add(Expr.load("tile", _LOCAL), Expr.var("left"))),
        Node.assign("reach", Expr.add(reach, reach)),
    ]
    body = [
        Node.store("tile", _LOCAL, Expr.select(Expr.lt(GID, Expr.lanes_x()), own("x"), u32(1))),
        Node.let("reach", u32(1)),
        Node.while_(Expr.lt(reach, Expr.workgroup_size_x()), turn),
        put("x", Expr.load("tile", _LOCAL)),
    ]
    code = program(body, writes={"x": U32}, memory=[BufferDecl.workgroup("tile", 256, U32)])
    x, lanes = hashed(U32, 9 * size, "x"), 8 * size + 1
    (got,) = launch(backend, code, [x], lanes=lanes, workgroup_override=size)
    x[lanes:] = 1
    expect_bits("sums", got, x.reshape(9, size).cumsum(axis=1, dtype=np.uint32).ravel())


@AREA.case(["barriers"])
def a_barrier_orders_bound_buffers_too(backend: Backend) -> None:
    """Odd workgroups return before it, all lanes together."""
    partner = Expr.load("x", Expr.bitxor(GID, u32(255)))
    body = [
        Node.if_then(Expr.cast(Expr.bitand(Expr.workgroup_id_x(), u32(1)), BOOL), [Node.return_()]),
        put("x", mix(own("x"), GID)),
        Node.barrier(),
        put("y", partner),
    ]
    code = program(body, writes={"x": U32, "y": U32}, workgroup=256)
    x = hashed(U32, 256 * 40, "x").reshape(40, 256)
    _, y = launch(backend, code, [x, np.zeros_like(x)])
    expected = (3 * x + np.arange(x.size, dtype=np.uint32).reshape(x.shape))[:, ::-1]
    expected[1::2] = 0
    expect_bits("y", y, expected)


@AREA.case(dtype=DataType, full=lambda dtype: dtype not in (U8, U64, F32))
def a_local_array_starts_as_zeros_in_every_lane(backend: Backend, dtype: DataType) -> None:
    """Lanes that share a thread must not share the array."""
    body = [
        Node.store("mine", Expr.rem(GID, u32(5)), own("x")),
        put("x", Expr.load("mine", Expr.rem(Expr.div(GID, u32(5)), u32(5)))),
    ]
    code = program(body, writes={"x": dtype}, memory=[BufferDecl.local("mine", 5, dtype)])
    x, lane = hashed(dtype, 4099, "x"), np.arange(4099)
    expected = np.where(lane % 5 == lane // 5 % 5, _as_stored(x, dtype), 0)
    expect_bits("x", launch(backend, code, [x])[0], expected, {"x": x})


@AREA.case()
def a_local_array_may_take_a_whole_kib(backend: Backend) -> None:
    """Each lane fills it, and reads one element back."""
    body = [
        Node.loop("j", u32(0), Expr.buffer_len("mine"), [Node.store("mine", _J, mix(_J, GID))]),
        put("x", Expr.load("mine", Expr.bitand(own("x"), u32(255)))),
    ]
    code = program(body, writes={"x": U32}, memory=[BufferDecl.local("mine", 256, U32)])
    x = hashed(U32, 700, "x")
    expect_bits("x", launch(backend, code, [x])[0], 3 * (x & 255) + np.arange(700, dtype="u4"))
