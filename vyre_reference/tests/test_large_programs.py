"""Programs at core's limits, and the memory that a launch takes."""

import functools
import tracemalloc

import numpy as np
import pytest

import vyre_core as vy
from vyre_core import BufferDecl, Expr, Node

i, one = Expr.gid_x(), Expr.u32(1)
WORDS = np.zeros(100, np.uint32)


def test_the_deepest_shared_expression_runs_in_the_deepest_block(run):
    value = i
    for _ in range(127):
        value = Expr.add(Expr.mul(value, value), one)
    body = [Node.store("out", i, Expr.neg(value))]
    for level in range(64):
        body = [Node.loop(f"k{level}", Expr.u32(0), one, body)]
    expected = np.arange(100, dtype=np.uint32)
    for _ in range(127):
        expected = expected * expected + 1
    np.testing.assert_array_equal(run(body, 100, out=WORDS)["out"], -expected)


def test_a_program_of_nearly_100_000_nodes_runs(run):
    step = Node.assign("x", Expr.add(Expr.var("x"), one))
    body = [Node.let("x", i), *[step] * 24_990, Node.store("out", i, Expr.var("x"))]
    assert run(body, 100, out=WORDS)["out"].tolist() == list(range(24_990, 25_090))


def many_variables():
    wide = Expr.cast(i, vy.u64)
    return [Node.let(f"v{k}", Expr.add(wide, Expr.u64(k))) for k in range(400)], [], 256


def many_temporaries():
    def folded(op, terms):
        rows = [functools.reduce(op, terms[k : k + 40]) for k in range(0, len(terms), 40)]
        return functools.reduce(op, rows)

    terms = [Expr.add(Expr.cast(i, vy.u64), Expr.u64(k)) for k in range(400)]
    return [Node.let("v", Expr.sub(folded(Expr.add, terms), folded(Expr.mul, terms)))], [], 256


def much_workgroup_memory():
    return [], [BufferDecl.workgroup("tile", 12 << 10, vy.u32)], 2


@pytest.mark.parametrize("case", [many_variables, many_temporaries, much_workgroup_memory])
def test_a_launch_stays_in_bounded_memory(run, case):
    body, scratch, workgroup = case()  # Each would take 200 MiB or more in a single chunk.
    tracemalloc.start()
    try:
        run(body, 1 << 16, workgroup=workgroup, scratch=scratch, out=WORDS)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 128 << 20
