"""A plan's steps as the table of 64-bit words that `steps.ll` walks."""

from __future__ import annotations

import math
from array import array
from collections.abc import Callable, Iterable, Sequence

from vyre_core.plugin import CallScalar, Dispatch, Loop, View

# An operand is two words: one of these, or the number of a slot, and then a value.
_CONSTANT, _CALL_SCALAR = (1 << 64) - 1, (1 << 64) - 2
# A launch that is expected to take fewer seconds is tried on one thread first.
_SURELY_LONG = 1e-4


def table_of(
    steps: Sequence[Dispatch | Loop],
    entry: Callable[[Dispatch], int],
    seconds: Callable[[Dispatch], float],
) -> array[int]:
    """The steps as a `%Loop` of one round, given each kernel's address and its likely time."""
    words = array("Q")

    def add_loop(loop: Loop) -> None:
        start = len(words)
        words.extend([0, 0, loop.times, loop.is_when])
        words.extend(_operands([loop.limit, loop.flag, loop.rounds, loop.stop]))
        for step in loop.body:
            if isinstance(step, Loop):
                add_loop(step)
            else:
                words.extend(_launch(step, entry(step), seconds(step)))
        words[start] = len(words) - start

    add_loop(Loop(tuple(steps), 1, None, None, is_when=True))
    return words


def _launch(step: Dispatch, entry: int, seconds: float) -> list[int]:
    buffers = [part for view in step.views for part in (view, view.length)]
    operands = _operands([*step.lanes, *buffers, *step.scalars])
    nanoseconds = int(min(seconds, 1.0) * 1e9) if seconds > _SURELY_LONG else 0
    rest = [entry, math.prod(step.lanes), nanoseconds, len(operands) // 2, *operands]
    return [1 + len(rest), *rest]


def _operands(values: Iterable[View | CallScalar | int | None]) -> list[int]:
    words: list[int] = []
    for value in values:
        if isinstance(value, View):
            words += value.slot, value.byte_offset
        elif isinstance(value, CallScalar):
            words += _CALL_SCALAR, value.offset
        else:
            words += _CONSTANT, value or 0
    return words
