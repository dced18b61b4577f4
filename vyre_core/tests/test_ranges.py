"""A check is dropped only if no lane can fail it, and is dropped for the usual spellings."""

import os
import random

import numpy as np
import pytest

import vyre_core as vy
from vyre_core import BufferDecl, Expr, Node, Program

TRIALS = int(os.environ.get("VYRE_SEQUENCES", "12")) * 15
TYPES = [vy.i32, vy.i32, vy.u32, vy.i8, vy.u8, vy.i64, vy.u64]
BINARY = ["add", "sub", "add", "sub", "mul", "min", "max", "div", "rem", "floor_div", "floor_mod"]
BINARY += ["bitand", "bitor", "bitxor", "shl", "shr"]
COMPARISONS = ["lt", "le", "gt", "ge", "eq", "ne"]
PROBE = Node.barrier()


class Writer:
    """Random integer code with guards and loops, in which one statement is the `PROBE`."""

    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.dtype = self.dice.choice(TYPES)
        self.names = 0
        self.probed = None
        self.seen = []

    def number(self):
        low, high = self.dtype.bounds
        values = [*range(max(low, -3), 9), 20, high, high - 1, low]
        return Expr.literal(self.dice.choice(values), self.dtype)

    def value(self, names, depth=2):
        dice = self.dice
        kind = dice.randrange(9) if depth else dice.randrange(3)
        if kind < 3:
            gid = Expr.cast(Expr.gid_x(), self.dtype)
            return [self.number(), gid, Expr.var(dice.choice(names)) if names else gid][kind]
        a, b = (self.value(names, depth - 1) for _ in range(2))
        if kind == 3:
            return Expr.cast(Expr.cast(a, dice.choice(TYPES)), self.dtype)
        if kind == 4:
            return Expr.select(self.condition(names, depth - 1), a, b)
        if kind == 5:
            return getattr(Expr, dice.choice(["neg", "abs", "popcount", "clz", "bitnot"]))(a)
        return getattr(Expr, dice.choice(BINARY))(a, b)

    def condition(self, names, depth=1):
        dice = self.dice
        if depth and dice.random() < 0.3:
            both = (self.condition(names, depth - 1) for _ in range(2))
            return Expr.not_(dice.choice([Expr.and_, Expr.or_])(*both))
        left = self.value(names, 1)
        self.seen.append((left, set(names)))
        return getattr(Expr, dice.choice(COMPARISONS))(left, self.value(names, 0))

    def block(self, names, changing, depth, in_loop):
        dice, names, changing, made = self.dice, [*names], [*changing], []
        for _ in range(dice.randrange(1, 5)):
            self.names += 1
            name, kind = f"v{self.names}", dice.randrange(8 if depth else 5)
            if kind < 2:
                made.append(Node.let(name, self.value(names)))
                names.append(name)
                changing.append(name)
            elif kind == 2 and changing:
                made.append(Node.assign(dice.choice(changing), self.value(names, 1)))
            elif kind == 3:
                jumps = [Node.break_(), Node.continue_()] if in_loop else [Node.return_()]
                made.append(Node.if_then(self.condition(names), [dice.choice(jumps)]))
            elif kind == 4 and self.probed is None:
                known = [value for value, used in self.seen if used <= set(names)]
                self.probed = dice.choice([*known[-2:], self.value(names)])
                made.append(PROBE)
            elif kind == 5:
                test = self.condition(names)
                arms = (self.block(names, changing, depth - 1, in_loop) for _ in range(2))
                made.append(Node.if_then_else(test, *arms))
            elif kind == 6 and dice.random() < 0.5:
                # As the front end writes `a and b` if `b` loads, and then a use of it.
                test, holds = self.condition(names), Expr.var(name)
                second = Node.assign(name, self.condition(names))
                made += [
                    Node.let(name, Expr.bool(dice.random() < 0.3)),
                    Node.if_then(test, [second]),
                ]
                if changing and dice.random() < 0.5:
                    made.append(Node.assign(dice.choice(changing), self.value(names, 1)))
                arms = (self.block(names, changing, depth - 1, in_loop) for _ in range(2))
                made.append(Node.if_then_else(holds, *arms))
            elif kind >= 6:
                few = Expr.literal(7, self.dtype)
                start, stop = (Expr.bitand(self.value(names, 1), few) for _ in range(2))
                body = self.block([*names, name], changing, depth - 1, True)
                loop = Node.loop(name, start, stop, body)
                if dice.random() < 0.4:
                    one, count = Expr.literal(1, self.dtype), Expr.var(name)
                    made.append(Node.let(name, start))
                    names.append(name)
                    step = Node.assign(name, Expr.add(count, one))
                    loop = Node.while_(Expr.lt(count, stop), [step, *body])
                made.append(loop)
        return made


def with_probe(body, statements):
    made = []
    for node in body:
        blocks = tuple(tuple(with_probe(nested, statements)) for nested in node.blocks)
        made += statements if node is PROBE else [Node(node.op, node.name, node.args, blocks)]
    return made


def test_a_value_that_a_lane_computes_is_never_ruled_out(backend):
    tested = 0
    with vy.open_backend("reference", lower="plain") as lowered:
        for seed in range(TRIALS):
            writer = Writer(seed)
            body = writer.block([], [], 3, False)
            if writer.probed is None:
                continue
            wide = vy.u64 if writer.dtype is vy.u64 else vy.i64
            value, lanes = Expr.cast(writer.probed, wide), writer.dice.choice([1, 5, 12, 300])
            notes = [
                Node.atomic(op, "ends", Expr.u32(k), value) for k, op in enumerate(["min", "max"])
            ]
            declared = [BufferDecl.read_write("ends", 0, wide)]
            ends = np.array(wide.bounds[::-1], wide.numpy)
            program = Program.wrapped(declared, 4, with_probe(body, notes))
            backend.run([vy.ResidentDispatchStep(program, [ends], lanes=lanes)])
            for end in ends.tolist() if ends[0] <= ends[1] else ():
                is_end = Expr.eq(writer.probed, Expr.literal(end, writer.dtype))
                failing = with_probe(body, [Node.if_then(is_end, [Node("fail", "reached")])])
                lowered.run(
                    [vy.ResidentDispatchStep(Program.wrapped([], 4, failing), [], lanes=lanes)]
                )
                with pytest.raises(vy.CheckFailed, match="reached"):
                    lowered.synchronize()
                tested += 1
    assert tested > TRIALS // 3


Grid, Result = vy.Read2[vy.f32], vy.Write2[vy.f32]


@vy.kernel
def guarded(a: Grid, b: Result):
    i, j = vy.index()
    if 0 < i < a.shape[0] - 1 and j + 1 < a.shape[1]:
        b[i, j] = a[i - 1, j] + a[i + 1, j + 1]


@vy.kernel
def returning(a: Grid, b: Result):
    i, j = vy.index()
    if i == 0 or j == a.shape[1] - 1:
        return
    b[i, j] = a[i - 1, j + 1]


@vy.kernel
def chosen(a: Grid, b: Result):
    i, j = vy.index()
    left = j - 1 if j > 0 else a.shape[1] - 1
    b[i, j] = a[i, left] + (a[i - 1, j] if i else 0)


@vy.kernel
def viewed(a: Grid, b: Result):
    i, j = vy.index()
    b[i, j] = vy.clamped(a)[i - 9, j] + vy.wrapped(a)[i, j + 9] + vy.padded(a, 1)[-1, j]


@vy.kernel
def looping(a: Grid, b: Result):
    i, j = vy.index()
    for k in range(a.shape[1]):
        b[i, j] += a[i, k] * a[a.shape[0] - 1 - i, k // 2]
    for di in range(-2, 3):
        if 0 <= i + di < a.shape[0]:
            b[i, j] += a[i + di, j]


@vy.kernel
def counting(a: Grid, b: Result):
    i, j = vy.index()
    k = 0
    while k < a.shape[1] and a[i, k] > 0:
        k += 1
    b[i, j] = a[i, max(k - 1, 0)]


@vy.kernel
def looked_up(a: Grid, b: Result):
    i, j = vy.index()
    k = vy.i32(a[i, j])
    if 0 <= k < a.shape[1]:
        b[i, j] = a[i, k] + (1.0, 2.0, 3.0, 4.0)[k & 3] + a[k % a.shape[0], j]


@vy.kernel(workgroup=(16, 4))
def halving(a: Grid, b: Result):
    i, j = vy.index()
    row, x, tile = vy.local_id_y(), vy.local_id_x(), vy.shared(vy.f32, (4, 16))
    tile[row, x] = vy.padded(a)[i, j]
    half = 8
    while half > 0:
        vy.barrier()
        if x < half:
            tile[row, x] += tile[row, x + half]
        half //= 2
    if i < b.shape[0] and j < b.shape[1]:
        b[i, j] = tile[row, x]


@pytest.mark.parametrize(
    "kernel", [guarded, returning, chosen, viewed, looping, counting, looked_up, halving], ids=repr
)
def test_the_usual_spellings_keep_no_check(mock, kernel):
    a, b = (mock.zeros((30, 50), vy.f32) for _ in range(2))
    assert "checked" not in mock.explain([kernel.step(a, b)])
    assert "checked" in mock.explain([kernel.step(a[:0], b, over=b)]) or kernel in (
        guarded,
        halving,
    )
