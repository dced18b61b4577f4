"""A plan as it crosses to a worker, with numbers in place of its programs and its memory."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, cast

from vyre_core import DataType, Program, plugin
from vyre_core.plugin import CallScalar, Dispatch, Loop, Plan, Slot, is_swap, statements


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


class Swap(NamedTuple):
    """A `Dispatch` that `is_swap`, which the worker's backend may turn into renaming."""

    a: View
    b: View


class Repeat(NamedTuple):
    """A `Loop`. Its `times` is its limit, if it has one."""

    body: tuple[Step, ...]
    times: int | View
    flag: View | None
    rounds: View | None


class When(NamedTuple):
    """A `Loop` that `is_when`."""

    flag: View
    body: tuple[Step, ...]


Step: TypeAlias = Launch | Swap | Repeat | When


class Outline(NamedTuple):
    """A `Plan`, and the keywords of `backend.explain` if it is sent for that."""

    steps: tuple[Step, ...]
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

    def step(given: Dispatch | Loop) -> Step:
        limit = given.limit and view(given.limit)
        if isinstance(given, Loop):
            body = tuple(map(step, given.body))
            if limit and given.is_when:
                return When(limit, body)
            flag, rounds = (word and view(word) for word in (given.flag, given.rounds))
            return Repeat(body, limit or given.times, flag, rounds)
        program, views = programs[identity(given.program)], tuple(map(view, given.views))
        if is_swap(given):
            return Swap(*views)
        # Core has made buffers of the scalars that lie on the device.
        scalars = cast(tuple[int | CallScalar, ...], given.scalars)
        return Launch(program, views, given.lanes, scalars, limit, given.label)

    return Outline(tuple(map(step, plan.steps)), tuple(map(view, plan.reads)), options)


def launches(steps: Sequence[Step]) -> Iterator[Launch]:
    """Every launch once, those inside other steps included."""
    for step in steps:
        if isinstance(step, Launch):
            yield step
        elif not isinstance(step, Swap):
            yield from launches(step.body)
