"""Makes a failing trial smaller for as long as it still fails."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

from vyre_conformance.fuzz.simplify import Body, fewer_statements, simpler_expressions
from vyre_conformance.fuzz.trial import (
    Action,
    Copy,
    Fill,
    Launch,
    Repeat,
    Swap,
    Trial,
    View,
    When,
    actions,
    programs,
    with_launches,
)
from vyre_conformance.fuzz.usage import names_in, size_of
from vyre_core import InvalidProgram, Program

Steps = tuple[Action, ...]
# Building a program takes time, so a candidate is built only when its turn comes.
Candidate = Callable[[], Trial]


def shrink(trial: Trial, fails: Callable[[Trial], bool], attempts: int, seconds: float) -> Trial:
    """The smallest trial found that `fails`, which must be false of any that races."""
    deadline = time.monotonic() + seconds
    passes = (
        _smaller_sequences,
        partial(_changed_bodies, fewer_statements),
        partial(_changed_bodies, simpler_expressions),
    )
    settled = None
    while settled is not trial:
        settled = trial
        for candidates in passes:
            # A success does not send the search back to candidates like those that failed.
            tried = 0
            pending = candidates(trial)
            while (build := next(pending, None)) and attempts and time.monotonic() < deadline:
                try:
                    candidate = build()
                except InvalidProgram:
                    tried += 1
                    continue
                attempts -= 1
                if fails(candidate):
                    trial = candidate
                    pending = islice(candidates(trial), tried, None)
                else:
                    tried += 1
    return trial


def _smaller_sequences(trial: Trial) -> Iterator[Candidate]:
    if trial.calls > 1:
        yield partial(replace, trial, calls=1)
    for place in range(len(trial.ranges)):
        yield partial(replace, trial, ranges=trial.ranges[:place] + trial.ranges[place + 1 :])
    for steps in _smaller_steps(trial.steps):
        yield partial(replace, trial, steps=steps)
    used = {view.array for view in trial.ranges}
    used.update(name for action in actions(trial.steps) for name in _arrays_of(action))
    if used and len(used) < len(trial.arrays):
        arrays = {name: host for name, host in trial.arrays.items() if name in used}
        yield partial(replace, trial, arrays=arrays)


def _arrays_of(action: Action) -> list[str]:
    views: list[object]
    match action:
        case Launch():
            views = [*action.views, *action.scalars, action.limit]
        case Fill():
            views = [action.view]
        case Copy() | Swap():
            views = [action.src, action.dst]
        case When():
            views = [action.flag]
        case Repeat():
            views = [action.times, action.while_set, action.rounds]
    return [view.array for view in views if isinstance(view, View)]


def _smaller_steps(steps: Steps) -> Iterator[Steps]:
    for place in reversed(range(len(steps))):
        yield steps[:place] + steps[place + 1 :]
    for place, action in enumerate(steps):
        if isinstance(action, Repeat | When):
            yield steps[:place] + action.steps + steps[place + 1 :]
        for smaller in _smaller_actions(action):
            yield (*steps[:place], smaller, *steps[place + 1 :])


def _smaller_actions(action: Action) -> Iterator[Action]:
    if isinstance(action, Repeat):
        counts = [1, 2, 3] if isinstance(action.times, View) else _lower(action.times)
        yield from (replace(action, times=times) for times in counts)
        if action.while_set:
            yield replace(action, while_set=None)
        if action.rounds:
            yield replace(action, rounds=None)
    if isinstance(action, Repeat | When):
        yield from (replace(action, steps=steps) for steps in _smaller_steps(action.steps))
    elif isinstance(action, Launch):
        if action.limit:
            yield replace(action, limit=None)
        if (trimmed := _without_unused(action)) is not action:
            yield trimmed
        lanes = action.lanes or ()
        for axis, count in enumerate(lanes):
            for lower in _lower(count):
                yield replace(action, lanes=(*lanes[:axis], lower, *lanes[axis + 1 :]))


def _lower(count: int) -> list[int]:
    return sorted({lower for lower in (1, count // 8, count // 2) if 0 < lower < count})


def _without_unused(launch: Launch) -> Launch:
    code, used = launch.program, names_in(launch.program)
    buffers = tuple(buffer for buffer in code.buffers if buffer.name in used)
    scalars = tuple(scalar for scalar in code.scalars if scalar.name in used)
    if (buffers, scalars) == (code.buffers, code.scalars):
        return launch
    views = zip(code.bound_buffers, launch.views, strict=True)
    values = zip(code.scalars, launch.scalars, strict=True)
    return replace(
        launch,
        program=replace(code, buffers=buffers, scalars=scalars),
        views=tuple(view for buffer, view in views if buffer.name in used),
        scalars=tuple(value for scalar, value in values if scalar.name in used),
    )


def _changed_bodies(bodies: Callable[[Body], Iterator[Body]], trial: Trial) -> Iterator[Candidate]:
    for code in programs(trial.steps):
        # Putting a variable's value in each of its uses could make the program longer.
        size = size_of(code.body)
        for body in bodies(code.body):
            yield partial(_with_body, trial, code, body, size)


def _with_body(trial: Trial, old: Program, body: Body, size: int) -> Trial:
    if size_of(body) > size:
        raise InvalidProgram("The candidate is longer than the program.", "try the next one.")
    new = replace(old, body=body)

    def swapped(launch: Launch) -> Launch:
        return replace(launch, program=new) if launch.program == old else launch

    return replace(trial, steps=with_launches(trial.steps, swapped))
