"""A plan as it crosses to a worker, with numbers in place of its programs and its memory."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from vyre_core import DataType, Program, plugin
from vyre_core.plugin import CallScalar, Dispatch, Loop, Plan, Slot, statements


class View(NamedTuple):
    """A plan's `View`, of a numbered memory."""

    memory: int
    byte_offset: int
    nbytes: int
    shape: tuple[int, ...]
    dtype: DataType


class Launch(NamedTuple):
    """A `Dispatch`."""

    program: int
    views: tuple[View, ...]
    lanes: tuple[int, int, int]
    scalars: tuple[int | CallScalar, ...]
    limit: View | None
    label: str


class Repeat(NamedTuple):
    """A `Loop`."""

    body: tuple[Launch | Repeat, ...]
    times: int
    flag: View | None
    rounds: View | None


class Outline(NamedTuple):
    """A `Plan`, and the keywords of `backend.explain` if it is sent for that."""

    steps: tuple[Launch | Repeat, ...]
    reads: tuple[View, ...]
    options: Mapping[str, Any]


def identity(program: Program) -> Hashable:
    """Tells apart equal programs from different lines, which the worker's errors quote."""
    return program.digest, *(node.location for node in statements(program.body))


def outline(
    plan: Plan, slots: Sequence[Slot], programs: Mapping[Hashable, int], options: Mapping[str, Any]
) -> Outline:
    """`programs` has the number of each program, by its `identity`."""

    def view(given: plugin.View) -> View:
        memory = slots[given.slot].memory
        return View(memory, given.byte_offset, given.nbytes, given.shape, given.dtype)

    def step(given: Dispatch | Loop) -> Launch | Repeat:
        if isinstance(given, Loop):
            flag, rounds = (word and view(word) for word in (given.flag, given.rounds))
            return Repeat(tuple(map(step, given.body)), given.times, flag, rounds)
        program, views = programs[identity(given.program)], tuple(map(view, given.views))
        limit = given.limit and view(given.limit)
        return Launch(program, views, given.lanes, given.scalars, limit, given.label)

    return Outline(tuple(map(step, plan.steps)), tuple(map(view, plan.reads)), options)


def launches(steps: Sequence[Launch | Repeat]) -> Iterator[Launch]:
    """Every launch once, those inside repeats included."""
    for step in steps:
        yield from launches(step.body) if isinstance(step, Repeat) else [step]
