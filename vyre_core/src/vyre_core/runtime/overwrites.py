"""Whether a call replaces all that is in some memory before anything can see it."""

from __future__ import annotations

from collections.abc import Sequence

from vyre_core.analysis.coverage import covers
from vyre_core.ir.node import memory_accesses
from vyre_core.plan.plan import Dispatch, Loop, PlanStep, dispatches


def overwrites(steps: Sequence[PlanStep], slot: int, nbytes: int, is_promised: bool) -> bool:
    """Whether the first launch to use a slot stores to all its bytes, and loads none of them.

    If that `is_promised`, it is enough that the launch is given them all, and only stores.
    """
    step = next((step for step in dispatches(steps) if _uses(step, slot)), None)
    if step is None or step.native or step.limit or _is_a_loop_word(steps, slot):
        return False
    views = {b.name: view for b, view in zip(step.program.bound_buffers, step.views, strict=True)}
    name, *others = (name for name, view in views.items() if view.slot == slot)
    ops = {access.op for access in memory_accesses(step.program.body) if access.name == name}
    if others or views[name].nbytes != nbytes or ops != {"store"}:
        return False
    shapes = {name: view.shape for name, view in views.items()}
    return is_promised or covers(step.program, name, step.lanes, shapes)


def _uses(step: Dispatch, slot: int) -> bool:
    return any(view and view.slot == slot for view in (*step.views, step.limit))


def _is_a_loop_word(steps: Sequence[PlanStep], slot: int) -> bool:
    return any(
        any(word and word.slot == slot for word in (loop.flag, loop.rounds))
        or _is_a_loop_word(loop.body, slot)
        for loop in steps
        if isinstance(loop, Loop)
    )
