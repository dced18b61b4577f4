"""The resident-sequence matrix: the backend against the reference, and that against NumPy."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from vyre_conformance import exact
from vyre_conformance.build import BOOL, F32, GID, U32, own, put, step, u32
from vyre_conformance.case import Area
from vyre_conformance.compare import expect_bits
from vyre_conformance.mirror import CALLS
from vyre_conformance.oracle import reference_for
from vyre_conformance.values import Values, from_bits, hashed
from vyre_core import Backend, BufferDecl, DataType, Expr, Node, Program, ResidentReadRange

AREA = Area("matrix")

LANES = 512
WORKGROUP = 128
REPEAT_COUNTS = (0, 1, 2, 3, 5, 8, 9, 1001)
# Word ranges, as (start, length).
READS = {
    "whole": [(0, LANES)],
    "compact": [(1, 1), (170, 2), (256, 1), (511, 1)],
    "overlapping": [(0, 4), (2, 4), (6, 2), (510, 2)],
}

_INDEX = np.arange(LANES, dtype=np.uint32)


@dataclass(frozen=True)
class Stage:
    """One step, as an expression of x and as NumPy on x and the round."""

    expr: Callable[[Expr], Expr]
    model: Callable[[Values, int], Values]


def _reverse_bits(x: Values) -> Values:
    bits = np.unpackbits(x.view(np.uint8), bitorder="little").reshape(-1, 32)
    return np.packbits(bits[:, ::-1], bitorder="little").view(np.uint32)


def _low_bits_clear(mask: int) -> Expr:
    return Expr.eq(Expr.bitand(GID, u32(mask)), u32(0))


_NOT = Stage(Expr.not_, lambda x, _: x == 0)

TWO_STEPS = {
    U32: (
        Stage(
            lambda x: Expr.bitxor(Expr.mul(Expr.add(x, u32(7)), u32(3)), u32(0xA5A55A5A)),
            lambda x, _: ((x + 7) * 3) ^ 0xA5A55A5A,
        ),
        Stage(
            lambda x: Expr.reverse_bits(Expr.shr(x, Expr.add(GID, u32(33)))),
            lambda x, _: _reverse_bits(x >> (_INDEX + 33) % 32),
        ),
    ),
    BOOL: (
        _NOT,
        Stage(
            lambda x: Expr.select(_low_bits_clear(1), x, Expr.not_(x)),
            lambda x, _: np.where(_INDEX % 2 == 0, x, ~x),
        ),
    ),
    F32: (
        Stage(
            lambda x: Expr.fma(x, Expr.f32(0.5), Expr.f32(1.25)),
            lambda x, _: exact.fma(x, 0.5, 1.25),
        ),
        Stage(lambda x: Expr.sqrt(Expr.abs(x)), lambda x, _: np.sqrt(np.abs(x))),
    ),
}

PREFIXES = {
    U32: Stage(
        lambda x: Expr.bitxor(Expr.add(x, u32(11)), Expr.mul(GID, u32(0x01010101))),
        lambda x, _: (x + 11) ^ (_INDEX * 0x01010101),
    ),
    BOOL: _NOT,
    F32: Stage(
        lambda x: Expr.abs(Expr.fma(x, Expr.f32(0.25), Expr.f32(2.0))),
        lambda x, _: np.abs(exact.fma(x, 0.25, 2.0)),
    ),
}

REPEATED = {
    U32: Stage(
        lambda x: Expr.reverse_bits(
            Expr.shl(Expr.bitxor(x, u32(0x9E3779B9)), Expr.add(GID, u32(65)))
        ),
        lambda x, _: _reverse_bits((x ^ 0x9E3779B9) << (_INDEX + 65) % 32),
    ),
    BOOL: Stage(
        lambda x: Expr.select(_low_bits_clear(3), Expr.not_(x), x),
        lambda x, _: np.where(_INDEX & 3 == 0, ~x, x),
    ),
    F32: Stage(
        lambda x: Expr.sqrt(Expr.add(Expr.abs(x), Expr.f32(0.5))),
        lambda x, _: np.sqrt(np.abs(x) + np.float32(0.5)),
    ),
}

# The others settle or cycle, so they would hide a wrong count of rounds.
APERIODIC = Stage(
    lambda x: Expr.add(Expr.add(Expr.mul(u32(3), x), Expr.round_index()), u32(1)),
    lambda x, round_index: 3 * x + round_index + 1,
)


def matrix_programs() -> list[Program]:
    """Every program of the matrix, once. Nothing is run."""
    copying = [_copying(dtype, stage) for dtype, pair in TWO_STEPS.items() for stage in pair]
    updates = [*PREFIXES.items(), *REPEATED.items(), (U32, APERIODIC)]
    return [*copying, *(_in_place(dtype, stage) for dtype, stage in updates)]


@AREA.case(dtype=TWO_STEPS, reads=READS)
def a_step_sees_what_the_one_before_wrote(backend: Backend, dtype: DataType, reads: str) -> None:
    """input to tmp to out."""
    first, second = TWO_STEPS[dtype]

    def run(target: Backend) -> list[Values]:
        source, tmp, out = (target.allocate_resident(4 * LANES) for _ in range(3))
        steps = [step(_copying(dtype, first), source, tmp), step(_copying(dtype, second), tmp, out)]
        ranges = [ResidentReadRange(out, 4 * start, 4 * count) for start, count in READS[reads]]
        results = []
        for call in range(CALLS):
            target.upload_resident(source, _input(dtype, call))
            outputs = [bytearray() for _ in ranges]
            target.dispatch_resident_sequence_read_ranges_into(steps, ranges, outputs)
            results += [np.frombuffer(output, dtype.storage) for output in outputs]
        return results

    models = [second.model(first.model(_input(dtype, call), 0), 0) for call in range(CALLS)]
    _compare(backend, run, models, dtype, reads)


@AREA.case(
    dtype=REPEATED,
    times=REPEAT_COUNTS,
    reads=READS,
    full=lambda times, **_: times not in (0, 1, 3, 9),
)
def a_step_repeats_after_its_prefix(
    backend: Backend, dtype: DataType, times: int, reads: str
) -> None:
    """Both work in place."""
    _check_repeated(backend, dtype, REPEATED[dtype], times, reads)


@AREA.case(
    times=REPEAT_COUNTS, reads=READS, full=lambda times, reads: times > 9 and reads != "whole"
)
def every_round_runs_once_and_in_order(backend: Backend, times: int, reads: str) -> None:
    """3x + round_index + 1."""
    _check_repeated(backend, U32, APERIODIC, times, reads)


def _check_repeated(
    backend: Backend, dtype: DataType, stage: Stage, times: int, reads: str
) -> None:
    def run(target: Backend) -> list[Values]:
        state = target.allocate_resident(4 * LANES)
        prefix = [step(_in_place(dtype, PREFIXES[dtype]), state)]
        repeated = [step(_in_place(dtype, stage), state)]
        ranges = [ResidentReadRange(state, 4 * start, 4 * count) for start, count in READS[reads]]
        results = []
        for call in range(CALLS):
            target.upload_resident(state, _input(dtype, call))
            outputs = [bytearray() for _ in ranges]
            target.dispatch_resident_repeated_sequence_read_ranges_into(
                prefix, repeated, times, ranges, outputs
            )
            results += [np.frombuffer(output, dtype.storage) for output in outputs]
        return results

    models = [_repeated_model(dtype, stage, times, call) for call in range(CALLS)]
    _compare(backend, run, models, dtype, reads)


@cache
def _repeated_model(dtype: DataType, stage: Stage, times: int, call: int) -> Values:
    if times == 0:
        return PREFIXES[dtype].model(_input(dtype, call), 0)
    x = _repeated_model(dtype, stage, 0, call)
    for round_index in range(times):
        x = stage.model(x, round_index)
    return x


def _compare(
    backend: Backend,
    run: Callable[[Backend], list[Values]],
    models: list[Values],
    dtype: DataType,
    reads: str,
) -> None:
    places = product(range(CALLS), READS[reads])
    results = zip(places, run(backend), run(reference_for(backend)), strict=True)
    for (call, (start, count)), got, reference in results:
        words = slice(start, start + count)
        what = f"call {call + 1}, words {start} to {start + count - 1}"
        inputs = {"i": _INDEX[words], "x": _input(dtype, call)[words]}
        model = models[call][words].astype(dtype.storage)
        expect_bits(f"the reference against NumPy, {what}", reference, model, inputs)
        expect_bits(f"{backend.name} against the reference, {what}", got, reference, inputs)


@cache
def _input(dtype: DataType, call: int) -> Values:
    if dtype is F32:
        sizes = np.array([0, 0.5, 1, 2, np.finfo("f4").tiny, np.finfo("f4").max], np.float32)
        edges = np.concatenate([sizes, -sizes])
    else:
        edges = from_bits([0, 1, -1, 1 << 31], dtype)
    values = hashed(dtype, LANES, "matrix", call)
    # An odd stride puts each edge value in even and odd lanes, and under many shift counts.
    values[call::5] = np.resize(np.append(edges, values[-1]), values[call::5].size)
    return values


@cache
def _copying(dtype: DataType, stage: Stage) -> Program:
    buffers = [BufferDecl.read("input", 0, dtype), BufferDecl.output("out", 1, dtype)]
    return _guarded(buffers, put("out", stage.expr(own("input"))))


@cache
def _in_place(dtype: DataType, stage: Stage) -> Program:
    return _guarded([BufferDecl.read_write("x", 0, dtype)], put("x", stage.expr(own("x"))))


def _guarded(buffers: list[BufferDecl], store: Node) -> Program:
    body = [Node.if_then(Expr.lt(GID, u32(LANES)), [store])]
    sized = [buffer.with_count(LANES) for buffer in buffers]
    return Program.wrapped(sized, WORKGROUP, body, name="matrix")
