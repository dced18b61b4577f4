import numpy as np
import pytest

import vyre_core as vy
from vyre_core import BufferDecl, DataType, Expr, Node, Program
from vyre_core.plugin import ATOMICS, LANE_VALUES, OPERATORS
from vyre_reference import atomics, grid


def test_the_subgroup_size_is_32_unless_an_option_says_otherwise(backend):
    assert backend.device.subgroup_size == 32
    with vy.open_backend("reference:subgroup_size=8") as other:
        assert other.device.subgroup_size == 8


@pytest.mark.parametrize("size", [0, -2, 3, 128, "many"])
def test_a_subgroup_size_that_is_no_small_power_of_two_is_refused(size):
    with pytest.raises(vy.InvalidInput, match="subgroup_size"):
        vy.open_backend("reference", subgroup_size=size)


def test_an_allocation_larger_than_the_host_is_refused(backend):
    with pytest.raises(vy.OutOfMemory):
        backend.allocate_resident(1 << 46)
    assert backend.download_resident(backend.allocate_resident(3)) == bytes(3)


def test_allocations_must_fit_together(monkeypatch):
    monkeypatch.setattr("vyre_core.runtime.memory.host_memory._capacity", lambda: 1000)
    with vy.open_backend("reference") as backend:
        first = backend.allocate_resident(600)
        with pytest.raises(vy.OutOfMemory, match="400"):
            backend.allocate_resident(600)
        backend.free_resident(first)
        assert backend.allocate_resident(1000).nbytes == 1000


@pytest.mark.parametrize("row", OPERATORS.values(), ids=OPERATORS)
def test_every_operator_has_a_meaning_for_each_of_its_types(run, row):
    i = Expr.gid_x()
    for dtype in row.types:
        roles = {"T": Expr.load("x", i), "integer": i, "bool": Expr.lt(i, Expr.u32(5))}
        operands = [roles[role] for role in row.operands]
        target = [dtype] if row.result == "target" else []
        result = row.result if isinstance(row.result, DataType) else dtype
        value = getattr(Expr, row.name)(*operands, *target)
        # Only that the row runs is checked here. What it gives is checked type by type elsewhere.
        marked = Expr.select(Expr.eq(value, value), Expr.literal(1, result), value)
        out = run(
            [Node.store("out", i, marked)],
            64,
            x=np.ones(64, dtype.numpy),
            out=np.zeros(64, result.numpy),
        )["out"]
        assert out.all()


def test_every_atomic_and_lane_value_has_a_meaning():
    assert set(atomics.MEANINGS) == set(ATOMICS)
    assert {*grid.LANE_MEANINGS, "round_index"} == set(LANE_VALUES)


def test_scalars_and_the_round_index_reach_the_program(backend):
    total = Expr.add(Expr.load("x", Expr.round_index()), Expr.scalar("amount"))
    program = Program.wrapped(
        [BufferDecl.read_write("x", 0, vy.i64)],
        1,
        [Node.if_then(Expr.scalar("enabled"), [Node.store("x", Expr.round_index(), total)])],
        [vy.ScalarDecl("amount", vy.i64), vy.ScalarDecl("enabled", vy.bool_)],
    )
    x = backend.array([1, 2, 3, 4], vy.i64)
    steps = [
        vy.ResidentDispatchStep(program, [x], scalars=[-(2**40), enabled], lanes=1)
        for enabled in (True, False)
    ]
    (out,) = backend.run([vy.repeat(steps, 3)], read=[x])
    assert out.tolist() == [1 - 2**40, 2 - 2**40, 3 - 2**40, 4]


def test_a_launch_leaves_numpys_error_settings_alone(backend):
    with np.errstate(over="raise", divide="warn"):
        before = np.geterr()
        backend.run([vy.fill(backend.zeros(4, vy.u32), 1)])
        assert np.geterr() == before
