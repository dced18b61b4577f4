"""The steps that hold other steps: `repeat` and `when`."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property

from vyre_core.errors import InvalidLaunch, shown
from vyre_core.ir.arguments import is_count, listed
from vyre_core.ir.limits import MAX_REPEAT_NESTING
from vyre_core.plan.plan import MOST_ROUNDS, SCALAR_BYTES
from vyre_core.runtime.memory.array import Array
from vyre_core.runtime.steps import (
    Param,
    Resource,
    Signature,
    Step,
    Steps,
    check_steps,
    joined_key,
    keys_of,
    sequence_signature,
)


@dataclass(frozen=True, eq=False)
class Repeat(Step):
    """The step that `repeat` makes."""

    steps: tuple[Step, ...]
    times: int | Param | Array
    while_set: Resource | None
    rounds: Resource | None
    may_run_out: bool
    _size: int = field(repr=False)
    _nesting: int = field(repr=False)

    @cached_property
    def _signature(self) -> Signature:
        times, words = self.times, (self.while_set, self.rounds)
        if isinstance(times, Param | Array):
            key, scalars, size = _signature(self, (None, self.may_run_out), *words, times)
            return Signature(key, scalars + bytes(SCALAR_BYTES), size)
        if not is_count(times, 0 if self.while_set is None else 1, 1 << 32):
            raise InvalidLaunch(
                f"A repeat count is {shown(times)}.",
                "give an integer below 2^32 that is at least 0, or at least 1 with while_set; "
                "or a vy.param, or a vy.Array of one u32.",
            )
        return _signature(self, (int(times), self.may_run_out), *words)


def repeat(
    steps: Iterable[Steps],
    times: int | Param | Array | None = None,
    while_set: Resource | None = None,
    rounds: Resource | None = None,
    *,
    may_run_out: bool = False,
) -> Step:
    """A step that runs `steps` `times` times. Repeats nest.

    `times` may be a `vy.param`, or a one-element u32 array, which is read when the repeat starts.

    `while_set`, a one-element u32 array, is cleared before each round, and the loop ends after
    a round that leaves it 0. `times` is then optional. `rounds`, another such array, receives the
    number of rounds that ran.

    A repeat that uses up `times` with its flag still set raises `NotSettled`, unless it
    `may_run_out`, or the same call reads the flag or `rounds`.
    """
    if isinstance(times, list | tuple):
        raise InvalidLaunch("The count of a repeat is a list.", "write vy.repeat(steps, times).")
    if times is None:
        if while_set is None:
            raise InvalidLaunch("This repeat would never end.", "give times, while_set or both.")
        times = MOST_ROUNDS
    body, size, nesting = _body(steps)
    return Repeat(body, times, while_set, rounds, bool(may_run_out), size, nesting)


def zero_rounds(name: str) -> InvalidLaunch:
    """The error for a 0 in the parameter that is the `times` of a repeat with `while_set`."""
    return InvalidLaunch(
        f"The parameter {name!r} is 0, but it is the count of a repeat with while_set.",
        "give at least 1.",
    )


@dataclass(frozen=True, eq=False)
class When(Step):
    """The step that `when` makes."""

    flag: Resource
    steps: tuple[Step, ...]
    _size: int = field(repr=False)
    _nesting: int = field(repr=False)

    @cached_property
    def _signature(self) -> Signature:
        return _signature(self, "when", self.flag)


def when(flag: Resource, steps: Iterable[Steps]) -> Step:
    """A step that runs `steps` if `flag`, a one-element u32 array, is not 0 when it starts.

    The steps may change the flag. They see the `round_index` of the enclosing repeat.
    """
    if flag is None or isinstance(flag, int | Param):
        raise InvalidLaunch(
            f"The flag of vy.when is {shown(flag)}.",
            "give a one-element u32 array. For a condition that the host knows, use Python's if.",
        )
    return When(flag, *_body(steps))


def _body(steps: Iterable[Steps]) -> tuple[tuple[Step, ...], int, int]:
    """The steps in one list, and the size and the nesting of a step that holds them."""
    body = check_steps(listed(steps, "steps"))
    nesting = 1 + max((step._nesting for step in body), default=0)
    if nesting > MAX_REPEAT_NESTING:
        raise InvalidLaunch(
            f"Repeats and whens are nested more than {MAX_REPEAT_NESTING} deep.",
            "merge neighbouring repeats by multiplying their counts.",
        )
    return body, 1 + sum(step._size for step in body), nesting


def _signature(step: Repeat | When, structure: Hashable, *words: object) -> Signature:
    keys, scalars = sequence_signature(step.steps)
    parts = [*keys_of(*words), *([None] if keys is None else keys)]
    return Signature(joined_key(structure, parts), scalars, step._size)
