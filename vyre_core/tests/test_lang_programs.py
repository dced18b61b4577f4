"""The programs that the compiler makes, and the places that it reads functions from."""

from __future__ import annotations

import linecache
import pickle

import pytest

import vyre_core as vy
from vyre_core.ir.node import statements
from vyre_core.ir.operators import ATOMICS, LANE_VALUES, OPERATORS
from vyre_core.lang import intrinsics, linear_algebra


def test_every_row_of_the_tables_is_declared_and_exported():
    names = {*OPERATORS, *ATOMICS, *LANE_VALUES, "barrier", "shared", "local", "index"}
    names |= {"padded", "clamped", "wrapped", *linear_algebra.FUNCTIONS}
    assert set(intrinsics.__annotations__) == names
    assert names <= set(vy.__all__)
    assert [name for name in names if getattr(vy, name).__name__ != name] == []


@pytest.mark.parametrize("function", [vy.gid_x, vy.subgroup_add])
def test_calling_a_kernel_function_on_the_host_is_refused(function):
    with pytest.raises(vy.InvalidProgram, match="only inside a kernel"):
        function()


def test_a_cast_on_the_host_gives_a_number_of_that_type():
    assert (vy.u32(7), vy.i8(-2.9), vy.f32(0.1), vy.bool_(2)) == (7, -2, 13421773 / 2**27, True)
    assert pickle.loads(pickle.dumps(vy.u64(7))).data_type is vy.u64
    with pytest.raises(vy.InvalidInput, match="does not fit"):
        vy.u8(256)


def test_parameters_become_bindings_with_ranks_and_scalars():
    @vy.kernel(index=vy.u32)
    def kernel(a: vy.Read2[vy.u8], k: vy.f32, b: vy.Write[vy.f64], c: vy.ReadWrite3[vy.i32]):
        pass

    assert [(b.name, b.binding, b.kind, b.dtype) for b in kernel.program.buffers] == [
        ("a", 0, "read", vy.u8),
        ("b", 1, "output", vy.f64),
        ("c", 2, "read_write", vy.i32),
    ]
    assert [scalar.dtype for scalar in kernel.program.scalars] == [vy.f32]
    assert [buffer.rank for buffer in kernel.program.buffers] == [2, 1, 3]


def test_postponed_annotations_see_a_factorys_types():
    def make(element, wide):
        @vy.func
        def widened(x: element) -> wide:
            total: wide = 0
            return total

        @vy.kernel
        def kernel(x: vy.Read[element], out: vy.Write[wide]):
            out[0] = widened(x[0])

        return kernel

    assert [buffer.dtype for buffer in make(vy.u8, vy.u64).program.buffers] == [vy.u8, vy.u64]


def test_source_is_found_where_ipython_keeps_a_cell(monkeypatch):
    cell = "lane = vy.gid_x\n@vy.kernel\ndef k(a: vy.Write[vy.i32]):\n  a[0] = lane()\n"
    name = "<ipython-input-1-abc>"
    monkeypatch.setitem(linecache.cache, name, (len(cell), None, cell.splitlines(True), name))
    namespace = {"vy": vy}
    exec(compile(cell, name, "exec"), namespace)
    assert [node.location for node in namespace["k"].program.body] == [(name, 4)]


def test_a_map_through_helpers_is_lane_wise_and_assigns_nothing():
    @vy.func
    def inside(x, low, high):
        width = high - low
        return x >= low and x - low < width

    @vy.func
    def put(out, at, value):
        out[at] = value if inside(value, 0.0, 1.0) or value < -5.0 else 0.0

    @vy.kernel
    def kernel(x: vy.Read[vy.f32], y: vy.ReadWrite[vy.f32]):
        i = vy.gid_x()
        for weight in (0.5, 0.25):
            scaled = x[i] * weight
            put(y, i, scaled + y[i])

    assert {node.op for node in statements(kernel.program.body)} == {"let", "store"}


def test_conditions_on_constants_leave_no_trace():
    def make(mode, dtype):
        @vy.kernel
        def kernel(out: vy.Write[dtype]):
            if mode == "one" and out.dtype is vy.u32:
                out[0] = 1
            elif dtype.is_float:
                out[0] = 0.5

        return kernel.program

    assert [node.args[1].value for node in make("one", vy.u32).body] == [1]
    assert [node.args[1].value for node in make("one", vy.f32).body] == [0.5]


def test_an_early_return_becomes_a_branch_and_an_unused_atomic_has_no_result():
    @vy.func
    def count(counts, x):
        if x < 0:
            return
        vy.atomic_max(counts, x % 8, 1)

    @vy.kernel
    def kernel(counts: vy.Write[vy.u32], x: vy.i32):
        count(counts, x)

    found = [(node.op, node.result) for node in statements(kernel.program.body)]
    assert found == [("if", None), ("atomic_max", None)]
    assert "rem" not in kernel.program.ops


def test_each_load_has_its_own_line():
    @vy.kernel
    def kernel(a: vy.ReadWrite[vy.i32]):
        a[0] = (
            a[1]  # one line
            + a[2]
        )

    first, second, store = (node.location.line for node in kernel.program.body)
    assert (first, second) == (store + 1, store + 2)
