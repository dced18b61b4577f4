"""On a GPU, runs several lowered steps and their repeats as one launch of a team of threads.

The team's threads share out the threads that each step's own launch would have had, and a barrier
across the team stands where a launch would have ended.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import count
from typing import NamedTuple, TypeAlias

from vyre_core.analysis.normal_form import can_lose_returns, unused_name
from vyre_core.analysis.uniformity import GIDS, LANE_COUNTS, groups_covering, lane_values
from vyre_core.ir.declarations import BufferDecl
from vyre_core.ir.expr import Expr
from vyre_core.ir.node import ROLLED, Node
from vyre_core.ir.program import Program, changed, per_program
from vyre_core.ir.rewrite import substituted, without_returns
from vyre_core.ir.terms import (
    BOOL,
    TRUE,
    U32,
    all_of,
    apply,
    lane_value,
    load,
    number,
    scalar,
    variable,
)
from vyre_core.plan.device import axes_of, grid_for
from vyre_core.plan.plan import Dispatch, Loop, PlanStep, Scalar, dispatches
from vyre_core.schedule.combine import Bindings, Part, Whole
from vyre_core.schedule.costs import may_be_slow

_ZERO, _ROUND_INDEX = number(0), lane_value("round_index")
_THREAD, _TEAM = GIDS[0], LANE_COUNTS[0]

# A repeat without a flag lets the device end it only after this many quick rounds. Any repeat
# looks as often whether a lane has failed.
_QUICK_ROUNDS = 64
_MOST_UNROLLED_ZEROS = 64


class _Launch(NamedTuple):
    part: Part
    axes: int
    limit: int | None


class _Repeat(NamedTuple):
    body: tuple[_Shape, ...]
    flag: int | None
    rounds: int | None
    stop: int | None
    is_quick: bool
    limit: int | None


class _When(NamedTuple):
    body: tuple[_Shape, ...]
    flag: int


# All that the team's program depends on: no size, count or address.
_Shape: TypeAlias = _Launch | _Repeat | _When


def needs_a_workgroup(program: Program) -> bool:
    """Whether each of a program's workgroups must be one of the team's."""
    return "barrier" in program.ops or program.workgroup_bytes > 0


def can_join_a_team(step: Dispatch) -> bool:
    """Whether `as_team` takes the step."""
    return not step.native and can_lose_returns(step.program)


def threads_of(step: Dispatch) -> int:
    """The threads that a step has work for."""
    program = step.program
    if not program.runs_whole_workgroups and not program.workgroup_bytes:
        return math.prod(step.lanes)
    return math.prod((*grid_for(step.lanes, program.workgroup), *program.workgroup))


def as_team(steps: Sequence[PlanStep], workgroup: int, workgroups: int = 1) -> Dispatch:
    """One launch for all the steps. Any number of workgroups will do, if all run at once.

    A step that `needs_a_workgroup` must have that many lanes in it. No step has 2^31 threads.
    Outside their own repeats, the steps see the round that the launch is given.
    """
    bindings = Bindings()
    scalars: list[Scalar] = []

    def shape(step: PlanStep) -> _Shape:
        if isinstance(step, Loop) and step.is_when and step.limit:
            return _When(tuple(map(shape, step.body)), bindings.place(step.limit))
        if isinstance(step, Loop):
            scalars.append(step.times)
            words = (step.flag, step.rounds, step.stop, step.limit)
            flag, rounds, stop, limit = (word and bindings.place(word) for word in words)
            is_quick = not step.flag and not any(map(may_be_slow, dispatches(step.body)))
            # An inner repeat might take every turn at which an outer one could be stopped.
            is_quick &= not (step.stop and any(isinstance(inner, Loop) for inner in step.body))
            return _Repeat(tuple(map(shape, step.body)), flag, rounds, stop, is_quick, limit)
        axes = axes_of(step.lanes)
        scalars.extend((*step.scalars, *step.lanes[:axes]))
        part = bindings.part(replace(step, program=_to_follow(step.program)))
        return _Launch(part, axes, step.limit and bindings.place(step.limit))

    program = _team(tuple(map(shape, steps)), workgroup)
    label = " + ".join(step.label for step in steps)
    return Dispatch(
        program, tuple(bindings.views), (workgroup * workgroups, 1, 1), tuple(scalars), None, label
    )


@per_program
def _to_follow(program: Program) -> Program:
    return changed(program, body=without_returns(program.body, unused_name(program, "running")))


@lru_cache(256)
def _team(shapes: tuple[_Shape, ...], workgroup: int) -> Program:
    return _Team().program(shapes, workgroup)


class _Team:
    def __init__(self) -> None:
        self._whole = Whole()
        self._numbers = count()
        self._aliased: set[str] = set()

    def program(self, shapes: Sequence[_Shape], workgroup: int) -> Program:
        body = [Node.let("quick_rounds", _ZERO), *self._sequence(shapes, _ROUND_INDEX)]
        program = self._whole.program(body, (workgroup, 1, 1))
        # Between steps lies a barrier, so only what overlaps within one step counts.
        unaliased = [b.name for b in program.bound_buffers if b.name not in self._aliased]
        return changed(program, lowered=program._assumed._replace(unaliased=tuple(unaliased)))

    def _sequence(self, shapes: Sequence[_Shape], round_index: Expr) -> list[Node]:
        made: list[Node] = []
        for place, shape in enumerate(shapes):
            made += [Node("grid_barrier")] if place else []
            if isinstance(shape, _When):
                is_set = apply("ne", load(self._word("when", shape.flag), _ZERO), 0)
                made.append(Node.if_then(is_set, self._sequence(shape.body, round_index)))
            elif isinstance(shape, _Repeat):
                made += self._repeat(shape)
            else:
                made += self._launch(shape, round_index)
        return made

    def _word(self, name: str, binding: int) -> BufferDecl:
        return self._whole.buffer(BufferDecl.output(name, 0, U32), binding)

    def _variable(self, name: str) -> Expr:
        return variable(f"{name}.{next(self._numbers)}")

    def _repeat(self, repeat: _Repeat) -> list[Node]:
        times, done = scalar(self._whole.scalar("times").name), self._variable("round")
        is_first, limited = apply("eq", _THREAD, 0), []
        if repeat.limit is not None:
            lowered = apply("min", times, load(self._word("limit", repeat.limit), _ZERO))
            times = self._variable("times")
            limited.append(Node.let(times.name, lowered))
        flag = "" if repeat.flag is None else self._word("flag", repeat.flag).name
        made = (
            [Node.if_then(is_first, [Node.store(flag, _ZERO, _ZERO)]), Node("grid_barrier")]
            if flag
            else []
        )
        body = [*self._sequence(repeat.body, done), Node.assign(done.name, apply("add", done, 1))]
        remains, again = apply("lt", done, times), variable(f"again.{next(self._numbers)}", BOOL)
        if repeat.is_quick:
            quick = variable("quick_rounds")
            body += [
                Node.assign(quick.name, apply("add", quick, 1)),
                Node.if_then(
                    apply("ne", apply("rem", quick, _QUICK_ROUNDS), 0),
                    [
                        Node("grid_barrier"),
                        Node.if_then_else(remains, [Node.continue_()], [Node.break_()]),
                    ],
                ),
            ]
        if repeat.stop is not None:
            failed, word = self._variable("failed"), self._variable("word")
            look = [
                Node.atomic(
                    "load", self._word("failed", repeat.stop).name, _ZERO, result=word.name
                ),
                Node.assign(failed.name, word),
            ]
            is_due = TRUE if repeat.is_quick else apply("eq", apply("rem", done, _QUICK_ROUNDS), 0)
            body += [Node.let(failed.name, _ZERO), Node.if_then(is_due, look)]
            remains = apply("and_", remains, apply("eq", failed, 0))
        body += [
            Node("next_round", flag, (remains,), (), again.name),
            Node.if_then(apply("not_", again), [Node.break_()]),
        ]
        start, loop = Node.let(done.name, _ZERO), Node.while_(TRUE, body)
        if limited:
            made = [*limited, start, Node.if_then(apply("ne", times, 0), [*made, loop])]
        else:
            made += [start, loop]
        if repeat.rounds is not None:
            made.append(
                Node.if_then(
                    is_first, [Node.store(self._word("rounds", repeat.rounds).name, _ZERO, done)]
                )
            )
        return made

    def _launch(self, launch: _Launch, round_index: Expr) -> list[Node]:
        program, whole = launch.part.program, self._whole
        body, unbound = whole.add(launch.part)
        for buffer, binding in zip(program.bound_buffers, launch.part.bindings, strict=True):
            if buffer.name not in program._assumed.unaliased:
                self._aliased.add(whole.buffer(buffer, binding).name)
        counts = [scalar(whole.scalar(f"threads_{axis}").name) for axis in "xyz"[: launch.axes]]
        counts += [number(1)] * (3 - launch.axes)
        made = []
        if launch.limit is not None:
            limited = apply("min", counts[0], load(self._word("limit", launch.limit), _ZERO))
            counts[0] = self._variable("limited")
            made.append(Node.let(counts[0].name, limited))
        thread = self._variable("thread")
        gids, total = _places(program, thread, counts)
        values = lane_values(gids, counts, program.workgroup) | {_ROUND_INDEX: round_index}
        runs = TRUE
        if program.workgroup_bytes and not program.runs_whole_workgroups:
            runs = all_of(apply("lt", *pair) for pair in zip(gids, counts, strict=True))
        each = [
            node
            for buffer in unbound
            for node in self._zeroed(buffer, math.prod(program.workgroup))
        ]
        each += [Node.barrier()] if program.workgroup_bytes else []
        each.append(Node.if_then(runs, substituted(body, values)))
        # The team's next workgroup has the same workgroup memory.
        each += [Node.barrier()] if needs_a_workgroup(program) else []
        each.append(Node.assign(thread.name, apply("add", thread, _TEAM)))
        loop = replace(Node.while_(apply("lt", thread, total), each), mode=ROLLED)
        return [*made, Node.let(thread.name, _THREAD), loop]

    def _zeroed(self, buffer: BufferDecl, workgroup: int) -> list[Node]:
        length, zero, is_shared = (
            buffer.count or 0,
            number(0, buffer.dtype),
            buffer.kind == "workgroup",
        )
        first, stride = (lane_value("local_id_x"), workgroup) if is_shared else (_ZERO, 1)

        def store(place: Expr) -> Node:
            return Node.store(buffer.name, apply("add", apply("mul", place, stride), first), zero)

        if (stores := -(-length // stride)) <= _MOST_UNROLLED_ZEROS:
            return [store(number(place)) for place in range(stores)]
        counter = self._variable("zeroed")
        return [Node.loop(counter.name, _ZERO, number(stores), [store(counter)])]


def _places(program: Program, thread: Expr, counts: Sequence[Expr]) -> tuple[list[Expr], Expr]:
    """The gids of one of a step's threads, and the number of those."""
    is_grouped = program.runs_whole_workgroups or program.workgroup_bytes
    sizes = program.workgroup if is_grouped else (1, 1, 1)
    size = math.prod(sizes)
    groups = [groups_covering(total, each) for total, each in zip(counts, sizes, strict=True)]
    total = apply("mul", apply("mul", apply("mul", groups[0], groups[1]), groups[2]), size)
    if total is apply("mul", groups[0], sizes[0]) and size == sizes[0]:
        return [thread, _ZERO, _ZERO], total
    group, rank, gids = apply("div", thread, size), apply("rem", thread, size), []
    for axis, (along, each) in enumerate(zip(groups, sizes, strict=True)):
        is_last = all(later is number(1) for later in groups[axis + 1 :])
        first = apply("mul", group if is_last else apply("rem", group, along), each)
        gids.append(apply("add", first, apply("rem", rank, each)))
        group, rank = _ZERO if is_last else apply("div", group, along), apply("div", rank, each)
    return gids, total
