"""The race checker against a brute-force model, over random traces of accesses."""

import itertools
import random
import re
from typing import NamedTuple

import numpy as np
import pytest

import vyre_core as vy
from vyre_core import BufferDecl, Expr, Node, Program
from vyre_reference import kernel
from vyre_reference.checker import shadow

# The type, first byte and length of each buffer. All but the tile share one array.
BUFFERS = {
    "words": (vy.u32, 0, 4),
    "shifted": (vy.u32, 4, 2),
    "octets": (vy.u8, 2, 7),
    "longs": (vy.u64, 0, 2),
    "tile": (vy.u32, 0, 2),
}
KINDS = {"load": "read", "store": "write", "atomic_load": "atomic read", "exchange": "atomic write"}
PARTY = re.compile(r"  (.+) of (\w+)\[(\d+)\] by lane (\d+) in workgroup (\d+), at trace:(\d+)")


class Statement(NamedTuple):
    op: str
    buffer: str
    moves: dict  # The index and value of each lane that takes part.


class Event(NamedTuple):
    kind: str
    buffer: str
    element: int
    lane: int
    workgroup: int
    line: int
    interval: int
    octets: dict


def random_trace(rng, size, workgroups):
    buffers = rng.sample(sorted(BUFFERS), rng.choice([1, 1, 2, 3]))
    ops = rng.choice([["store"], ["store", "load"], [*KINDS], ["store", "store", "exchange"]])
    barriers, favourite = rng.choice([0, 0.3, 0.5]), rng.randrange(size * workgroups)
    team = range(favourite // size * size, favourite // size * size + size)
    trace = []
    for _ in range(rng.randint(3, 10)):
        if rng.random() < barriers:
            chosen = [group for group in range(workgroups) if rng.random() < 0.8]
            trace.append(Statement("barrier", "", dict.fromkeys(chosen)))
            continue
        buffer = rng.choice(buffers)
        op = rng.choice([op for op in ops if buffer != "octets" or op in ("load", "store")])
        # Mostly one lane or one workgroup, or nearly every trace would race at once.
        pool = rng.choice([[favourite], [favourite], team, team, range(size * workgroups)])
        lanes = rng.sample(pool, min(len(pool), rng.choice([1, 1, 2, 3])))
        values = [0, 1, 1] if buffer == "octets" else [0, 1, 1, 257]
        values = rng.choice([values, [rng.choice(values)]])
        indices = [0, 0, 0, 1, rng.randint(-1, BUFFERS[buffer][2])]
        moves = {lane: (rng.choice(indices), rng.choice(values)) for lane in lanes}
        trace.append(Statement(op, buffer, moves))
    return trace


def events_of(trace, size, workgroups):
    intervals = [0] * workgroups
    for line, (op, buffer, moves) in enumerate(trace):
        if op == "barrier":
            intervals = [passed + (group in moves) for group, passed in enumerate(intervals)]
            continue
        dtype, start, length = BUFFERS[buffer]
        for lane, (index, value) in moves.items():
            group = lane // size
            space = group if buffer == "tile" else "array"
            data = enumerate(
                value.to_bytes(dtype.itemsize, "little"), start + index * dtype.itemsize
            )
            octets = {(space, place): octet for place, octet in data}
            if 0 <= index < length:
                yield Event(KINDS[op], buffer, index, lane, group, line, intervals[group], octets)


def is_race(a, b):
    shared = a.octets.keys() & b.octets.keys()
    if a.kind == b.kind == "write":
        shared = {place for place in shared if a.octets[place] != b.octets[place]}
    return (
        bool(shared)
        and a.lane != b.lane
        and ("write" in a.kind or "write" in b.kind)
        and not ("atomic" in a.kind and "atomic" in b.kind)
        and (a.workgroup != b.workgroup or a.interval == b.interval)
    )


def node_of(line, op, buffer, moves):
    def is_among(who):
        mask = Expr.u32(sum(1 << number for number in moves))
        return Expr.ne(Expr.bitand(mask, Expr.shl(Expr.u32(1), who)), Expr.u32(0))

    def per_lane(field, dtype):
        chosen = Expr.literal(0, dtype)
        for lane, move in moves.items():
            is_lane = Expr.eq(Expr.gid_x(), Expr.u32(lane))
            chosen = Expr.select(is_lane, Expr.literal(move[field], dtype), chosen)
        return chosen

    if op == "barrier":
        return Node.if_then(is_among(Expr.workgroup_id_x()), [Node.barrier()])
    index, value = per_lane(0, vy.i32), per_lane(1, BUFFERS[buffer][0])
    node = {
        "load": Node.let("loaded", Expr.load(buffer, index)),
        "store": Node.store(buffer, index, value),
        "atomic_load": Node.atomic("load", buffer, index),
        "exchange": Node.atomic("exchange", buffer, index, value),
    }[op]
    return Node.if_then(is_among(Expr.gid_x()), [node.at("trace", line)])


def reported_pair(backend, trace, size, workgroups):
    memory = backend.array(np.array([1, 0, 1, 0], np.uint32)).view(vy.u8)
    buffers, views = [BufferDecl.workgroup("tile", 2, vy.u32)], []
    for binding, (name, (dtype, start, length)) in enumerate(list(BUFFERS.items())[:-1]):
        buffers.append(BufferDecl.read_write(name, binding, dtype))
        views.append(memory[start : start + length * dtype.itemsize].view(dtype))
    body = [node_of(line, *statement) for line, statement in enumerate(trace)]
    program = Program.wrapped(buffers, size, body)
    try:
        backend.run([vy.ResidentDispatchStep(program, views, lanes=size * workgroups)])
    except vy.CheckFailed as error:
        found = PARTY.findall(error.message)
        return tuple((kind, name, *map(int, numbers)) for kind, name, *numbers in found)
    return None


@pytest.mark.parametrize("has_few_rows", [False, True])
@pytest.mark.parametrize("chunk_lanes", [1, 1 << 16])
def test_a_trace_is_reported_exactly_when_the_model_finds_that_race(
    monkeypatch, chunk_lanes, has_few_rows
):
    monkeypatch.setattr(kernel, "MAX_CHUNK_LANES", chunk_lanes)
    if has_few_rows:  # As over a huge buffer, where rows for all cells come late or never.
        monkeypatch.setattr(shadow, "_LOOKUP_COST", 1)
        monkeypatch.setattr(shadow, "_CELL_COST", 0)
    rng, count, racy = random.Random(chunk_lanes + has_few_rows), 150, 0
    with vy.open_backend("reference:check=true") as backend:
        for _ in range(count):
            shape = rng.randint(1, 3), rng.randint(1, 3)
            trace = random_trace(rng, *shape)
            pairs = itertools.permutations(events_of(trace, *shape), 2)
            races = {(a[:6], b[:6]) for a, b in pairs if is_race(a, b)}
            assert reported_pair(backend, trace, *shape) in (races or {None}), (shape, trace)
            racy += bool(races)
    assert count / 4 < racy < count * 3 / 4
