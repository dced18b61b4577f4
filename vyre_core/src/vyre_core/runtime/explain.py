"""What `backend.explain` makes of a plan."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from vyre_core.errors import InvalidInput, shown
from vyre_core.lower.passes import lower, passes
from vyre_core.plan.device import DeviceInfo
from vyre_core.plan.plan import Loop, Plan, PlanStep, dispatches, in_rounds


def explanation(plan: Plan, most_lines: int | None) -> str:
    """The plan's launches, and the optimiser's reasons for those that it left as they were."""
    lines = ["Launches:", *_cut([*_outline(plan.steps, "  ")], most_lines)]
    if plan.reads:
        lines.append(f"Reads: {plan.read_bytes:,} bytes in {len(plan.reads):,} ranges")
    if not plan.optimize:
        lines.append("The optimiser is off, so every step runs as it was given.")
    if plan.notes:
        notes = (
            [f"  {note}" for note in plan.notes] if most_lines is None else [*_alike(plan.notes)]
        )
        lines += ["Left as given:", *_cut(notes, most_lines)]
    return "\n".join(lines)


def _outline(steps: Sequence[PlanStep], indent: str) -> Iterator[str]:
    for step in steps:
        if isinstance(step, Loop):
            yield f"{indent}{step.label}: {_rounds(step)}"
            yield from _outline(step.body, indent + "  ")
        else:
            given = step.origin or step
            lanes = " x ".join(f"{count:,}" for count in given.lanes)
            lanes = lanes.removesuffix(" x 1").removesuffix(" x 1")
            lanes = f"up to {lanes}" if given.limit else lanes
            size = "1 lane" if lanes == "1" else f"{lanes} lanes"
            yield f"{indent}{step.label}: {', '.join([size, *step.notes])}"


def _rounds(loop: Loop) -> str:
    if loop.is_when:
        return "if its flag is set"
    if loop.flag and not loop.has_count:
        return "until its flag stays clear"
    count = "as many rounds as its count" if loop.limit else in_rounds(loop.times)
    return f"{count}, or until its flag stays clear" if loop.flag else count


def _alike(notes: Iterable[str]) -> Iterator[str]:
    """The first note with each reason."""
    by_reason: dict[str, list[str]] = {}
    for note in notes:
        by_reason.setdefault(note.rpartition(": ")[2], []).append(note)
    for first, *others in by_reason.values():
        yield f"  {first}" + (f" So too for {len(others):,} more." if others else "")


def _cut(lines: list[str], most: int | None) -> list[str]:
    if most is None or len(lines) <= most:
        return lines
    return [
        *lines[:most],
        f"  ... and {len(lines) - most:,} more lines, which most_lines=None shows",
    ]


def programs_after(plan: Plan, device: DeviceInfo, name: str) -> str:
    """Each distinct program of a plan that has not been lowered, as it is after a pass."""
    names = ["schedule", *passes(device)]
    if name not in names:
        raise InvalidInput(
            f"This backend runs no pass {shown(name)}.", f"name one of {', '.join(names)}."
        )
    steps = plan.steps if name == "schedule" else lower(plan, device, until=name).steps
    return "\n\n".join(dict.fromkeys(str(s.program) for s in dispatches(steps) if not s.native))
