"""Finds the buffers of a launch that share memory."""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations

from vyre_core.ir.program import Program, changed, per_program
from vyre_core.ir.rewrite import renamed
from vyre_core.plan.plan import Dispatch


def aliased(step: Dispatch) -> frozenset[str]:
    """The buffers that share bytes with another, where one of the two is written."""
    names = [buffer.name for buffer in step.program.bound_buffers]
    written = step.program.written
    return frozenset(
        name
        for (first, one), (second, other) in combinations(zip(names, step.views, strict=True), 2)
        if (first in written or second in written) and one.overlaps(other)
        for name in (first, second)
    )


def bound_once(step: Dispatch) -> Dispatch:
    """The launch with one buffer for an array that it is given twice, as `map(a, a)` is."""
    if step.native or not (overlapping := aliased(step)):
        return step
    firsts: dict[object, str] = {}
    merged, kept = [], []
    for buffer, view in zip(step.program.bound_buffers, step.views, strict=True):
        first = firsts.setdefault(view.extent, buffer.name)
        if first != buffer.name and buffer.name in overlapping:
            merged.append((buffer.name, first))
        else:
            kept.append(view)
    if not merged:
        return step
    return replace(step, program=_merged(step.program, tuple(merged)), views=tuple(kept))


@per_program
def _merged(program: Program, pairs: tuple[tuple[str, str], ...]) -> Program:
    names = dict(pairs)
    buffers = tuple(
        replace(buffer, kind="read_write") if buffer.name in names.values() else buffer
        for buffer in program.buffers
        if buffer.name not in names
    )
    return changed(program, buffers=buffers, body=renamed(program.body, names))
