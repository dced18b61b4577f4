import itertools
import math

import numpy as np
import pytest

import vyre_core as vy
from vyre_core import Expr, Node
from vyre_reference.grid import Chunk, Geometry

SHAPES = [
    ((1000, 1, 1), (96, 1, 1)),
    ((13, 7, 1), (4, 4, 1)),
    ((9, 5, 7), (4, 2, 3)),
    ((10, 3, 2), (16, 1, 1)),
    ((1, 9, 1), (1, 4, 1)),
    ((1, 1, 1), (1, 1, 1)),
]


def described(gid, lanes, workgroup):
    """The lane values of the lane at `gid`."""
    values = {"subgroup_size": 32}
    for axis, at, count, size in zip("xyz", gid, lanes, workgroup, strict=True):
        values[f"gid_{axis}"], values[f"lanes_{axis}"] = at, count
        values[f"workgroup_id_{axis}"], values[f"local_id_{axis}"] = divmod(at, size)
        values[f"workgroup_size_{axis}"] = size
        values[f"num_workgroups_{axis}"] = math.ceil(count / size)
    row = values["local_id_z"] * workgroup[1] + values["local_id_y"]
    return values | {"subgroup_lane": (row * workgroup[0] + values["local_id_x"]) % 32}


@pytest.mark.parametrize("chunk_lanes", [100, 1 << 16])
@pytest.mark.parametrize("has_barrier", [False, True])
@pytest.mark.parametrize(("lanes", "workgroup"), SHAPES)
def test_each_lane_runs_once_and_knows_its_place(
    run, monkeypatch, lanes, workgroup, has_barrier, chunk_lanes
):
    monkeypatch.setattr("vyre_reference.kernel.MAX_CHUNK_LANES", chunk_lanes)
    whole = [math.ceil(count / size) * size for count, size in zip(lanes, workgroup, strict=True)]
    names = list(described((0, 0, 0), lanes, workgroup))
    row = Expr.add(Expr.mul(Expr.gid_z(), Expr.u32(whole[1])), Expr.gid_y())
    place = Expr.add(Expr.mul(row, Expr.u32(whole[0])), Expr.gid_x())
    body = [Node.barrier()] * has_barrier + [Node.atomic("add", "visits", place, Expr.u32(1))]
    body += [Node.store(name, place, getattr(Expr, name)()) for name in names]
    expected = {name: np.zeros(whole[::-1], np.uint32) for name in ["visits", *names]}

    found = run(body, lanes, workgroup=workgroup, **expected)

    for gid in itertools.product(*map(range, whole if has_barrier else lanes)):
        for name, value in (described(gid, lanes, workgroup) | {"visits": 1}).items():
            expected[name][gid[::-1]] = value
    for name, values in expected.items():
        np.testing.assert_array_equal(found[name], values, name)


def test_the_lane_index_does_not_wrap_past_the_sign_bit(run):
    count = Node.atomic("add", "count", Expr.u32(0), Expr.u32(1))
    body = [Node.if_then(Expr.ge(Expr.gid_x(), Expr.u32(2**31)), [count])]
    assert run(body, 2**31 + 1, workgroup=256, count=np.zeros(1, np.uint32))["count"] == 1


@pytest.mark.parametrize("rows", [1, 2])
def test_the_last_workgroups_padding_does_not_wrap_into_the_launch(rows):
    # Running all 2^32 - 1 lanes would take too long, so this looks at the last chunk alone.
    lanes, last = 2**32 - 1, (2**32 - 1) // 1000
    geometry = Geometry((last + 1, rows, 1), (1000, 1, 1), (lanes, rows, 1), True, 32)
    chunk = Chunk(geometry, (last, 0, 0), (1, rows, 1))
    gids = chunk.lane_value("gid_x", chunk.running)
    assert gids.tolist() == list(range(last * 1000, lanes)) * rows


def test_a_workgroup_that_no_gpu_takes_is_refused(run):
    with pytest.raises(vy.InvalidLaunch, match="1024"):
        run([], 1, workgroup=2048, x=np.zeros(1, np.uint32))
