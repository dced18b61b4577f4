"""On a CPU, runs a repeat of small steps as one thread, with no launch or wait between them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from vyre_core.ir.declarations import BufferDecl
from vyre_core.ir.node import Node
from vyre_core.ir.program import Program, changed, per_program
from vyre_core.ir.rewrite import substituted
from vyre_core.ir.terms import U32, apply, lane_value, load, number, scalar, variable
from vyre_core.lower.extend import is_normal
from vyre_core.plan.device import DeviceInfo
from vyre_core.plan.plan import Dispatch, Loop, PlanStep, in_rounds
from vyre_core.schedule.aliases import aliased
from vyre_core.schedule.combine import Bindings, Part, Whole
from vyre_core.schedule.costs import (
    Work,
    expected_rounds,
    rounds_on_one_core,
    speeds,
    suits_one_core,
    work,
)

_ONE = (1, 1, 1)
# Each step's code is repeated in the one launch, and compile time grows faster than its size.
_MOST_STEPS, _MOST_NODES = 16, 8000
# A device may allow no more than 1 KiB of arguments.
_MOST_BUFFERS, _MOST_SCALARS = 28, 48
# Past this many repeats in a plan, each must save more than its compiling takes.
_FREE_REPEATS = 8


def on_one_core(steps: Sequence[PlanStep], device: DeviceInfo, runs: int) -> tuple[PlanStep, ...]:
    """Lowered steps with the same effects, for a plan that will run so many times."""
    is_free = sum(isinstance(step, Loop) for step in steps) <= _FREE_REPEATS
    made: list[PlanStep] = []
    for step in steps:
        if isinstance(step, Loop):
            saving = runs * expected_rounds(step) * len(step.body) * speeds(device).launch
            joined = _joined(step, device) if is_free or saving > speeds(device).compile else None
            step = (
                joined[0]
                if joined
                else replace(
                    step, body=on_one_core(step.body, device, runs * expected_rounds(step))
                )
            )
        made.append(step)
    return tuple(made)


def _joined(loop: Loop, device: DeviceInfo) -> tuple[PlanStep, Work] | None:
    # The host tells from the flag whether to go on, so the count must not land on it.
    if not 1 <= len(loop.body) <= _MOST_STEPS or (
        loop.flag and loop.rounds and loop.flag.overlaps(loop.rounds)
    ):
        return None
    steps, costs = [], []
    for step in loop.body:
        found = (
            _joined(step, device)
            if isinstance(step, Loop)
            else (step, work(step))
            if is_normal(step)
            else None
        )
        if (
            found is None
            or not isinstance(found[0], Dispatch)
            or not suits_one_core(device, found[1])
        ):
            return None
        steps.append(found[0])
        costs.append(found[1])
    bindings = Bindings()
    parts = tuple(map(bindings.part, steps))
    # With a count that the host does not know, it goes on while a launch asks for another.
    again = loop.spare.part(0, 1) if loop.spare and loop.limit else None
    words = (loop.flag, loop.rounds, loop.stop, loop.limit, again)
    places = [word and bindings.place(word) for word in words]
    scalars = [value for step in steps for value in step.scalars]
    if (
        sum(step.program.size for step in steps) > _MOST_NODES
        or len(bindings.views) > _MOST_BUFFERS
        or len(scalars) > _MOST_SCALARS
    ):
        return None
    cost = Work(*map(sum, zip(*costs, strict=True)))
    rounds = min(loop.times, rounds_on_one_core(cost.most))
    is_sliced, labels = rounds < loop.times, " + ".join(step.label for step in steps)
    if loop.is_when and loop.limit:
        program, label = _chosen(parts, bindings.place(loop.limit)), f"{loop.label} of [{labels}]"
    else:
        scalars += loop.times, rounds, rounds if is_sliced else 0
        most = ("up to " if loop.flag or is_sliced else "") + in_rounds(rounds)
        program, label = _looped(parts, *places), f"{most} on one core of [{labels}]"
    launch = Dispatch(program, tuple(bindings.views), _ONE, tuple(scalars), None, label)
    launch = replace(launch, program=_knowing(launch.program, aliased(launch)))
    whole = replace(loop, body=(launch,), times=-(-loop.times // rounds), rounds=None)
    whole = replace(whole, flag=again or loop.flag, limit=None)
    return whole if is_sliced else launch, Work(*(nodes * loop.times for nodes in cost))


@lru_cache(256)
def _chosen(parts: tuple[Part, ...], flag_at: int) -> Program:
    """The parts, if a flag is set."""
    whole = Whole()
    body = [node for part in parts for node in whole.add(part)[0]]
    flag = whole.buffer(BufferDecl.output("when", 0, U32), flag_at)
    return whole.program([Node.if_then(apply("ne", load(flag, number(0)), 0), body)], _ONE)


@lru_cache(256)
def _looped(
    parts: tuple[Part, ...],
    flag_at: int | None,
    count_at: int | None,
    stop_at: int | None,
    limit_at: int | None,
    again_at: int | None,
) -> Program:
    """The parts in a loop that tests the flag and counts its rounds.

    It has three further scalars: a launch runs at most `rounds` of the `times` rounds, from
    `round_index * stride` on.
    """
    whole, zero, counter, round_index = (
        Whole(),
        number(0),
        variable("round"),
        lane_value("round_index"),
    )
    body = [
        *substituted(
            [node for part in parts for node in whole.add(part)[0]], {round_index: counter}
        )
    ]
    times, rounds, stride = (
        scalar(whole.scalar(name).name) for name in ("times", "rounds", "stride")
    )
    before = []
    if limit_at is not None:
        limit = whole.buffer(BufferDecl.output("limit", 0, U32), limit_at)
        before.append(Node.let("limited", apply("min", times, load(limit, zero))))
        times = variable("limited")
    first, done = apply("mul", round_index, stride), apply("add", counter, 1)
    is_last, leave = apply("eq", done, times), [Node.break_()]
    if flag_at is not None:
        flag = whole.buffer(BufferDecl.output("flag", 0, U32), flag_at)
        body.insert(0, Node.store(flag.name, zero, zero))
        is_last = apply("or_", is_last, apply("eq", load(flag, zero), zero))
    if stop_at is not None:
        failed = whole.buffer(BufferDecl.output("failed", 0, U32), stop_at)
        is_last = apply("or_", is_last, apply("ne", load(failed, zero), zero))
    if count_at is not None:
        count = whole.buffer(BufferDecl.output("rounds", 0, U32), count_at)
        leave.insert(0, Node.store(count.name, zero, done))
        if limit_at is not None:
            before.append(Node.if_then(apply("eq", times, 0), [Node.store(count.name, zero, zero)]))
    if again_at is not None:
        again = whole.buffer(BufferDecl.output("again", 0, U32), again_at)
        before.append(Node.store(again.name, zero, times))
        leave.insert(0, Node.store(again.name, zero, zero))
    stop = apply("add", first, apply("min", rounds, apply("sub", times, first)))
    loop = Node.loop(counter.name, first, stop, [*body, Node.if_then(is_last, leave)])
    return whole.program([*before, loop], _ONE)


@per_program
def _knowing(program: Program, overlapping: frozenset[str]) -> Program:
    unaliased = [buffer.name for buffer in program.buffers if buffer.name not in overlapping]
    return changed(program, lowered=program._assumed._replace(unaliased=tuple(unaliased)))
