"""Chooses, from what a launch is bound to, among the few variants of a program's code."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from itertools import combinations
from typing import Literal, NamedTuple, TypeVar

from vyre_core.ir.program import Program
from vyre_core.optimise.lanewise import lanewise
from vyre_core.optimise.rewrite import renamed
from vyre_core.plan.plan import Dispatch
from vyre_core.runtime.driver import Launch

# A lane that loops is worth a thread of its own until there are enough to fill any device.
_LANES_TO_WIDEN_LOOPS = 1 << 20

Bound = TypeVar("Bound", Dispatch, Launch)


class Variant(NamedTuple):
    """What generated code may assume. The default assumes nothing.

    `aliased` names the buffers that may share bytes with another while one of the two is
    written; None stands for all. A "held" lane keeps its own elements in registers, and "wide"
    code also runs several lanes a thread. Both are for lane-wise launches along x alone.
    """

    aliased: frozenset[str] | None = None
    schedule: Literal["plain", "held", "wide"] = "plain"


def specialise(step: Bound) -> tuple[Bound, Variant]:
    """The same launch with twice-bound memory bound once, and the variant that suits it."""
    step = merge_twins(step)
    program, overlapping = step.program, aliased(step)
    if (
        overlapping
        or not step.lanes[1:] == program.workgroup[1:] == (1, 1)
        or not lanewise(program)
    ):
        return step, Variant(overlapping)
    is_narrow = program.has_loops and step.lanes[0] < _LANES_TO_WIDEN_LOOPS
    return step, Variant(overlapping, "held" if is_narrow else "wide")


def aliased(step: Dispatch | Launch) -> frozenset[str]:
    """The buffers that share bytes with another, where one of the two is written."""
    names = [buffer.name for buffer in step.program.bound_buffers]
    written = step.program.written
    return frozenset(
        name
        for (first, one), (second, other) in combinations(zip(names, step.bindings, strict=True), 2)
        if (first in written or second in written) and one.overlaps(other)
        for name in (first, second)
    )


def merge_twins(step: Bound) -> Bound:
    """`map(a, a)` is an in-place map: with one buffer in place of two, it is lane-wise again."""
    if isinstance(step, Dispatch) and step.native:
        return step
    overlapping = aliased(step)
    firsts: dict[object, str] = {}
    twins, kept = [], []
    for buffer, binding in zip(step.program.bound_buffers, step.bindings, strict=True):
        first = firsts.setdefault(binding._extent, buffer.name)
        if first != buffer.name and buffer.name in overlapping:
            twins.append((buffer.name, first))
        else:
            kept.append(binding)
    if not twins:
        return step
    return replace(step, program=_merged(step.program, tuple(twins)), bindings=tuple(kept))


@lru_cache(1024)
def _merged(program: Program, twins: tuple[tuple[str, str], ...]) -> Program:
    names = dict(twins)
    buffers = tuple(
        replace(buffer, kind="read_write") if buffer.name in names.values() else buffer
        for buffer in program.buffers
        if buffer.name not in names
    )
    return replace(program, buffers=buffers, body=renamed(program.body, names))
