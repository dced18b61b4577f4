"""On a CPU, runs several rounds in one pass over a grid, each sweep a few rows behind the last.

A row here is all the cells at one place on the first axis. A thread takes a strip of rows, and each
sweep leaves out some more at both ends, for which it lacks its neighbours' results. A second launch
does those. So the rows stay in the cache, nothing is done twice, and no copy is needed.

With `while_set`, a round may start only once the one before it has set the flag, in any row. So one
thread first runs a low strip, the probe, a round at a time while that happens there. The other
strips then run as many rounds. The next probe lies where the last round has set the flag.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import NamedTuple

from vyre_core.analysis.uniformity import GIDS, LANE_COUNTS
from vyre_core.ir.declarations import BufferDecl
from vyre_core.ir.expr import Expr, typed
from vyre_core.ir.node import TOTALS, UNCHECKED, Node, statements
from vyre_core.ir.program import Lowered, Program, changed
from vyre_core.ir.rewrite import Body, rewrite, substituted
from vyre_core.ir.terms import (
    I64,
    TRUE,
    U32,
    all_of,
    apply,
    cast,
    lane_value,
    number,
    scalar,
    variable,
)
from vyre_core.lang.buffers import ReadWrite
from vyre_core.lang.compiler import compile_kernel
from vyre_core.lang.scalars import u32
from vyre_core.lower.passes import on_its_own_axes
from vyre_core.plan import words
from vyre_core.plan.device import DeviceInfo
from vyre_core.plan.plan import (
    MOST_ROUNDS,
    Dispatch,
    Loop,
    PlanStep,
    Scalar,
    View,
    dispatches,
    in_rounds,
    uses,
)
from vyre_core.schedule.combine import Bindings, Part, Whole
from vyre_core.schedule.costs import CORE_SLICE_NODES, work
from vyre_core.tiling.rounds import Round, steps_of
from vyre_core.tiling.stages import Seat
from vyre_core.tiling.stencil import Untiled, reads

_ROUND_INDEX = lane_value("round_index")

# Grids within this stay in the last cache anyway. The rows between a thread's first and its last
# sweep should fit its own cache or, failing that, its share of the last one.
_CACHED_BYTES, _NEAR_BYTES, _FAR_BYTES = 12 << 20, 400 << 10, 4 << 20
_LEAST_SWEEPS, _ENOUGH_SWEEPS, _MOST_SWEEPS = 3, 6, 24
# A shorter row takes less time than starting on it does.
_LEAST_CELLS = 512

# The launches of a wave.
_PROBE, _STRIPS, _BETWEEN = range(3)
# The words of a repeat with a flag: the rounds that are done, those that the probe has run, the
# row at its middle, one more than a row in which the last round has set the flag, and a flag.
_DONE, _ROUNDS, _MIDDLE, _SET_IN, _GOES_ON = range(_WORDS := 5)


class _Sweep(NamedTuple):
    """A lowered launch, whose lanes along the axis `lane` are rows. With none, it is in one."""

    part: Part
    lane: int | None


def is_large(loop: Loop) -> bool:
    """Whether a repeat's arrays are too large to stay in the cache."""
    return sum({view.address: view.nbytes for view, _ in uses([loop])}.values()) > _CACHED_BYTES


def in_waves(loop: Loop, found: Round, device: DeviceInfo) -> Iterator[PlanStep]:
    """Steps with the repeat's effects. Raises `Untiled` if it does not suit."""
    steps, axis, rows = list(dispatches(loop.body)), found.stencil.axes - 1, found.shape[-1]
    for step in steps:
        if step.log or step.program.ops & TOTALS:
            what = (
                "has an index that may fall outside, or an assert"
                if step.log
                else "adds to a total"
            )
            raise Untiled(f"{step.label} {what}, which a CPU does not tile")
    seats = [*map(_seat, steps, found.seats)]
    reach = max(1, *(abs(at[axis]) for stage in found.stencil.stages for _, at in reads(stage)))
    depth, strips = _sizes(found, device, steps, reach)
    bindings, sweeps, scalars = Bindings(), [], list[Scalar]()
    for step, (lane, first, *_) in zip(steps, seats, strict=True):
        lowered = on_its_own_axes(step, device)
        sweeps.append(_Sweep(bindings.part(lowered), lane))
        scalars += *lowered.scalars, first or 0, 1 if lane is None else step.lanes[lane]
    assert loop.spare or not loop.flag
    state = loop.spare.part(0, _WORDS) if loop.flag and loop.spare else None
    places = (bindings.place(loop.flag), bindings.place(state)) if loop.flag and state else None
    program, times = _program(tuple(sweeps), places), loop.limit or loop.times
    height = 2 * reach * depth * len(steps) if state else 0
    label = f"up to {in_rounds(depth)} in waves of [{steps_of(loop)}]"

    def launch(kind: int, threads: int, note: str) -> Dispatch:
        given = *scalars, rows, reach, times, depth, strips, height, kind
        made = Dispatch(program, tuple(bindings.views), (threads, 1, 1), given, None, label)
        return replace(made, notes=(note,), origin=made)

    body = (
        launch(_STRIPS, strips, "a strip of rows each"),
        launch(_BETWEEN, strips + bool(state), "the rows between the strips"),
    )
    if state:
        probe = launch(_PROBE, 1, "the probe, which finds how many rounds can run")
        yield from _tested(loop, found, state, (probe, *body))
        return
    limit = loop.spare and loop.limit and loop.spare.part(0, 1)
    if limit:
        yield words.computing(limit, words.parts, times, depth, label=loop.label)
    label, pairs = f"{loop.label}, tiled, with two launches as a round", -(-loop.times // depth)
    yield replace(loop, body=body, times=pairs, limit=limit, rounds=None, label=label)
    if loop.rounds:
        yield words.computing(loop.rounds, words.same, times, label=loop.label)


def _tested(loop: Loop, found: Round, state: View, wave: Sequence[Dispatch]) -> Iterator[PlanStep]:
    """A repeat with `while_set`, as one of waves."""
    assert loop.flag is not None
    stores = statements(found.stencil.whole.body)
    value = next(node.args[-1].bits for node in stores if node.name == found.stencil.flag)
    for word, start in ((_DONE, 0), (_MIDDLE, found.shape[-1] // 2), (_SET_IN, 0)):
        yield words.computing(state.part(word, 1), words.same, start, label=loop.label)
    scalars, label = (loop.limit or loop.times, value), f"{loop.label}, counting"
    count = Dispatch(_counting(), (state, loop.flag), words.ONE_LANE, scalars, None, label)
    label = f"{loop.label}, tiled in waves"
    yield Loop((*wave, count), MOST_ROUNDS, state.part(_GOES_ON, 1), None, label, loop.stop)
    if loop.rounds:
        yield words.computing(loop.rounds, words.same, state.part(_DONE, 1), label=loop.label)


@cache
def _counting() -> Program:
    def count_rounds(state: ReadWrite[u32], flag: ReadWrite[u32], times: u32, value: u32) -> None:
        done, set_in = state[_DONE] + state[_ROUNDS], state[_SET_IN]
        if done != 0:
            flag[0] = value if set_in != 0 else 0
        state[_DONE], state[_MIDDLE], state[_SET_IN] = done, set_in - 1, 0
        state[_GOES_ON] = u32(set_in != 0 and done < times)

    program = compile_kernel(count_rounds, None, U32, is_checked=False).program
    return changed(program, lowered=Lowered(is_tiled=True))


def _seat(step: Dispatch, stages: Sequence[Sequence[Seat]]) -> Seat:
    """Where a launch's lanes are on the first axis."""
    if not all(stages):
        raise Untiled(f"{step.label} moves a whole array")
    seats = {each[-1] for each in stages}
    is_across = any(seat.lane not in (None, 0) for each in stages for seat in each[:1])
    if len(seats) != 1 or is_across or (seat := seats.pop()).first is None or seat.stride > 1:
        raise Untiled(f"{step.label} stores to two rows, across rows, or to a row that varies")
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
def _program(sweeps: tuple[_Sweep, ...], places: tuple[int, int] | None) -> Program:
    """With `while_set`, `places` are the bindings of the flag and of the repeat's words."""
    whole, added = Whole(), []

    def given(name: str) -> Expr:
        return cast(scalar(whole.scalar(name).name), I64)

    for sweep in sweeps:
        added.append((whole.add(sweep.part)[0], given("first"), given("count")))
    names = "rows", "reach", "times", "depth", "strips", "height", "kind"
    rows, reach, times, depth, strips, height, kind = map(given, names)
    low, high, slope, lag, most, done, shift, step, turn = (
        variable(name, I64)
        for name in ("low", "high", "slope", "lag", "most", "done", "shift", "step", "turn")
    )
    is_probe, is_between = (apply("eq", kind, each) for each in (_PROBE, _BETWEEN))
    flag = _Flag(whole, places, is_probe, most) if places else None
    body = []
    for place, (sweep, (own, first, count)) in enumerate(zip(sweeps, added, strict=True)):
        before = apply("add", apply("mul", turn, len(sweeps)), place)
        row, left_out = apply("sub", step, apply("mul", before, lag)), apply("mul", before, slope)
        lane, moved = variable(f"row{place}", I64), apply("add", row, shift)
        # The rows before the first are those after the last.
        moved = apply("select", apply("lt", moved, 0), apply("add", moved, rows), moved)
        moved = apply("select", apply("lt", moved, rows), moved, apply("sub", moved, rows))
        tests = [apply("ge", row, apply("add", low, left_out)), apply("ge", lane, 0)]
        tests += apply("lt", row, apply("sub", high, left_out)), apply("lt", lane, count)
        values = dict.fromkeys(GIDS, number(0)) | dict.fromkeys(LANE_COUNTS, number(1))
        values[_ROUND_INDEX] = cast(apply("add", done, turn), U32)
        if sweep.lane is not None:
            values |= {GIDS[sweep.lane]: cast(lane, U32), LANE_COUNTS[sweep.lane]: cast(count, U32)}
        lanes = substituted(own, values)
        body += [
            Node.let(lane.name, apply("sub", moved, first)),
            Node.if_then(all_of(tests), flag.noted(lanes, turn, moved) if flag else lanes),
        ]
    # The probe is the strip before the first, and has the rows up to its height.
    has_probe = apply("and_", apply("ne", height, 0), apply("ne", kind, _STRIPS))
    strip, others = (
        apply("sub", cast(GIDS[0], I64), cast(has_probe, I64)),
        apply("sub", rows, height),
    )
    start, end = (
        apply("add", height, apply("div", apply("mul", apply("add", strip, k), others), strips))
        for k in (0, 1)
    )
    starts = {
        low: apply("select", apply("lt", strip, 0), 0, start),
        high: apply("select", is_between, low, end),
        slope: apply("select", is_between, apply("neg", reach), reach),
        # In the probe, a sweep ends before the next starts.
        lag: apply("select", is_probe, height, reach),
        done: flag.word(_DONE) if flag else apply("mul", cast(_ROUND_INDEX, I64), depth),
        shift: apply("sub", flag.word(_MIDDLE), apply("div", height, 2))
        if flag
        else number(0, I64),
        most: apply("min", depth, apply("sub", times, done)),
    }
    if flag:
        starts[most] = apply("select", is_probe, starts[most], flag.word(_ROUNDS))
    behind = apply("mul", apply("mul", most, len(sweeps)), apply("add", lag, reach))
    turns = Node.loop(turn.name, number(0, I64), flag.rounds if flag else most, body)
    work = [Node.loop(step.name, low, apply("add", high, behind), [turns])]
    lets = [Node.let(each.name, value) for each, value in starts.items()]
    program = whole.program([*lets, *(flag.around(work) if flag else work)], (1, 1, 1))
    # `read_round` has refused arrays that overlap.
    unaliased = tuple([buffer.name for buffer in program.bound_buffers])
    return changed(program, lowered=Lowered(unaliased, is_tiled=True))


class _Flag:
    """What a thread does in place of setting the flag. It runs `rounds`, of up to `most`."""

    def __init__(self, whole: Whole, places: tuple[int, int], is_probe: Expr, most: Expr) -> None:
        self._flag, self._state = (
            whole.buffer(BufferDecl.output(name, 0, U32), place).name
            for name, place in zip(("flag", "state"), places, strict=True)
        )
        self._is_probe, self._most = is_probe, most
        self.rounds, self._set_in = variable("rounds", I64), variable("set_in")

    def word(self, place: int) -> Expr:
        return cast(typed("masked_load", U32, (number(place), TRUE), self._state), I64)

    def noted(self, sweep: Body, turn: Expr, row: Expr) -> Body:
        """A row's statements, in which setting the flag allows the round after this `turn`."""
        allowed = apply("max", self.rounds, apply("min", apply("add", turn, 2), self._most))
        set_in = Node.assign(self._set_in.name, cast(apply("add", row, 1), U32))
        is_last = apply("eq", apply("add", turn, 1), self.rounds)
        notes = [Node.assign(self.rounds.name, allowed), Node.if_then(is_last, [set_in])]
        return rewrite(
            sweep, None, lambda n: notes if (n.op, n.name) == ("store", self._flag) else [n]
        )

    def around(self, work: Sequence[Node]) -> list[Node]:
        first = apply("select", self._is_probe, apply("min", self._most, 1), self._most)
        ran = Node.store(self._state, number(_ROUNDS), cast(self.rounds, U32))
        set_in = Node.atomic("max", self._state, number(_SET_IN), self._set_in)
        return [
            Node.let(self.rounds.name, first),
            Node.let(self._set_in.name, number(0)),
            *work,
            Node.if_then(self._is_probe, [replace(ran, mode=UNCHECKED)]),
            replace(set_in, mode=UNCHECKED),
        ]
