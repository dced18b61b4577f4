"""Cuts a launch over whole arrays into a launch for each block, and works out its halo."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import vyre_core as vy
from vyre_core.plugin import reaches
from vyre_dask.blocks.shifting import Check, Field, Shifting, kinds
from vyre_dask.blocks.steps import Cut, Launch, Origin

_IN_WORKGROUP = {f"{name}_{axis}" for name in ("local_id", "workgroup_id") for axis in "xyz"}
_IN_WORKGROUP |= {"subgroup_lane"}


def uncut_fix(axis: int | None = None) -> str:
    """The fix for steps that need all of an axis, or all of the array."""
    what, chunks = ("the array", -1) if axis is None else ("that axis", {axis: -1})
    return f"keep {what} in one block, with array.rechunk({chunks})."


def cut_launch(
    program: vy.Program,
    lanes: tuple[int, int, int],
    resources: Sequence[Any],
    scalars: Sequence[Any],
    shapes: Mapping[str, tuple[int, ...]],
    fields: Mapping[str, Field],
    halos: Mapping[int, int | None],
) -> Launch:
    """`halos` has each axis that is cut into blocks, with the halo that the user gave, if any."""
    integers = {
        declared.name: int(value)
        for declared, value in zip(program.scalars, scalars, strict=True)
        if declared.dtype.is_integer and isinstance(value, numbers.Integral)
    }
    found = [each for each in reaches(program, lanes, shapes, integers) if each.buffer in fields]
    found.sort(key=lambda each: each.op == "load")
    checks: dict[tuple[str, int, str], Check] = {}
    cuts = [
        _cut(program, fields, [each for each in found if each.axis == axis], axis, halo, checks)
        for axis, halo in halos.items()
    ]
    if len({cut.lane_axis for cut in cuts}) < len(cuts):
        raise vy.Unsupported(
            f"The lanes of {program.name} do not follow each axis that is cut into blocks.",
            uncut_fix(),
        )
    reach = np.zeros(len(next(iter(fields.values())).shape), object)
    reach[list(halos)] = [cut.reach for cut in cuts]
    shifted = Shifting(program, lanes, fields, cuts, checks)
    origins, has_round = list(shifted.origins), "round_index" in program.ops
    checked = bool(checks), any(kind == "store" for _, _, kind in checks)
    return Launch(
        shifted.program, resources, scalars, lanes, cuts, origins, reach, has_round, *checked
    )


def _cut(
    program: vy.Program,
    fields: Mapping[str, Field],
    accesses: Sequence[Any],
    axis: int,
    halo: int | None,
    checks: dict[tuple[str, int, str], Check],
) -> Cut:
    """The cut along one axis, from the `Reach` of each access there, stores first."""
    written = next(field for name, field in fields.items() if name in program.written)
    lane_axis, shift = min(len(written.shape) - 1 - axis, 2), written.shift(axis)
    if guide := next((each for each in accesses if each.lane_axis is not None), None):
        lane_axis = guide.lane_axis
        shift = fields[guide.buffer].shift(axis) + guide.low if guide.op != "load" else shift
    size = program.workgroup[lane_axis]
    # A lane may load for any other of its workgroup.
    slack = size - 1 if program.runs_whole_workgroups or program.workgroup_bytes else 0
    far, unproven = {"load": 0, "store": 0}, []
    for each in accesses:
        offset = fields[each.buffer].shift(axis) - shift
        is_known = each.lane_axis == lane_axis
        distance = max(abs(each.low + offset), abs(each.high + offset)) if is_known else 0
        if not is_known and halo is None:
            raise vy.InvalidInput(
                f"Vyre cannot tell how far {program.name} reaches in {each.buffer!r} along "
                f"axis {axis}.",
                f"give that distance as halo=. If it wraps around or may reach anywhere, "
                f"{uncut_fix(axis)}",
            )
        for kind in kinds(each.op):
            if not (is_known and each.is_sure):
                distance = max(distance, (halo or 0) + slack)
                unproven.append((each.buffer, axis, kind))
            far[kind] = max(far[kind], distance)
    checks |= {key: Check(far[key[2]], slack) for key in unproven}
    origin = Origin(axis, shift, size if slack or program.ops & _IN_WORKGROUP else 1)
    spread = far["store"] + slack
    return Cut(lane_axis, origin, spread, far["load"] + spread)
