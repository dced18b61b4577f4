"""The sequence optimiser: groups a plan's launches, and then builds the groups that pay."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from vyre_core.analysis.cost import MOST_ITERATIONS
from vyre_core.analysis.normal_form import in_normal_form
from vyre_core.analysis.propagation import propagated
from vyre_core.ir.program import Program, changed, per_program
from vyre_core.ir.types import DataType
from vyre_core.plan import words
from vyre_core.plan.builtins import fill_program
from vyre_core.plan.device import DeviceInfo
from vyre_core.plan.log import MOST_TIMES
from vyre_core.plan.plan import Dispatch, Loop, Plan, PlanStep
from vyre_core.schedule.budget import Budget
from vyre_core.schedule.combine import fused, repeated
from vyre_core.schedule.costs import expected_rounds, rounds_in_a_launch
from vyre_core.schedule.device_scalars import loading_scalars
from vyre_core.schedule.fusion import Fusable, Group, Rounds, fusable


class _Repeat(NamedTuple):
    """A repeat that stays one, and its steps in groups."""

    loop: Loop
    body: list[_Item]


class _Slices(NamedTuple):
    """A repeat that runs in registers, in launches of `rounds` each."""

    whole: Group
    rounds: int


_Item: TypeAlias = Dispatch | Group | _Repeat | _Slices


def optimise(plan: Plan, device: DeviceInfo, runs: int) -> tuple[Plan, float]:
    """A plan with the same effects, for so many `runs`, and the runs that would pay for more."""
    grouping = _Grouping(device)
    items = grouping.sequence(plan.steps)
    budget = Budget(_launches(items, 1), device, runs)
    steps = tuple(_built(items, budget, grouping.notes))
    is_lone = len(plan.steps) == 1 and isinstance(plan.steps[0], Dispatch)
    notes = plan.notes if is_lone else (*plan.notes, *dict.fromkeys(grouping.notes))
    return replace(plan, steps=steps, notes=notes), budget.payback


class _Grouping:
    def __init__(self, device: DeviceInfo) -> None:
        self._device = device
        self._known: dict[object, Fusable | str] = {}
        self.notes: list[str] = []

    def sequence(self, steps: Sequence[PlanStep]) -> list[_Item]:
        items: list[_Item] = []
        for step in steps:
            for item in self._loop(step) if isinstance(step, Loop) else [self._launch(step)]:
                last = items[-1] if items else None
                if not (isinstance(item, Group) and isinstance(last, Group)):
                    items.append(item)
                elif reason := last.objection(item):
                    self.notes.append(f"{item.label} is not fused with {last.label}: {reason}.")
                    items.append(item)
                else:
                    last.absorb(item)
        return items

    def _launch(self, step: Dispatch) -> _Item:
        if step.program._assumed.is_tiled:
            return step
        if step.lanes == words.ONE_LANE:
            # One lane may fuse with the step that stores its scalar, so it loads that in its turn.
            step = loading_scalars(step)
        if (known := self._known.get(key := step.structure)) is None:
            known = self._known[key] = fusable(step)
        if isinstance(known, Fusable):
            return Group.of(step, known)
        if not step.notes:  # So far only core's own launches have any.
            self.notes.append(f"{step.label} is not fused: {known}.")
        return step

    def _loop(self, loop: Loop) -> list[_Item]:
        body = self.sequence(loop.body)
        is_tiled = any(isinstance(s, Dispatch) and s.program._assumed.is_tiled for s in loop.body)
        if loop.flag or loop.is_when or is_tiled:
            return [_Repeat(loop, body)]
        items = [self._repeat(replace(loop, rounds=None), body)] if body else []
        if loop.rounds:
            fill, times = fill_program(DataType.U32), loop.limit or loop.times
            count = Dispatch(fill, (loop.rounds,), words.ONE_LANE, (times,), None, loop.label)
            items.append(self._launch(count))
        return items

    def _repeat(self, loop: Loop, body: list[_Item]) -> _Item:
        group = body[0]
        if len(body) > 1 or not isinstance(group, Group):
            reason = "its steps do not fuse into one"
        elif group.has_checked_rounds:
            reason = "it holds a repeat that is checked as it runs"
        elif name := group.shared_write():
            reason = (
                f"several lanes write one element of {name!r}, and must do so a round at a time"
            )
        elif (
            rounds := rounds_in_a_launch(self._device, math.prod(group.lanes), group.nodes_run)
        ) < 2:
            is_bounded = group.nodes_run < MOST_ITERATIONS
            reason = (
                "one round takes too long" if is_bounded else "it has a loop of no constant length"
            )
        else:
            whole = group.repeated(loop)
            rounds = min(rounds, MOST_TIMES // group.checks) if group.checks else rounds
            return whole if loop.times <= rounds and not loop.limit else _Slices(whole, rounds)
        self.notes.append(f"{loop.label} does not run in registers: {reason}.")
        return _Repeat(loop, body)


def _launches(items: Sequence[_Item], count: int) -> Iterator[tuple[Group | Dispatch, int]]:
    for item in items:
        if isinstance(item, _Repeat):
            yield from _launches(item.body, count * expected_rounds(item.loop))
        else:
            yield item.whole if isinstance(item, _Slices) else item, count


def _built(items: Sequence[_Item], budget: Budget, notes: list[str]) -> Iterator[PlanStep]:
    for item in items:
        group = item.whole if isinstance(item, _Slices) else item
        if isinstance(group, Dispatch):
            yield group
        elif isinstance(group, _Repeat):
            yield replace(group.loop, body=tuple(_built(group.body, budget, notes)))
        elif group.is_one_launch:
            yield group.members[0][0]
        elif budget.refuses(group):
            reason = "compiling them as one would take longer than it saves"
            notes.append(f"{group.label} is not fused with the steps before it: {reason}.")
            yield from (member[0] for member in group.members)
        elif isinstance(item, _Slices):
            yield from _slices(group, item.rounds)
        else:
            yield _finished(_launch(group))


def _launch(group: Group) -> Dispatch:
    steps = [
        repeated(_launch(member.group), member.loop.times)
        if isinstance(member, Rounds)
        else replace(member[0], program=member[1].program, views=member[1].views)
        for member in group.members
    ]
    return fused(steps) if len(steps) > 1 else steps[0]


def _slices(whole: Group, rounds: int) -> Iterator[PlanStep]:
    (member,) = whole.members
    assert isinstance(member, Rounds)
    step, loop = _launch(member.group), member.loop
    rounds = min(rounds, loop.times)
    body = (_finished(repeated(step, rounds, 0, rounds)),)
    if loop.limit and loop.spare:
        counts = [loop.spare.part(place, 1) for place in range(4)]
        formulas = words.quotient, words.remainder, words.rounded_down
        yield from (
            words.computing(word, formula, loop.limit, rounds, label=loop.label)
            for word, formula in zip(counts, formulas, strict=False)
        )
        yield replace(loop, body=body, limit=counts[0], spare=counts[3])
        yield _finished(repeated(step, counts[1], counts[2]))
        return
    slices, rest = divmod(loop.times, rounds)
    yield replace(loop, body=body, times=slices)
    if rest:
        yield _finished(repeated(step, rest, loop.times - rest))


def _finished(step: Dispatch) -> Dispatch:
    return replace(step, program=_normal(step.program))


@per_program
def _normal(program: Program) -> Program:
    """What is made of programs in normal form is in it too, however large it is."""
    return in_normal_form(changed(program, body=propagated(program.body)))
