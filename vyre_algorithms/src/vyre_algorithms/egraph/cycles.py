"""Finds a cycle among the classes' causes, by pointer jumping.

A class's cause is the child that last made it change. While changes go on without end, the chain
of causes behind them grows by a class a round, so it soon closes on itself.
"""

from __future__ import annotations

import vyre_core as vy
from vyre_algorithms._memory import Memory
from vyre_algorithms.egraph.costs import lower
from vyre_algorithms.egraph.passes import NONE, Passes, kernel

ROUNDS_BETWEEN_SEARCHES = 64  # so that the searches cost less than the rounds


@kernel
def jump(
    group_classes: vy.Read[vy.u32],
    ahead: vy.Read[vy.u32],
    twice_ahead: vy.Write[vy.u32],
    count: vy.Read[vy.u32],
    first: vy.u32,
) -> None:
    """Double the distance that each class sees along its chain. Past the end it sees NONE."""
    group = first + vy.index()
    if group < count[0]:
        eclass = group_classes[group]
        twice_ahead[eclass] = NONE if ahead[eclass] == NONE else ahead[ahead[eclass]]


@kernel
def blame(
    group_classes: vy.Read[vy.u32],
    ahead: vy.Read[vy.u32],
    culprit: vy.ReadWrite[vy.u32],
    count: vy.Read[vy.u32],
    first: vy.u32,
) -> None:
    """Find the least class on a cycle: nothing else lies further ahead than there are classes."""
    group = first + vy.index()
    if group < count[0]:
        lower(culprit, 0, ahead[group_classes[group]])


@kernel
def decide(culprit: vy.Read[vy.u32], is_busy: vy.Read[vy.u32], goes_on: vy.Write[vy.u32]) -> None:
    """Go on while there is work and no cycle."""
    goes_on[0] = vy.u32(is_busy[0] != 0 and culprit[0] == NONE)


def until_a_cycle(
    passes: Passes,
    rounds: vy.Step,
    is_busy: vy.Array,
    causes: vy.Array,
    culprit: vy.Array,
    memory: Memory,
) -> list[vy.Step]:
    """Steps that repeat `rounds` while `is_busy`, or until they put a class in `culprit`."""
    classes = passes.image.group_classes
    near, far = memory.zeros(len(causes), vy.u32), memory.zeros(len(causes), vy.u32)
    goes_on = memory.zeros(1, vy.u32)
    two_jumps = [*passes.groups(jump, classes, near, far), *passes.groups(jump, classes, far, near)]
    search = [
        *passes.groups(jump, classes, causes, near),
        vy.repeat(two_jumps, len(classes).bit_length() // 2),
        *passes.groups(blame, classes, near, culprit),
        decide.step(culprit, is_busy, goes_on),
    ]
    return [vy.fill(culprit, NONE), vy.repeat([rounds, *search], while_set=goes_on)]
