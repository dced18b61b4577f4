"""Branches, loops and variables, against an interpreter that runs one lane at a time."""

import itertools
import operator
import random

import numpy as np
import pytest

from vyre_core import Expr, Node
from vyre_reference.machine import Machine

i = Expr.gid_x()
ARITHMETIC = {"add": operator.add, "mul": operator.mul, "bitxor": operator.xor}
MODELS = ARITHMETIC | {"rem": operator.mod, "lt": operator.lt}


class RandomBody:
    """Statements that fold what each lane computes, in order, into its element of `out`."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.names = (f"v{number}" for number in itertools.count())

    def value(self, readable, depth=2):
        if depth and self.random.random() < 0.6:
            build = getattr(Expr, self.random.choice(list(ARITHMETIC)))
            return build(self.value(readable, depth - 1), self.value(readable, depth - 1))
        literal = Expr.u32(self.random.randrange(50))
        return self.random.choice([i, literal, literal, *map(Expr.var, readable)])

    def small(self, readable):
        return Expr.rem(self.value(readable), Expr.u32(5))

    def block(self, readable, writable, depth, in_loop):
        readable, writable, body = list(readable), list(writable), []
        kinds = ["let", "assign", "assign", "trace"] + ["if", "exit", "loop", "while"] * bool(depth)
        for kind in self.random.choices(kinds, k=self.random.randint(2, 6)):
            name, value = next(self.names), self.value(readable)
            condition = Expr.lt(self.small(readable), self.small(readable))
            if kind == "let":
                body.append(Node.let(name, value))
                readable.append(name)
                writable.append(name)
            elif kind == "assign" and writable:
                body.append(Node.assign(self.random.choice(writable), value))
            elif kind == "if":
                arms = [self.block(readable, writable, depth - 1, in_loop) for _ in range(2)]
                body.append(
                    Node.if_then_else(condition, arms[0], self.random.choice([arms[1], []]))
                )
            elif kind == "exit":
                exits = [Node.return_()] + [Node.break_(), Node.continue_()] * 3 * in_loop
                body.append(Node.if_then(condition, [self.random.choice(exits)]))
            elif kind in ("loop", "while"):
                body += self.loop(kind, name, readable, writable, depth)
            else:
                body.append(traced(value))
        return body + [traced(Expr.var(name)) for name in writable[-2:]]

    def loop(self, kind, name, readable, writable, depth):
        inner = self.block([*readable, name], writable, depth - 1, in_loop=True)
        start, stop = self.small(readable), self.small(readable)
        if kind == "loop":
            return [Node.loop(name, start, stop, inner)]
        advance = Node.assign(name, Expr.add(Expr.var(name), Expr.u32(1)))
        return [
            Node.let(name, start),
            Node.while_(Expr.lt(Expr.var(name), stop), [advance, *inner]),
        ]


def traced(value):
    return Node.store("out", i, Expr.add(Expr.mul(Expr.load("out", i), Expr.u32(31)), value))


class OneLane:
    def __init__(self, gid):
        self.gid, self.out, self.variables = gid, 0, {}

    def value(self, expr):
        if expr.op in MODELS:
            return MODELS[expr.op](*map(self.value, expr.args)) % 2**32
        if expr.op == "var":
            return self.variables[expr.name]
        return {"literal": expr.bits, "gid_x": self.gid, "load": self.out}[expr.op]

    def block(self, body):
        """Runs statements, and returns the break, continue or return that ended them, if any."""
        return next(filter(None, map(self.statement, body)), None)

    def statement(self, node):
        values = [self.value(arg) for arg in node.args]
        if node.op in ("let", "assign"):
            self.variables[node.name] = values[0]
        elif node.op == "store":
            self.out = values[1]
        elif node.op == "if":
            return self.block(node.blocks[0 if values[0] else 1])
        elif node.op == "loop":
            return self.loop(node, range(*values))
        elif node.op == "while":
            return self.loop(node, iter(lambda: self.value(node.args[0]), 0))
        else:
            return node.op
        return None

    def loop(self, node, turns):
        for self.variables[node.name] in turns:
            ended_by = self.block(node.blocks[0])
            if ended_by in ("break", "return"):
                return ended_by if ended_by == "return" else None
        return None


@pytest.mark.parametrize("seed", range(80))
def test_lanes_together_compute_what_each_would_alone(run, seed):
    body = RandomBody(seed).block([], [], depth=3, in_loop=False)
    lanes = [OneLane(gid) for gid in range(40)]
    for lane in lanes:
        lane.block(body)
    found = run(body, 40, out=np.zeros(40, np.uint32))["out"]
    assert found.tolist() == [lane.out for lane in lanes]


def test_a_loop_can_count_through_the_whole_of_a_signed_type(run):
    place = Expr.add(Expr.cast(Expr.var("k"), np.int32), Expr.i32(128))
    body = [Node.loop("k", Expr.i8(-128), Expr.i8(127), [Node.store("out", place, Expr.var("k"))])]
    assert run(body, 1, out=np.zeros(256, np.int8))["out"].tolist() == [*range(-128, 127), 0]


def test_finished_lanes_take_no_part_in_later_turns(run, monkeypatch):
    stored, store = [], Machine.store

    def counting(machine, buffer, lanes, index, values):
        stored.append(max(lanes.count, index.size, values.size))
        store(machine, buffer, lanes, index, values)

    monkeypatch.setattr(Machine, "store", counting)
    turns = np.ones(100_000, np.uint32)
    turns[777] = 1000
    count = Node.store("out", i, Expr.add(Expr.load("out", i), Expr.u32(1)))
    body = [Node.loop("k", Expr.u32(0), Expr.load("turns", i), [count])]
    np.testing.assert_array_equal(run(body, turns.size, turns=turns, out=turns * 0)["out"], turns)
    assert sum(stored) == turns.sum()
