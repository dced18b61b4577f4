import numpy as np
import pytest

import vyre_core as vy
from vyre_core import BufferDecl, DataType, Expr, Node, Program
from vyre_core.plugin import uncleared

i = Expr.gid_x()


@pytest.mark.parametrize("dtype", [t for t in DataType if t.is_integer], ids=str)
def test_an_index_outside_a_buffer_reads_zero_and_writes_nothing(run, dtype):
    least, greatest = dtype.bounds
    candidates = {0, 2, 199, 200, -1, -56, -128, 2**32 + 1, 2**63, least, greatest}
    indices = sorted(index for index in candidates if least <= index <= greatest)
    at = Expr.load("indices", i)
    body = [
        Node.store("loaded", i, Expr.load("x", at)),
        Node.atomic("add", "x", at, Expr.u32(1000), result="old"),
        Node.store("olds", i, Expr.var("old")),
        Node.store("marks", at, Expr.add(i, Expr.u32(1))),
    ]
    x, zeros = np.arange(1, 201, dtype=np.uint32), np.zeros(200, np.uint32)
    hosts = {"indices": np.array(indices, dtype.numpy), "x": x, "marks": zeros}
    found = run(body, len(indices), loaded=zeros, olds=zeros, **hosts)

    expected = [index + 1 if 0 <= index < 200 else 0 for index in indices]
    assert found["loaded"][: len(indices)].tolist() == expected
    assert found["olds"][: len(indices)].tolist() == expected
    assert found["x"].tolist() == [k + 1 + 1000 * (k in indices) for k in range(200)]
    marks = [indices.index(k) + 1 if k in indices else 0 for k in range(200)]
    assert found["marks"].tolist() == marks


def test_lanes_past_a_slices_end_leave_its_neighbours_alone(backend):
    value = Expr.add(Expr.load("x", i), Expr.cast(Expr.buffer_len("x"), vy.u16))
    program = Program.wrapped([BufferDecl.output("x", 0, vy.u16)], 64, [Node.store("x", i, value)])
    x = backend.array(range(8), vy.u16)
    steps = [vy.ResidentDispatchStep(program, [part], lanes=64) for part in (x[1:4], x[6:6])]
    assert backend.run(steps, read=[x])[0].tolist() == [0, 4, 5, 6, 4, 5, 6, 7]


@pytest.mark.parametrize("index", [i, Expr.add(i, Expr.u32(0))], ids=["gid", "computed"])
def test_a_variable_keeps_a_loaded_value_when_the_buffer_changes(run, index):
    body = [
        Node.let("kept", Expr.load("a", index)),
        Node.store("a", index, Expr.load("b", index)),
        Node.store("b", index, Expr.var("kept")),
    ]
    found = run(body, 3, a=np.array([1, 2, 3]), b=np.array([4, 5, 6]))
    assert (found["a"].tolist(), found["b"].tolist()) == ([4, 5, 6], [1, 2, 3])


def test_overlapping_bindings_of_different_types_share_their_bytes(backend):
    types = {"words": vy.u32, "floats": vy.f32, "bytes": vy.u8, "out": vy.u32}
    body = [
        Node.store("words", i, Expr.u32(1)),
        Node.store("floats", i, Expr.f32(2.0)),
        Node.store("bytes", Expr.mul(i, Expr.u32(4)), Expr.u8(9)),
        Node.store("out", i, Expr.load("words", i)),
    ]
    buffers = [BufferDecl.output(name, k, types[name]) for k, name in enumerate(types)]
    x, out = backend.zeros(5, vy.u32), backend.zeros(5, vy.u32)
    resources = [x, x.view(vy.f32), x.view(vy.u8), out]
    step = vy.ResidentDispatchStep(Program.wrapped(buffers, 8, body), resources, lanes=5)
    assert backend.run([step], read=[out])[0].tolist() == [0x40000009] * 5


def test_a_bool_loads_any_word_and_stores_zero_or_one(backend):
    body = [Node.store("x", i, Expr.eq(Expr.load("x", i), Expr.bool(True)))]
    program = Program.wrapped([BufferDecl.read_write("x", 0, vy.bool_)], 4, body)
    x = backend.array([0, 1, 256, 2**31], vy.u32)
    step = vy.ResidentDispatchStep(program, [x.view(vy.bool_)])
    assert backend.run([step], read=[x])[0].tolist() == [0, 1, 1, 1]


def test_workgroup_memory_is_each_workgroups_own_and_starts_as_zeros(run):
    local, count = Expr.local_id_x(), 3 << 16
    body = [
        Node.store("tile", local, Expr.add(Expr.load("tile", local), i)),
        Node.barrier(),
        Node.store("out", i, Expr.load("tile", Expr.add(local, Expr.u32(1)))),
    ]
    tile = BufferDecl.workgroup("tile", 64, vy.u32)
    found = run(body, count, scratch=[tile], out=np.zeros(count, np.uint32))["out"]
    following = np.arange(1, count + 1)
    np.testing.assert_array_equal(found, np.where(following % 64, following, 0))


def test_a_local_array_is_each_lanes_own_and_starts_as_zeros(run):
    count, slot = 70_001, Expr.rem(i, Expr.u32(5))
    body = [
        Node.store("own", slot, Expr.add(Expr.load("own", slot), i)),
        Node.store("own", Expr.u32(3), Expr.u32(9)),
        Node.store("out", i, Expr.add(Expr.load("own", Expr.u32(0)), Expr.load("own", slot))),
    ]
    own = BufferDecl.local("own", 3, vy.u32)
    found = run(body, count, scratch=[own], out=np.zeros(count, np.uint32))["out"]
    lane = np.arange(count)
    np.testing.assert_array_equal(found, lane * np.array([2, 1, 1, 0, 0])[lane % 5])


def test_a_broken_promise_to_overwrite_an_array_shows():
    @vy.kernel
    def first(x: vy.Write[vy.u8]):
        x[0] = 1

    with vy.open_backend("reference") as backend:
        first(x := uncleared(backend, 2, vy.u8))
        assert x.numpy().tolist() == [1, 0xA5]
