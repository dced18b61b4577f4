"""Whether a call replaces all that is in some memory before anything can see it."""

from __future__ import annotations

from collections.abc import Sequence

from vyre_core.analysis.coverage import covers
from vyre_core.ir.node import memory_accesses
from vyre_core.plan.plan import Dispatch, Loop, PlanStep, uses


def overwrites(steps: Sequence[PlanStep], slot: int, nbytes: int, is_promised: bool) -> bool:
    """Whether the first launch to use a slot stores to all its bytes, and loads none of them.

    If that `is_promised`, it is enough that the launch is given them all, and only stores.
    """
    step = _first_to_use(steps, slot)
    if step is None or step.native or step.limit:
        return False
    if any(view.slot == slot for view in step.device_scalars.values()):
        return False
    views = {b.name: view for b, view in zip(step.program.bound_buffers, step.views, strict=True)}
    name, *others = (name for name, view in views.items() if view.slot == slot)
    ops = {access.op for access in memory_accesses(step.program.body) if access.name == name}
    if others or views[name].nbytes != nbytes or ops != {"store"}:
        return False
    shapes = {name: view.shape for name, view in views.items()}
    return is_promised or covers(step.program, name, step.lanes, shapes)


def _first_to_use(steps: Sequence[PlanStep], slot: int) -> Dispatch | None:
    """The launch, unless it may not run, or a loop itself uses the slot first."""
    step = next((s for s in steps if any(view.slot == slot for view, _ in uses([s]))), None)
    if not isinstance(step, Loop):
        return step
    if step.limit or any(word and word.slot == slot for word in (step.flag, step.rounds)):
        return None
    return _first_to_use(step.body, slot)
