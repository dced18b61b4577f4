"""Lanes that run their loops in step on a CPU, or share a row, get the results they would alone."""

import os
from functools import partial
from itertools import count

import numpy as np
import pytest

import vyre_core as vy
from vyre_conformance import assert_same
from vyre_conformance.build import program, step
from vyre_core import BufferDecl, Expr, Node
from vyre_core.lower import blocks

TRIALS = int(os.environ.get("VYRE_SEQUENCES", "12"))
X, Y = Expr.cast(Expr.gid_x(), vy.i32), Expr.cast(Expr.gid_y(), vy.i32)


@pytest.fixture(params=["cpu", "reference:lower=cpu,check=true"])
def backend(request, monkeypatch):
    """Blocks are short here, so that a short row has several."""
    for name in ("_MOST_LANES", "_DIVERGING_LANES"):
        monkeypatch.setattr(blocks, name, 32)
    with vy.open_backend(request.param) as opened:
        yield opened


class Loops:
    """A random lane whose loops have shared bounds, windows, conditions and jumps."""

    def __init__(self, seed):
        self.rng, self.names = np.random.default_rng(seed), (f"v{n}" for n in count())

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def shared(self, counters):
        return self.pick(Expr.scalar("r"), Expr.i32(self.pick(-1, 0, 2, 3)), Y, *counters)

    def condition(self, counters):
        return self.pick(
            Expr.lt(X, Expr.i32(self.pick(1, 20, 35))),
            Expr.eq(Expr.rem(X, Expr.i32(19)), self.shared(counters)),
            Expr.gt(self.shared(counters), Expr.i32(1)),
            Expr.gt(Expr.var(self.pick("s", "t")), Expr.f32(self.pick(0.3, 0.6))),
            Expr.gt(Expr.var("n"), Expr.i32(2)),
        )

    def term(self, counters, columns):
        column = self.pick(Expr.add(X, self.shared(counters)), self.shared(counters), *columns)
        return self.pick(
            Expr.load("a", (Y, column)),
            Expr.load("a", (Y, Expr.max(column, Expr.i32(0)))),
            Expr.load("a", (X, Expr.i32(1))),
            Expr.load("b", (Y, X)),
            Expr.load("own", self.shared(counters)),
            Expr.var(self.pick("s", "t")),
            Expr.cast(self.pick(Expr.var("n"), column), vy.f32),
        )

    def block(self, depth, counters=(), columns=(), in_loop=False):
        made = []
        for _ in range(self.rng.integers(1, 4)):
            made += self.statement(depth, counters, columns, in_loop)
        return made

    def statement(self, depth, counters, columns, in_loop):
        name, total = next(self.names), self.pick("s", "t")
        kind = self.pick("add", "add", "store", "count", "jump", *["if", "loop", "loop"] * depth)
        value = Expr.add(Expr.mul(Expr.var(total), Expr.f32(0.5)), self.term(counters, columns))
        if kind == "store":
            places = ("b", (Y, X)), ("own", self.shared(counters))
            return [Node.store(*self.pick(*places), value)]
        if kind == "count":
            return [Node.assign("n", Expr.add(Expr.var("n"), Expr.i32(1)))]
        if kind == "jump" and in_loop:
            jump = self.pick(Node.break_(), Node.continue_())
            return [Node.if_then(self.condition(counters), [jump])]
        if kind == "if":
            arms = (self.block(depth - 1, counters, columns, in_loop) for _ in range(2))
            return [Node.if_then_else(self.condition(counters), next(arms), self.pick([], *arms))]
        if kind == "loop":
            return self.loop(depth, counters, columns, name, Node.assign(total, value))
        return [Node.let(name, value), Node.assign(total, Expr.var(name))]

    def loop(self, depth, counters, columns, name, work):
        k, r, one = Expr.var(name), Expr.scalar("r"), Expr.i32(1)
        kind = self.pick("shared", "window", "own", "while")
        if kind == "window":
            start, stop = Expr.sub(X, r), Expr.add(Expr.add(X, self.shared(counters)), one)
            start = self.pick(start, Expr.max(start, Expr.i32(0)))
            stop = self.pick(stop, Expr.min(stop, Expr.i32(33)))
            body = self.block(depth - 1, counters, (*columns, k), True)
            return [Node.loop(name, start, stop, [work, *body])]
        body = [work, *self.block(depth - 1, (*counters, k), columns, True)]
        if kind == "while":
            more = Expr.and_(Expr.lt(k, Expr.i32(3)), self.condition(counters))
            after = self.pick([], [Node.assign("n", Expr.add(Expr.var("n"), k))])
            turn = [Node.assign(name, Expr.add(k, one)), *body]
            return [Node.let(name, Expr.i32(0)), Node.while_(more, turn), *after]
        stop = r if kind == "shared" else Expr.rem(X, Expr.i32(4))
        return [Node.loop(name, self.pick(Expr.i32(0), Expr.neg(r)), stop, body)]

    def program(self):
        start = [Node.let(name, Expr.load("a", (Y, X))) for name in "st"]
        body = [*start, Node.let("n", Expr.i32(0)), *self.block(3), *self.block(2)]
        total = Expr.add(Expr.sub(Expr.var("s"), Expr.var("t")), Expr.cast(Expr.var("n"), vy.f32))
        body.append(Node.store("b", (Y, X), Expr.add(Expr.load("b", (Y, X)), total)))
        own, ranks = [BufferDecl.local("own", 3, vy.f32)], {"a": 2, "b": 2}
        return program(body, {"a": vy.f32}, {"b": vy.f32}, {"r": vy.i32}, own, ranks=ranks)


def is_in_blocks(backend, steps):
    return "for block" in backend.explain(steps, after="rows")


def two_launches(code, host, backend):
    a, b = backend.array(host), backend.array(host)
    return [step(code, a, b, scalars=[r], lanes=host.shape[::-1]) for r in (2, -1)], [b]


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, TRIALS, 12))
def test_random_loops_give_the_references_bits(first, backend):
    is_compiled, in_blocks = backend.name == "cpu", 0
    host = np.random.default_rng(first).random((8, 75 if is_compiled else 37), np.float32)
    for seed in range(first, first + 12, 1 if is_compiled else 3):
        call = partial(two_launches, Loops(seed).program(), host)
        assert_same(lambda on, call=call: on.run(*call(on)), backend)
        in_blocks += is_in_blocks(backend, call(backend)[0])
    assert in_blocks


@vy.kernel
def box(a: vy.Read[vy.f32], b: vy.Write[vy.f32], low: vy.i32, high: vy.i32):
    i = vy.index()
    total = 0.0
    for k in range(max(i + low, 0), min(i + high, len(a))):
        total += a[k]
    b[i] = total


@pytest.mark.parametrize(
    ("low", "high"), [(-2, 3), (3, -2), (-(10**9), 10**9), (2**31 - 20, 2**31 - 10), (30, 90)]
)
def test_a_window_runs_only_the_offsets_that_some_lane_has(low, high, backend):
    host = np.arange(40, dtype=np.float32)
    a, b = backend.array(host), backend.zeros(40, vy.f32)
    assert is_in_blocks(backend, [box.step(a, b, low, high)])
    box(a, b, low, high)
    expected = [host[max(i + low, 0) : max(i + high, 0)].sum() for i in range(40)]
    assert b.numpy().tolist() == expected


@vy.kernel
def look_ahead(a: vy.Read[vy.f32], b: vy.Write[vy.f32], far: vy.i32):
    i = vy.index()
    total = 0.0
    for k in range(far):
        total += a[i + k]
    b[i] = total


def test_a_failure_ends_the_loop_of_its_block_and_is_a_lanes_first(backend, monkeypatch):
    monkeypatch.setattr("vyre_core.checks.exits._STRIP", 4)
    a, b = backend.zeros(40, vy.f32), backend.zeros(32, vy.f32)
    assert is_in_blocks(backend, [look_ahead.step(a, b, 9, over=b)])
    backend.run([look_ahead.step(a, b, 9, over=b)], read=[b])
    with pytest.raises(vy.OutOfBounds, match=r"a\[40\]"):
        backend.run([look_ahead.step(a, b, 2**31 - 1, over=b)], read=[b])


@vy.kernel
def row_sums(a: vy.Read2[vy.f32], b: vy.Write[vy.f32]):
    i = vy.index()
    total = 0.0
    for k in range(a.shape[1]):
        total += a[i, k]
    b[i] = total


def test_lanes_that_each_run_along_a_row_of_their_own_stay_apart(backend):
    a, b = backend.zeros((40, 50), vy.f32), backend.zeros(40, vy.f32)
    assert not is_in_blocks(backend, [row_sums.step(a, b, over=b)])


@vy.kernel
def turn(a: vy.Read3[vy.i32], b: vy.Write3[vy.i32], far: vy.i32):
    z, y, x = vy.index()
    total = vy.wrapped(a)[z, y - 1, x + 1]
    if x == 1:
        total += a[z, y + far, x] // (y - 5) + vy.i32(vy.lanes_x() + 10 * vy.lanes_y())
    b[z, y, x] = total


@pytest.mark.parametrize("shape", [(1, 64, 3), (2, 70, 2), (3, 65, 7)])
def test_a_lane_that_takes_a_short_row_does_the_work_of_each_of_its_lanes(shape, backend):
    host = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    a, b = backend.array(host), backend.zeros(shape, vy.i32)
    assert "a row a lane" in backend.explain([turn.step(a, b, 0)])

    def turned(on):
        out = on.array(host)
        return on.run([turn.step(on.array(host), out, 0)], read=[out])

    assert_same(turned, backend)
    with pytest.raises(vy.OutOfBounds, match=rf"a\[\d, {shape[1]}, 1\]"):
        backend.run([turn.step(a, b, 1)], read=[b])


@vy.kernel
def count_down(left: vy.ReadWrite[vy.u32], out: vy.Write[vy.f32]):
    i = vy.index()
    total = 0.0
    for _ in range(vy.atomic_exchange(left, i, 0)):
        total += 0.5
    out[i] = total


def test_each_lane_keeps_the_result_of_its_own_atomic(backend):
    counts = np.arange(40, dtype=np.uint32) % 5
    left, out = backend.array(counts), backend.zeros(40, vy.f32)
    assert is_in_blocks(backend, [count_down.step(left, out)])
    count_down(left, out)
    assert np.array_equal(out.numpy(), counts / 2)
