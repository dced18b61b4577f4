"""Host memory as a resource: copied in when a call starts, and back if a step writes it."""

from __future__ import annotations

from functools import cache, partial

import numpy as np

from vyre_conformance.build import BOOL, U32, mix, own, program, put, step
from vyre_conformance.case import Area
from vyre_conformance.compare import expect_bits, refused
from vyre_conformance.values import hashed
from vyre_core import Backend, Expr, InvalidResource, Program, ResidentReadRange, repeat

AREA = Area("borrowed")


@cache
def _accumulate() -> Program:
    return program([put("y", mix(own("y"), own("x")))], {"x": U32}, {"y": U32})


@AREA.case(count=(1, 1029, 700_001))
def host_and_resident_resources_mix(backend: Backend, count: int) -> None:
    """From bytes, through a device array, into a NumPy array and on into a bytearray."""
    x, y = hashed(U32, count, "x"), hashed(U32, count, "y")
    middle, last = backend.zeros(count, U32), bytearray(4 * count)
    expected = 3 * y + x
    route = [(x.tobytes(), middle), (middle, y), (y, last)]
    steps = [step(_accumulate(), *pair) for pair in route]
    (head,) = backend.run(steps, read=[ResidentReadRange(y, 1, 3)])
    expect_bits("the NumPy array", y, expected)
    expect_bits("the bytearray", np.frombuffer(last, np.uint32), expected)
    expect_bits("a range of the NumPy array", head, expected.view(np.uint8)[1:4])


@AREA.case(door=("run", "prepare"))
def host_memory_is_read_afresh_on_each_call(backend: Backend, door: str) -> None:
    """Within a call, rounds see each other's results."""
    x, y = np.zeros(500, np.uint32), np.zeros(500, np.uint32)
    steps = [repeat([step(_accumulate(), x, y)], 2)]
    call = backend.prepare(steps) if door == "prepare" else partial(backend.run, steps)
    for number in range(4):
        x[:], y[:] = hashed(U32, 500, "x", number), hashed(U32, 500, "y", number)
        expected = 9 * y + 4 * x
        call()
        expect_bits(f"call {number + 1}", y, expected)


@AREA.case()
def the_same_host_memory_twice_is_one_buffer(backend: Backend) -> None:
    """What no lane writes is kept."""
    x = hashed(U32, 100, "x")
    expected = np.concatenate([16 * x[:60], x[60:]])
    backend.run([step(_accumulate(), x, x[:], lanes=60), step(_accumulate(), x[:], x, lanes=60)])
    expect_bits("x", x, expected)


@AREA.case()
def strided_swapped_and_bool_arrays_go_by_value(backend: Backend) -> None:
    """In both directions."""
    x, y = np.array([[1, 3], [2, 4]], ">u4").T, np.full(8, 10, np.uint32)
    flags = np.array([True, False, False])
    negate = program([put("flags", Expr.not_(own("flags")))], writes={"flags": BOOL})
    backend.run([step(_accumulate(), x, y[::-2]), step(negate, flags)])
    expect_bits("y", y, [10, 34, 10, 33, 10, 32, 10, 31])
    expect_bits("flags", flags, [False, True, True])


@AREA.case()
def writing_read_only_or_overlapping_host_memory_is_refused(backend: Backend) -> None:
    """The step before it does not run."""
    x, y = np.arange(8, dtype=np.uint32), np.zeros(8, np.uint32)
    for what, pair in {"bytes": (x, x.tobytes()), "an overlap": (x[:6], x[2:])}.items():
        with refused(InvalidResource, f"writing to {what}"):
            backend.run([step(_accumulate(), x.copy(), y), step(_accumulate(), *pair)])
    expect_bits("x", x, list(range(8)))
    expect_bits("y", y, [0] * 8)
