"""How large a launch is, and whether a device can take it."""

from __future__ import annotations

import math
from collections.abc import Sequence

from vyre_core.errors import InvalidLaunch, Unsupported
from vyre_core.ir.program import Program
from vyre_core.ir.types import Triple
from vyre_core.plan.device import DeviceInfo, grid_for
from vyre_core.plan.plan import View


def check_program(program: Program, device: DeviceInfo) -> None:
    """Refuse a program whose capabilities or workgroup the device does not have."""
    if missing := program.capabilities - device.capabilities:
        raise Unsupported(
            f"The program needs {' and '.join(sorted(missing))}, which {device.name} lacks.",
            "run it on another backend; `vyre backends` lists what each one has.",
        )
    limits, lanes = device.limits, math.prod(program.workgroup)
    if lanes > limits.max_workgroup_lanes or _exceeds(program.workgroup, limits.max_workgroup):
        raise InvalidLaunch(
            f"A workgroup of {program.workgroup} is too large: {device.name} takes "
            f"{limits.max_workgroup_lanes} lanes, and {limits.max_workgroup} along each axis.",
            "use a smaller workgroup; 256 lanes work everywhere.",
        )
    if program.workgroup_bytes > limits.max_workgroup_bytes:
        raise InvalidLaunch(
            f"The program has {program.workgroup_bytes:,} bytes of workgroup memory; "
            f"{device.name} has {limits.max_workgroup_bytes:,}.",
            "use smaller tiles; 16 KiB works everywhere.",
        )
    if program._uses_subgroups and lanes % device.subgroup_size:
        raise InvalidLaunch(
            f"Subgroup operations need whole subgroups of {device.subgroup_size} lanes, "
            f"but the workgroup has {lanes}.",
            f"use a workgroup that is a multiple of {device.subgroup_size}.",
        )


def launch_lanes(
    program: Program,
    views: Sequence[View],
    grid: Triple | None,
    lanes: Triple | None,
    device: DeviceInfo,
) -> Triple:
    """The lanes that a step asks for: its own count, its grid's, or the longest buffer's."""
    size = program.workgroup
    # A CPU's lanes become loops, so its grid is known only once the launch is lowered.
    is_final = grid is not None or not device.cpu_cores
    if lanes is not None:
        grid = grid_for(lanes, size)
    elif grid is None:
        if size[1:] != (1, 1):
            raise InvalidLaunch(
                f"A workgroup of {size} has several axes, so the launch's size is not implied.",
                "give the step lanes= or grid_override=.",
            )
        grid = grid_for((max((view.length for view in views), default=0), 1, 1), size)
    whole = (grid[0] * size[0], grid[1] * size[1], grid[2] * size[2])
    if max(whole if lanes is None or program.runs_whole_workgroups else lanes) >= 1 << 32:
        raise InvalidLaunch(
            f"A launch of {whole} lanes has 2^32 or more on one axis.",
            "spread the lanes over more axes, or let each lane loop over several elements.",
        )
    if is_final:
        check_grid(grid, device)
    return lanes or whole


def check_grid(grid: Triple, device: DeviceInfo, where: str = "") -> None:
    """Refuse more workgroups than the device takes. The message starts with `where`."""
    if _exceeds(grid, most := device.limits.max_grid):
        other = "put the longest axis on x" if max(grid) <= most[0] else "give each lane more work"
        raise InvalidLaunch(
            f"{where}A grid of {grid} workgroups is too large: {device.name} takes {most}.",
            f"{other}, or use larger workgroups.",
        )


def _exceeds(sizes: Triple, limits: Triple) -> bool:
    return any(size > limit for size, limit in zip(sizes, limits, strict=True))
