"""Ends a tiled repeat with `while_set` on the very round that leaves its flag clear.

A launch cannot know that round until it has run them all. But it leaves its input as it was, so the
rounds up to that one are run again, as they are for a round that fails. One lane keeps the counts
between the launches.
"""

from __future__ import annotations

from functools import cache

from vyre_core.ir.program import Lowered, Program, changed
from vyre_core.ir.types import DataType
from vyre_core.lang import intrinsics as vy
from vyre_core.lang.buffers import ReadWrite
from vyre_core.lang.compiler import compile_kernel
from vyre_core.lang.scalars import u32

# The words of the state. The first four are scalars of the tiled launch, and the fifth is where it
# notes its flags. ENDED is the phase in which the end was found.
FIRST, COUNT, IS_LAST, RUNS, RAISED, GOES_ON, ENDED, ROUNDS, FLAG = range(9)
WORDS = 9
# RAISED has a bit for each round that sets the flag, and from this one on for each that fails.
FAILED_AT = 16
# The phases: before the loop, after each of its two launches, and before each that is run again.
START, AFTER_FIRST, AFTER_SECOND, FIRST_AGAIN, SECOND_AGAIN = range(5)


def _count_rounds(state: ReadWrite[u32], phase: u32, times: u32, depth: u32, value: u32) -> None:
    if phase == START:
        for word in (FIRST, IS_LAST, RAISED, ENDED, ROUNDS):
            state[word] = 0
        state[COUNT], state[RUNS] = min(depth, times), min(times, 1)
    elif phase == FIRST_AGAIN:
        # The result must come back from the copy, with the second launch and its one round.
        state[RUNS] = u32(state[ENDED] == AFTER_FIRST)
        state[COUNT] = state[COUNT] - state[RUNS]
    elif phase == SECOND_AGAIN:
        if state[ENDED] == AFTER_FIRST:
            state[FIRST], state[COUNT] = state[FIRST] + state[COUNT], 1
        state[RUNS], state[IS_LAST] = u32(state[ENDED] != 0), 1
    elif state[RUNS] != 0:
        first, count, raised = state[FIRST], state[COUNT], u32(vy.ctz(~state[RAISED]))
        last = min(raised, u32(vy.ctz(state[RAISED] >> FAILED_AT)))
        if last < count or first + count == times:
            count = min(last + 1, count)
            state[ENDED], state[RUNS], state[COUNT] = phase, 0, count
            state[ROUNDS], state[FLAG] = first + count, value if count <= raised else 0
        else:
            state[FIRST], state[COUNT] = first + count, min(depth, times - first - count)
        state[RAISED] = 0
    state[GOES_ON] = state[RUNS]


@cache
def counting() -> Program:
    """Takes the state, a phase, the repeat's `times`, the depth and the value of a set flag."""
    program = compile_kernel(_count_rounds, None, DataType.U32, is_checked=False).program
    return changed(program, lowered=Lowered(is_tiled=True))
