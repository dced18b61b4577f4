"""On a CPU, runs several rounds in one pass over a grid, each sweep a few rows behind the last.

A row here is all the cells at one place on the first axis. A thread takes a strip of rows, and each
sweep leaves out some more at both ends, for which it lacks its neighbours' results. A second launch
does those. So the rows stay in the cache, nothing is done twice, and no copy is needed.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from vyre_core.analysis.uniformity import GIDS, LANE_COUNTS
from vyre_core.ir.expr import Expr
from vyre_core.ir.node import TOTALS, Node
from vyre_core.ir.program import Lowered, Program, changed
from vyre_core.ir.rewrite import substituted
from vyre_core.ir.terms import (
    I64,
    U32,
    all_of,
    apply,
    cast,
    lane_value,
    number,
    scalar,
    variable,
)
from vyre_core.lower.passes import on_its_own_axes
from vyre_core.plan import words
from vyre_core.plan.device import DeviceInfo
from vyre_core.plan.plan import Dispatch, Loop, PlanStep, Scalar, dispatches, in_rounds, uses
from vyre_core.schedule.combine import Bindings, Part, Whole
from vyre_core.schedule.costs import CORE_SLICE_NODES, work
from vyre_core.tiling.rounds import Round
from vyre_core.tiling.stages import Seat
from vyre_core.tiling.stencil import Untiled, reads

_ROUND_INDEX = lane_value("round_index")

# Grids within this stay in the last cache anyway. The rows between a thread's first and its last
# sweep should fit its own cache or, failing that, its share of the last one.
_CACHED_BYTES, _NEAR_BYTES, _FAR_BYTES = 12 << 20, 400 << 10, 4 << 20
_LEAST_SWEEPS, _ENOUGH_SWEEPS, _MOST_SWEEPS = 3, 6, 24
# A shorter row takes less time than starting on it does.
_LEAST_CELLS = 512


class _Sweep(NamedTuple):
    """A lowered launch, whose lanes along the axis `lane` are rows. With none, it is in one."""

    part: Part
    lane: int | None


def is_large(loop: Loop) -> bool:
    """Whether a repeat's arrays are too large to stay in the cache."""
    return sum({view.address: view.nbytes for view, _ in uses([loop])}.values()) > _CACHED_BYTES


def in_waves(loop: Loop, found: Round, device: DeviceInfo) -> Iterator[PlanStep]:
    """Steps with the effects of a repeat without a flag. Raises `Untiled` if it does not suit."""
    steps, axis, rows = list(dispatches(loop.body)), found.stencil.axes - 1, found.shape[-1]
    for step in steps:
        if step.log or step.program.ops & TOTALS:
            what = "has a check" if step.log else "adds to a total"
            raise Untiled(f"{step.label} {what}, which a CPU does not tile")
    seats = [*map(_seat, steps, found.seats)]
    reach = max(1, *(abs(at[axis]) for stage in found.stencil.stages for _, at in reads(stage)))
    depth, strips = _sizes(found, device, steps, reach)
    bindings, sweeps, scalars = Bindings(), [], list[Scalar]()
    for step, (lane, first, *_) in zip(steps, seats, strict=True):
        lowered = on_its_own_axes(step, device)
        sweeps.append(_Sweep(bindings.part(lowered), lane))
        scalars += *lowered.scalars, first or 0, 1 if lane is None else step.lanes[lane]
    program, times = _program(tuple(sweeps)), loop.limit or loop.times
    label = f"up to {in_rounds(depth)} in waves of [{' + '.join(step.label for step in steps)}]"

    def launch(is_second: bool, note: str) -> Dispatch:
        given = *scalars, rows, reach, times, depth, int(is_second)
        made = Dispatch(program, tuple(bindings.views), (strips, 1, 1), given, None, label)
        return replace(made, notes=(note,), origin=made)

    limit = loop.spare and loop.limit and loop.spare.part(0, 1)
    if limit:
        yield words.computing(limit, words.parts, times, depth, label=loop.label)
    body = launch(False, "a strip of rows each"), launch(True, "the rows between the strips")
    label, pairs = f"{loop.label}, tiled in pairs of launches", -(-loop.times // depth)
    yield replace(loop, body=body, times=pairs, limit=limit, rounds=None, label=label)
    if loop.rounds:
        yield words.computing(loop.rounds, words.same, times, label=loop.label)


def _seat(step: Dispatch, stages: Sequence[Sequence[Seat]]) -> Seat:
    """Where a launch's lanes are on the first axis."""
    if not all(stages):
        raise Untiled(f"{step.label} moves a whole array")
    seats = {each[-1] for each in stages}
    is_across = any(seat.lane not in (None, 0) for each in stages for seat in each[:1])
    if len(seats) != 1 or is_across or (seat := seats.pop()).first is None or seat.stride > 1:
        raise Untiled(f"{step.label} does not work row by row")
    return seat


def _sizes(
    found: Round, device: DeviceInfo, steps: Sequence[Dispatch], reach: int
) -> tuple[int, int]:
    """The rounds of a launch, and its strips."""
    *others, rows = found.shape
    row = math.prod(others) * sum(field.dtype.itemsize for field in found.stencil.fields)
    if math.prod(others) < _LEAST_CELLS:
        raise Untiled("its rows are short")
    near, far = (room // (row * reach) - 2 for room in (_NEAR_BYTES, _FAR_BYTES))
    sweeps = near if near >= _ENOUGH_SWEEPS else min(far, 2 * _ENOUGH_SWEEPS)
    # The rows that two strips leave out must not meet, and should be few.
    sweeps = min(sweeps, _MOST_SWEEPS, rows // (4 * reach * device.cpu_cores))
    if (depth := sweeps // len(steps)) * len(steps) < _LEAST_SWEEPS:
        raise Untiled("too few of its rows fit the cache")
    # Ctrl-C waits for a strip.
    wanted = depth * sum(work(step).most for step in steps) // (4 * CORE_SLICE_NODES)
    each = min(1 + wanted // device.cpu_cores, rows // (4 * reach * sweeps * device.cpu_cores))
    return depth, each * device.cpu_cores


@lru_cache(64)
def _program(sweeps: tuple[_Sweep, ...]) -> Program:
    whole, added = Whole(), []

    def given(name: str) -> Expr:
        return cast(scalar(whole.scalar(name).name), I64)

    for sweep in sweeps:
        added.append((whole.add(sweep.part)[0], given("first"), given("count")))
    rows, reach, times, depth, second = map(given, ("rows", "reach", "times", "depth", "second"))
    strip, strips, is_second = cast(GIDS[0], I64), cast(LANE_COUNTS[0], I64), apply("ne", second, 0)
    done = apply("mul", cast(_ROUND_INDEX, I64), depth)
    low, high, slope, rounds, step, turn = (
        variable(name, I64) for name in ("low", "high", "slope", "rounds", "step", "turn")
    )
    body = []
    for place, (sweep, (own, first, count)) in enumerate(zip(sweeps, added, strict=True)):
        before = apply("add", apply("mul", turn, len(sweeps)), place)
        row, left_out = apply("sub", step, apply("mul", before, reach)), apply("mul", before, slope)
        lane = variable(f"row{place}", I64)
        # The rows before the first strip are those after the last.
        wrapped = apply("select", apply("lt", row, 0), apply("add", row, rows), row)
        tests = [apply("ge", row, apply("add", low, left_out)), apply("ge", lane, 0)]
        tests += apply("lt", row, apply("sub", high, left_out)), apply("lt", lane, count)
        values = dict.fromkeys(GIDS, number(0)) | dict.fromkeys(LANE_COUNTS, number(1))
        values[_ROUND_INDEX] = cast(apply("add", done, turn), U32)
        if sweep.lane is not None:
            values |= {GIDS[sweep.lane]: cast(lane, U32), LANE_COUNTS[sweep.lane]: cast(count, U32)}
        body += [
            Node.let(lane.name, apply("sub", wrapped, first)),
            Node.if_then(all_of(tests), substituted(own, values)),
        ]
    start, end = (apply("div", apply("mul", apply("add", strip, k), rows), strips) for k in (0, 1))
    lag = apply("mul", apply("mul", rounds, 2 * len(sweeps)), reach)
    turns = Node.loop(turn.name, number(0, I64), rounds, body)
    program = whole.program(
        [
            Node.let(low.name, start),
            Node.let(high.name, apply("select", is_second, start, end)),
            Node.let(slope.name, apply("select", is_second, apply("neg", reach), reach)),
            Node.let(rounds.name, apply("min", depth, apply("sub", times, done))),
            Node.loop(step.name, low, apply("add", high, lag), [turns]),
        ],
        (1, 1, 1),
    )
    # `read_round` has refused arrays that overlap.
    unaliased = tuple([buffer.name for buffer in program.bound_buffers])
    return changed(program, lowered=Lowered(unaliased, is_tiled=True))
