"""Scalar arguments, above all new values for a sequence that has run before."""

from __future__ import annotations

from functools import partial
from typing import Any

from vyre_conformance.build import BOOL, F32, F64, I8, I64, U32, launch, program, put, step
from vyre_conformance.case import Area
from vyre_conformance.cases.repeats import advance, advance_program
from vyre_conformance.compare import expect, expect_bits, refused
from vyre_conformance.mirror import Mirror
from vyre_conformance.values import edges, hashed
from vyre_core import Backend, DataType, Expr, InvalidLaunch, Node, Step, fill, param, repeat

AREA = Area("scalars")

# Values stay, change together, change one at a time and come back.
_PAIRS = ((1, 2), (1, 2), (1, 2), (7, 9), (7, 3), (2**32 - 1, 3), (0, 0), (1, 2))


@AREA.case(door=("run", "prepare"), times=(0, 1, 3, 70))
def a_sequence_seen_before_takes_new_values(backend: Backend, door: str, times: int) -> None:
    """In a step, in a fill, and inside nested repeats."""
    mirror = Mirror(backend)
    x, host = mirror.array("x", 133)

    def steps(first: Any, second: Any) -> list[Step]:
        outer, inner = (step(advance_program(), x, scalars=[salt]) for salt in (first, second))
        return [outer, repeat([repeat([inner], times), outer], 2), fill(x[:2], second)]

    def model(first: int, second: int) -> None:
        advance(host, first)
        for round_index in range(2):
            advance(host, second, times)
            advance(host, first + round_index)
        host[:2] = second

    prepared = backend.prepare(steps(param("first"), param("second")))
    for first, second in _PAIRS:
        calls = {
            "run": partial(backend.run, steps(first, second)),
            "prepare": partial(prepared, first=first, second=second),
        }
        mirror.check_call(calls[door], partial(model, first, second), f"with {first}, {second}")


@AREA.case(door=("run", "prepare"), times=(1, 3, 40), full=lambda door, times: times > 3)
def queued_calls_each_keep_their_own_values(backend: Backend, door: str, times: int) -> None:
    """Nothing waits between the calls, so one staging area for scalars would be overwritten."""
    mirror = Mirror(backend)
    x, host = mirror.array("x", 20_000 // times)

    def steps(salt: object) -> list[Step]:
        return [repeat([step(advance_program(), x, scalars=[salt])], times)]

    prepared = backend.prepare(steps(param("salt")))

    def call() -> None:
        for salt in range(50):
            if door == "run":
                backend.run(steps(salt))
            else:
                prepared(salt=salt)

    def model() -> None:
        for salt in range(50):
            advance(host, salt, times)

    mirror.check_call(call, model)


@AREA.case(dtype=DataType, full=lambda dtype: dtype not in (BOOL, I8, I64, F32, F64))
def a_parameter_of_any_type_arrives_whole(backend: Backend, dtype: DataType) -> None:
    """It lies between two narrow scalars, which shows wrong padding."""
    scalars = {"before": DataType.U8, "value": dtype, "after": DataType.U8}
    both = Expr.sub(Expr.scalar("before"), Expr.scalar("after"))
    body = [put("out", Expr.scalar("value")), put("check", both)]
    code = program(body, writes={"out": dtype, "check": DataType.U8}, scalars=scalars)
    out, check = backend.zeros(5, dtype), backend.zeros(1, DataType.U8)
    steps = [step(code, out, check, scalars=[200, param("value"), 77])]
    prepared = backend.prepare(steps, read=[out, check])
    for value in edges(dtype)[:20].astype(dtype.numpy):
        got, difference = prepared(value=value)
        expect_bits("the parameter", got, [value] * 5)
        expect_bits("its neighbours' difference", difference, [123])


@AREA.case()
def new_values_compile_nothing(backend: Backend) -> None:
    """Scalars are arguments, and never part of a kernel's source."""
    x = backend.zeros(256, U32)
    counts = []
    for salt in range(12):
        backend.run([step(advance_program(), x, scalars=[salt])], read=[x])
        counts.append(backend.stats().compiles)
    expect(counts[-1] == counts[3], f"the count of compiles kept growing: {counts}")


@AREA.case(["exact_floats"])
def a_scalar_is_converted_to_its_type_or_refused(backend: Backend) -> None:
    """Python's 5.0 is a double, and 2**32 + 5 must not pass for 5."""
    body: list[Node] = [put("x", Expr.scalar("x")), put("n", Expr.scalar("n"))]
    types = {"x": F32, "n": U32}
    code = program(body, writes=types, scalars=types)
    hosts = [hashed(F32, 1, "x"), hashed(U32, 1, "n")]
    with refused(InvalidLaunch, "2**32 + 5 for a u32"):
        launch(backend, code, hosts, scalars=[5.0, 2**32 + 5])
    expect_bits("5.0 for an f32", launch(backend, code, hosts, scalars=[5.0, 5])[0], [5.0])
