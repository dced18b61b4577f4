"""The wording of a race."""

from __future__ import annotations

from typing import NamedTuple

from vyre_core import CheckFailed
from vyre_core.plugin import Launch
from vyre_reference.checker.accesses import Access
from vyre_reference.grid import Triple
from vyre_reference.sources import quoted


class Party(NamedTuple):
    """An access to `element` by one lane. Workgroups, and lanes in them, count x fastest."""

    access: Access
    element: tuple[int, ...]
    workgroup: int
    lane: int


def race(launch: Launch, earlier: Party, later: Party, is_contended: bool) -> CheckFailed:
    """The error for two accesses that race. `is_contended` if several lanes write the element."""
    if earlier.workgroup == later.workgroup:
        cause = "No barrier lies between the two."
    else:
        cause = "Nothing within a step orders lanes of different workgroups."
    if earlier.access.buffer != later.access.buffer:
        cause += f" {earlier.access.buffer!r} and {later.access.buffer!r} share these bytes."
    if earlier.access.kind == later.access.kind:
        cause += " The values differ."
    return CheckFailed(
        f"{_step(launch)}: a race on element {_place(later)} of {later.access.buffer!r}.\n"
        f"{_described(launch, earlier)}\n{_described(launch, later)}\n{cause}",
        _race_fix(launch, earlier, later, is_contended),
    )


def _race_fix(launch: Launch, earlier: Party, later: Party, is_contended: bool) -> str:
    kinds = {earlier.access.kind, later.access.kind}
    is_bound = any(buffer.name == later.access.buffer for buffer in launch.program.bound_buffers)
    if not is_bound or launch.grid == (1, 1, 1):
        order = "put a barrier between the two accesses"
    elif earlier.workgroup == later.workgroup:
        order = "separate the accesses: a barrier orders one workgroup, and a later step all"
    else:
        order = "move one of the accesses to a later step"
    if not kinds <= {"read", "write"}:
        return f"make both accesses atomic, or {order}."
    if is_contended or kinds == {"write"}:
        return (
            "give each lane an element of its own; add with +=, in a kernel that uses the array in "
            f"no other way; use an atomic; or {order}."
        )
    if earlier.access.buffer != later.access.buffer:
        return f"pass arrays that do not overlap, or {order}."
    if is_bound:
        return f"read from one buffer and write to another, or {order}."
    return f"{order}."


def _step(launch: Launch) -> str:
    return f"{launch.label}, round {launch.round_index}" if launch.round_index else launch.label


def _place(party: Party) -> object:
    return party.element if len(party.element) > 1 else party.element[0]


def _described(launch: Launch, party: Party) -> str:
    site, buffer, kind = party.access
    sizes = launch.program.workgroup
    workgroup, local_id = (
        _coordinates(party.workgroup, launch.grid),
        _coordinates(party.lane, sizes),
    )
    gid = tuple(w * size + local for w, size, local in zip(workgroup, sizes, local_id, strict=True))
    axes = max([1] + [axis + 1 for axis in range(3) if launch.grid[axis] * sizes[axis] > 1])
    lane, group = (ids[0] if axes == 1 else ids[:axes] for ids in (gid, workgroup))
    element = f"{buffer}[{', '.join(map(str, party.element))}]"
    return f"  {kind} of {element} by lane {lane} in workgroup {group}, at {quoted(launch, site)}"


def _coordinates(number: int, sizes: Triple) -> Triple:
    return number % sizes[0], number // sizes[0] % sizes[1], number // (sizes[0] * sizes[1])
