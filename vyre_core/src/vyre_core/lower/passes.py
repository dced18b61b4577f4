"""The passes that make a launch ready for a driver, in order.

Each takes a launch and returns one with the same effects, which the reference can run.
docs/lowering.md shows what each does.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from vyre_core.lower.accumulators import finishing
from vyre_core.lower.barriers import barriers_to_loops
from vyre_core.lower.batches import batch_totals
from vyre_core.lower.flags import raise_flags_once
from vyre_core.lower.flatten import flatten
from vyre_core.lower.guard import guard
from vyre_core.lower.inline import expand, inline
from vyre_core.lower.interior import split_interior
from vyre_core.lower.one_core import on_one_core
from vyre_core.lower.orient import orient
from vyre_core.lower.records import sealing, write_records
from vyre_core.lower.reloads import keep_reloads_scalar
from vyre_core.lower.rows import lanes_to_loops
from vyre_core.lower.short_rows import join_short_rows
from vyre_core.lower.simplify import simplify
from vyre_core.lower.spans import split_loops
from vyre_core.lower.sums import write_sums
from vyre_core.lower.turns import generate_in_turns
from vyre_core.lower.widen import widen
from vyre_core.plan.device import DeviceInfo
from vyre_core.plan.plan import Dispatch, Loop, Plan, PlanStep
from vyre_core.schedule.device_scalars import loading_scalars

Pass = Callable[[Dispatch, DeviceInfo], Dispatch]

# A device gets the passes whose letters it has: "g" for a GPU that takes unchecked and vector
# accesses, "c" for a CPU and "u" for one that takes those accesses, and "." for every device.
_PASSES: tuple[tuple[str, Pass, str], ...] = (
    ("simplify", simplify, "gc"),
    ("orient", orient, "gc"),
    ("widen", widen, "g"),
    ("short_rows", join_short_rows, "c"),
    ("rows", lanes_to_loops, "c"),
    ("flags", raise_flags_once, "gc"),
    ("interior", split_interior, "g"),
    ("inline", inline, "."),
    ("spans", split_loops, "u"),
    ("batches", batch_totals, "u"),
    ("turns", generate_in_turns, "g"),
    ("sums", write_sums, "."),
    ("records", write_records, "."),
    ("barriers", barriers_to_loops, "c"),
    ("expand", expand, "."),
    ("guard", guard, "gu"),
    ("reloads", keep_reloads_scalar, "u"),
    ("flatten", flatten, "."),
)


def passes(device: DeviceInfo) -> dict[str, Pass]:
    """A device's passes, by name."""
    letters = ("c" if device.cpu_cores else "") + (
        "gu"[device.cpu_cores > 0] if device.vector_bytes else ""
    )
    return {name: apply for name, apply, users in _PASSES if set(users) & {".", *letters}}


def lower(plan: Plan, device: DeviceInfo, runs: int = 1, until: str | None = None) -> Plan:
    """The plan, which will run so many times, with each launch lowered.

    With `until`, that pass is the last.
    """
    chosen = []
    for name, apply in passes(device).items():
        chosen.append(apply)
        if name == until:
            break
    steps = tuple(_Lowering(chosen, device).sequence(plan.steps))
    if plan.optimize and device.cpu_cores and not device.has_cheap_launches and until is None:
        steps = on_one_core(steps, device, runs)
    return replace(plan, steps=steps)


def on_its_own_axes(step: Dispatch, device: DeviceInfo) -> Dispatch:
    """One launch without checks or sums, lowered so that its threads share out its own axes."""
    chosen = [apply for apply in passes(device).values() if apply not in (orient, join_short_rows)]
    (made,) = _Lowering(chosen, device).sequence([step])
    assert isinstance(made, Dispatch)
    return made


class _Lowering:
    def __init__(self, chosen: Sequence[Pass], device: DeviceInfo) -> None:
        self._passes = chosen
        self._device = device
        self._known: dict[object, Dispatch] = {}

    def sequence(self, steps: Sequence[PlanStep]) -> Iterator[PlanStep]:
        for step in steps:
            if isinstance(step, Loop):
                yield replace(step, body=tuple(self.sequence(step.body)))
            elif step.native:
                yield loading_scalars(step)
            elif step.origin:  # It was made of launches that were lowered already.
                yield self._loading(step)
            else:
                yield from map(self._launch, (step, *sealing(step), *finishing(step, self._device)))

    def _launch(self, step: Dispatch) -> Dispatch:
        if (made := self._known.get(key := step.structure)) is None:
            made = replace(step, notes=(), origin=step.origin or step)
            for apply in self._passes:
                made = apply(made, self._device)
            self._known[key] = made
        # A pass adds scalars only at the end.
        scalars = step.scalars + made.scalars[len(step.scalars) :]
        notes = step.notes + made.notes
        lowered = Dispatch(
            made.program,
            made.views,
            made.lanes,
            scalars,
            made.limit,
            step.label,
            None,
            notes,
            made.origin,
        )
        return self._loading(lowered)

    def _loading(self, lowered: Dispatch) -> Dispatch:
        if not lowered.device_scalars:
            return lowered
        lowered = loading_scalars(lowered)
        # A CPU's driver is promised that every access is unchecked, and so these loads too.
        is_promised = self._device.cpu_cores and guard in self._passes
        return guard(lowered, self._device) if is_promised else lowered
