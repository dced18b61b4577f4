"""Which lanes run, and what each knows about its place."""

from __future__ import annotations

from typing import Any

import numpy as np

from vyre_conformance.build import GID, U32, launch, mix, own, program, put, step, u32
from vyre_conformance.case import Area
from vyre_conformance.compare import expect_bits, refused
from vyre_conformance.values import Values
from vyre_core import Backend, Expr, InvalidLaunch, Node
from vyre_core.plugin import LANE_VALUES

AREA = Area("geometry")

_UNTOUCHED = 0xCDCDCDCD

# The declared workgroup, and then what the step says.
_LAUNCHES: dict[str, tuple[tuple[int, ...], dict[str, Any]]] = {
    "1d_partial": ((64,), {"lanes": (1001,)}),
    "1d_one_lane": ((64,), {"lanes": (1,)}),
    "1d_grid": ((64,), {"grid_override": (5,)}),
    "1d_odd_workgroup": ((37,), {"lanes": (5003,)}),
    "1d_overridden_workgroup": ((64,), {"lanes": (777,), "workgroup_override": (256,)}),
    "1d_both_overridden": ((64,), {"grid_override": (7,), "workgroup_override": (3,)}),
    "2d_partial": ((16, 8), {"lanes": (37, 19)}),
    "2d_flat_workgroup": ((64,), {"lanes": (70, 5)}),
    "2d_overridden_workgroup": ((64,), {"lanes": (9, 11), "workgroup_override": (5, 7)}),
    "3d_partial": ((4, 3, 5), {"lanes": (9, 7, 11)}),
    "3d_grid": ((4, 3, 5), {"grid_override": (2, 3, 4)}),
    "empty_grid": ((64,), {"grid_override": (3, 0, 2)}),
    "no_lanes": ((64,), {"lanes": (0,)}),
}


@AREA.case(
    shape=_LAUNCHES,
    full=lambda shape: shape in ("1d_odd_workgroup", "1d_both_overridden", "2d_partial"),
)
def exactly_the_lanes_asked_for_run_and_know_their_place(backend: Backend, shape: str) -> None:
    """Results go into a box that is larger than the launch on every axis."""
    declared, sizes = _LAUNCHES[shape]
    workgroup = _triple(sizes.get("workgroup_override", declared))
    lanes = (
        _triple(sizes["lanes"]) if "lanes" in sizes else _triple(sizes["grid_override"]) * workgroup
    )
    box = lanes + workgroup
    row = Expr.add(Expr.mul(Expr.gid_z(), Expr.scalar("height")), Expr.gid_y())
    # In one dimension the plain gid_x makes this a lane-wise program.
    at = GID if shape.startswith("1d") else Expr.add(Expr.mul(row, Expr.scalar("width")), GID)
    body = [Node.store(name, at, getattr(Expr, name)()) for name in LANE_VALUES]
    scalars = {"width": U32, "height": U32}
    code = program(body, None, dict.fromkeys(LANE_VALUES, U32), scalars, workgroup=declared)
    blank = np.full(box[::-1], _UNTOUCHED, np.uint32)
    results = launch(backend, code, [blank] * len(LANE_VALUES), scalars=box[:2].tolist(), **sizes)
    gid = np.indices(blank.shape)[::-1]
    ran = (gid < lanes.reshape(3, 1, 1, 1)).all(axis=0)
    values = _lane_values(gid, lanes, workgroup, backend.device.subgroup_size)
    for name, got in zip(LANE_VALUES, results, strict=True):
        expected = np.where(ran, values[name], _UNTOUCHED).astype(np.uint32)
        expect_bits(name, got, expected, dict(zip("xyz", gid, strict=True)))


def _triple(sizes: tuple[int, ...]) -> Values:
    return np.array((*sizes, 1, 1)[:3])


def _lane_values(gid: Values, lanes: Values, size: Values, subgroup: int) -> dict[str, Any]:
    values: dict[str, Any] = {"round_index": 0, "subgroup_size": subgroup}
    for axis, letter in enumerate("xyz"):
        values |= {
            f"gid_{letter}": gid[axis],
            f"lanes_{letter}": lanes[axis],
            f"local_id_{letter}": gid[axis] % size[axis],
            f"workgroup_id_{letter}": gid[axis] // size[axis],
            f"workgroup_size_{letter}": size[axis],
            f"num_workgroups_{letter}": -(-lanes[axis] // size[axis]),
        }
    row = values["local_id_z"] * size[1] + values["local_id_y"]
    return values | {"subgroup_lane": (row * size[0] + values["local_id_x"]) % subgroup}


@AREA.case()
def the_default_grid_covers_the_longest_buffer(backend: Backend) -> None:
    """In whole workgroups, even if that buffer is only read."""
    body = [Node.atomic("add", "seen", u32(0), u32(1)), Node.store("seen", u32(1), Expr.lanes_x())]
    code = program(body, {"long": U32}, {"seen": U32})
    _, seen = launch(backend, code, [np.zeros(130, np.uint32), np.zeros(2, np.uint32)])
    expect_bits("the lanes that ran, and lanes_x", seen, [192, 192])


@AREA.case()
def the_same_step_takes_new_sizes(backend: Backend) -> None:
    """A size is not remembered from an earlier call."""
    code = program([put("x", mix(own("x"), Expr.lanes_x()))], writes={"x": U32})
    x, host = backend.zeros(600, U32), np.zeros(600, np.uint32)
    for lanes in (100, 100, 100, 101, 600, 3, 100):
        host[:lanes] = 3 * host[:lanes] + lanes
        expect_bits(f"after {lanes} lanes", backend.run([step(code, x, lanes=lanes)], [x])[0], host)


@AREA.case()
def a_lane_index_does_not_wrap_at_the_sign_bit(backend: Backend) -> None:
    """Of 2^31 + 1 lanes, or as many as the device takes, one has the last index or more."""
    lanes = min(2**31 + 1, 256 * backend.device.limits.max_grid[0])
    count = Node.if_then(
        Expr.ge(GID, u32(lanes - 1)), [Node.atomic("add", "count", u32(0), u32(1))]
    )
    code = program([count], writes={"count": U32}, workgroup=256)
    (got,) = launch(backend, code, [np.zeros(1, np.uint32)], lanes=lanes)
    expect_bits("the count", got, [1])


@AREA.case()
def a_launch_past_the_limits_is_refused_and_changes_nothing(backend: Backend) -> None:
    """Not even the steps before it run."""
    code, x = program([put("x", u32(1))], writes={"x": U32}), backend.zeros(4, U32)
    limits = backend.device.limits
    too_large: list[dict[str, Any]] = [
        {"lanes": 2**32},
        {"grid_override": (1, limits.max_grid[1] + 1)},
        {"workgroup_override": limits.max_workgroup_lanes + 1},
    ]
    for sizes in too_large:
        with refused(InvalidLaunch, f"a launch with {sizes}"):
            backend.run([step(code, x), step(code, x, **sizes)])
    expect_bits("x", x.numpy(), [0] * 4)
