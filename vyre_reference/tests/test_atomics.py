"""Atomics, against a loop that takes the lanes one at a time."""

import itertools
import math
import operator

import numpy as np
import pytest

import vyre_core as vy
from vyre_core import BufferDecl, Expr, Node
from vyre_reference.machine import Machine

i, zero, one = Expr.gid_x(), Expr.u32(0), Expr.u32(1)


def ordered(pick):
    def model(a, b):
        if math.isnan(a) or math.isnan(b):
            return type(a)(math.nan)
        return pick(a, b, key=lambda x: (x, math.copysign(1, x)))

    return model


MODELS = {
    "load": lambda old: old,
    "store": lambda old, new: new,
    "exchange": lambda old, new: new,
    "add": operator.add,
    "min": ordered(min),
    "max": ordered(max),
}
INTEGER_MODELS = {
    "sub": operator.sub,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}
WORDS = ["u4", "i4", "u8", "i8"]
CASES = [
    *itertools.product(MODELS, [*WORDS, "f4", "f8"]),
    *itertools.product(INTEGER_MODELS, WORDS),
]


def drawn(rng, dtype, count):
    if dtype.kind != "f":
        return np.frombuffer(rng.bytes(count * dtype.itemsize), dtype)
    special = rng.choice([0.0, -0.0, math.inf, -math.nan], count, p=[0.48, 0.48, 0.02, 0.02])
    return np.where(rng.random(count) < 0.3, special, rng.normal(size=count)).astype(dtype)


def stored(values):
    if values.dtype.kind == "f":
        values = np.where(np.isnan(values), values.dtype.type(math.nan), values)
    return values.tobytes()


@pytest.mark.parametrize("result", ["old", None])
@pytest.mark.parametrize(("op", "code"), CASES)
def test_atomics_match_the_lanes_taking_turns(run, rng, op, code, result):
    dtype, count = np.dtype(code), 1000
    # Elements get anything from hundreds of lanes to none, and some lanes fall outside.
    at = (rng.random(count) ** 4 * 300).astype(np.int32)
    cells, values = drawn(rng, dtype, 280).copy(), drawn(rng, dtype, count)
    cells[cells != cells] = 1
    operands = [] if op == "load" else [Expr.load("values", i)]
    body = [Node.atomic(op, "cells", Expr.load("at", i), *operands, result=result)]
    body += [Node.store("olds", i, Expr.var("old"))] if result else []
    olds = np.zeros(count, dtype)

    found = run(body, count, at=at, cells=cells, values=values, olds=olds)

    model = (MODELS | INTEGER_MODELS)[op]
    with np.errstate(all="ignore"):
        for lane in np.flatnonzero(at < cells.size):
            olds[lane] = cells[at[lane]]
            cells[at[lane]] = model(olds[lane], *[values[lane] for _ in operands])
    assert found["cells"].tobytes() == stored(cells)
    assert not result or found["olds"].tobytes() == stored(olds)


def test_millions_of_lanes_on_one_counter_each_get_their_own_ticket(run):
    count = 2_000_003
    body = [
        Node.atomic("add", "next", zero, one, result="old"),
        Node.store("out", i, Expr.var("old")),
    ]
    found = run(body, count, next=np.zeros(1, np.uint32), out=np.zeros(count, np.uint32))
    assert found["next"] == count
    np.testing.assert_array_equal(np.sort(found["out"]), np.arange(count))


def test_each_workgroup_counts_in_its_own_memory(run):
    body = [
        Node.atomic("add", "count", zero, one),
        Node.barrier(),
        Node.store("out", i, Expr.load("count", zero)),
    ]
    count = BufferDecl.workgroup("count", 1, vy.u32)
    assert (
        run(body, 256, scratch=[count], out=np.zeros(256, np.uint32))["out"].tolist() == [64] * 256
    )


def has_serial_order(first, last, attempts):
    """Whether some order of (expected, new, old) takes an element from `first` to `last`."""
    for order in itertools.permutations(attempts):
        value = first
        for expected, new, old in order:
            if old != value:
                break
            value = new if value == expected else value
        else:
            if value == last:
                return True
    return False


def test_compare_exchange_returns_the_values_of_some_serial_order(run, rng):
    cells = rng.integers(0, 3, 400)
    at = rng.permutation(np.arange(cells.size).repeat(5))
    expected, new = rng.integers(0, 3, (2, at.size))
    operands = [Expr.load(name, i) for name in ("at", "expected", "new")]
    body = [
        Node.atomic("compare_exchange", "cells", *operands, result="old"),
        Node.store("olds", i, Expr.var("old")),
    ]
    found = run(body, at.size, cells=cells, at=at, expected=expected, new=new, olds=at * 0)
    attempts = np.stack([expected, new, found["olds"]], axis=1)
    for cell, (first, last) in enumerate(zip(cells, found["cells"], strict=True)):
        assert has_serial_order(first, last, attempts[at == cell].tolist())


@pytest.mark.parametrize("cells", [1, 7])
def test_a_retry_loop_costs_a_bounded_number_of_tries_a_lane(run, monkeypatch, cells):
    count, tries, atomic = 4096, [], Machine.atomic

    def counting(machine, op, buffer, lanes, *args, **kwargs):
        tries.append(lanes.count)
        return atomic(machine, op, buffer, lanes, *args, **kwargs)

    monkeypatch.setattr(Machine, "atomic", counting)
    cell, seen, old = Expr.rem(i, Expr.u32(cells)), Expr.var("seen"), Expr.var("old")
    retry = [
        Node.atomic("compare_exchange", "x", cell, seen, Expr.add(seen, one), result="old"),
        Node.if_then(Expr.eq(old, seen), [Node.break_()]),
        Node.assign("seen", old),
    ]
    body = [Node.let("seen", zero), Node.while_(Expr.bool(True), retry), Node.store("out", i, seen)]
    found = run(body, count, x=np.zeros(cells, np.uint32), out=np.zeros(count, np.uint32))
    for k in range(cells):
        tickets = sorted(found["out"][k::cells].tolist())
        assert tickets == list(range(found["x"][k]))
    assert (
        sum(tries) < 200 * count
    )  # All lanes retrying together would take up to 2,048 times count.
