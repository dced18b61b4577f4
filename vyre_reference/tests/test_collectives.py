"""Barriers and subgroup operations."""

import numpy as np
import pytest

import vyre_core as vy
from vyre_core import BufferDecl, Expr, Node

i, local = Expr.gid_x(), Expr.local_id_x()
WORDS = np.zeros(256, np.uint32)


def test_a_tree_reduction_sums_each_workgroup(run, rng):
    stride = Expr.shr(Expr.u32(32), Expr.var("level"))
    pair = Expr.add(Expr.load("tile", local), Expr.load("tile", Expr.add(local, stride)))
    level = [
        Node.barrier(),
        Node.if_then(Expr.lt(local, stride), [Node.store("tile", local, pair)]),
    ]
    publish = Node.store("sums", Expr.workgroup_id_x(), Expr.load("tile", local))
    body = [
        Node.store("tile", local, Expr.load("x", i)),
        Node.loop("level", Expr.u32(0), Expr.u32(6), level),
        Node.if_then(Expr.eq(local, Expr.u32(0)), [publish]),
    ]
    x, tile = rng.integers(-99, 99, 1000), BufferDecl.workgroup("tile", 64, vy.i64)
    sums = run(body, 1000, scratch=[tile], x=x, sums=np.zeros(16, np.int64))["sums"]
    assert sums.tolist() == [x[k : k + 64].sum() for k in range(0, 1000, 64)]


def test_workgroups_may_pass_different_numbers_of_barriers(run):
    uneven = Node.loop("k", Expr.u32(0), Expr.rem(i, Expr.u32(3)), [])
    turn = [uneven, Node.barrier(), Node.store("out", i, Expr.add(Expr.var("n"), Expr.u32(1)))]
    body = [Node.loop("n", Expr.u32(0), Expr.workgroup_id_x(), turn)]
    assert run(body, 256, out=WORDS)["out"].tolist() == [k // 64 for k in range(256)]


def test_a_barrier_under_a_branch_is_reported_at_each_programs_own_line(run, backend):
    for line in (12, 34):
        barrier = Node.barrier().at("tiles.py", line)
        with pytest.raises(vy.CheckFailed) as raised:
            run([Node.if_then(Expr.ne(i, Expr.u32(133)), [barrier])], 256, out=WORDS)
        for part in ("(program)", "63 of the 64", f"tiles.py:{line}", "(5, 0, 0)", "(2, 0, 0)"):
            assert part in raised.value.message
    assert backend.stats().compiles == 1


def test_a_lane_that_has_returned_has_not_reached_the_barrier(run):
    leave = Node.if_then(Expr.load("leaves", Expr.var("lane")), [Node.return_()])
    body = [Node.let("lane", Expr.u32(0)), Node.assign("lane", i), leave, Node.barrier()]
    with pytest.raises(vy.CheckFailed, match=r"statement 5 \(barrier\)"):
        run(body, 128, leaves=np.arange(128) == 100)


def test_halves_of_two_workgroups_do_not_pass_for_a_whole_one(run):
    middle = Expr.lt(Expr.sub(i, Expr.u32(32)), Expr.u32(64))
    with pytest.raises(vy.CheckFailed, match="32 of the 64"):
        run([Node.if_then(middle, [Node.barrier()])], 128, out=WORDS)


def test_a_subgroup_operation_needs_its_whole_subgroup_and_no_more(run):
    total = Node.store("out", i, Expr.subgroup_add(Expr.u32(1))).at("sum.py", 7)
    found = run([Node.if_then(Expr.lt(local, Expr.u32(32)), [total])], 256, out=WORDS)
    assert found["out"].tolist() == ([32] * 32 + [0] * 32) * 4
    with pytest.raises(vy.CheckFailed, match=r"1 of the 32 .* subgroup_add at sum\.py:7"):
        run([Node.if_then(Expr.lt(local, Expr.u32(33)), [total])], 256, out=WORDS)


@pytest.mark.parametrize("size", [1, 8, 32, 64])
def test_subgroup_operations_match_python(run, rng, size):
    x = rng.integers(-128, 128, 256, np.int8)
    value = Expr.load("x", i)
    results = {
        "total": Expr.subgroup_add(value),
        "least": Expr.subgroup_min(value),
        "most": Expr.subgroup_max(value),
        "picked": Expr.subgroup_shuffle(value, value),
        "ballot": Expr.subgroup_ballot(Expr.lt(value, Expr.i8(0))),
    }
    body = [Node.store(name, i, result) for name, result in results.items()]
    outputs = dict.fromkeys(results, x * 0) | {"ballot": np.zeros(256, np.uint64)}
    with vy.open_backend("reference", subgroup_size=size) as backend:
        found = run(body, 256, workgroup=128, on=backend, x=x, **outputs)
    for lane in range(256):
        team = x[lane - lane % size :][:size].tolist()
        assert {name: int(found[name][lane]) for name in results} == {
            "total": (sum(team) + 128) % 256 - 128,
            "least": min(team),
            "most": max(team),
            "picked": team[int(x[lane]) % size],
            "ballot": sum(1 << k for k, member in enumerate(team) if member < 0),
        }
