"""Cuts a launch over whole arrays into a launch for each block, and works out its halo."""

from __future__ import annotations

import numbers
from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np

import vyre_core as vy
from vyre_core.plugin import reaches
from vyre_dask.blocks.shifting import Check, Field, Shifting, kinds, works_in_groups
from vyre_dask.blocks.steps import Cut, Launch, Origin
from vyre_dask.blocks.wrapping import unwrapped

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
    periodic: Container[int],
    axes: int,
    number: int,
) -> Launch:
    """`halos` has each axis that is cut into blocks, with the halo that the user gave, if any.

    Blocks wrap around along the `periodic` axes. A failure names the launch by its `number`.
    """
    halos = halos if fields else {}
    plain = unwrapped(program, {name: field.shape for name, field in fields.items()}, periodic)
    integers = {
        declared.name: int(value)
        for declared, value in zip(program.scalars, scalars, strict=True)
        if declared.dtype.is_integer and isinstance(value, numbers.Integral)
    }
    found = [each for each in reaches(plain, lanes, shapes, integers) if each.buffer in fields]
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
    cuts = [_wrapping(c, program, lanes, fields) if c.origin.axis in periodic else c for c in cuts]
    reach = np.zeros(axes, object)
    reach[list(halos)] = [cut.reach for cut in cuts]
    shifted = Shifting(program, lanes, shapes, fields, cuts, checks)
    return Launch(
        shifted.program,
        resources,
        [*scalars, *[number] * program.can_fail],
        lanes,
        cuts,
        list(shifted.origins),
        reach,
        shifted.has_round,
        shifted.is_guarded,
        checks_halo=bool(checks),
        checks_stores=any(kind == "store" for _, _, kind in checks),
    )


def _wrapping(
    cut: Cut, program: vy.Program, lanes: tuple[int, int, int], fields: Mapping[str, Field]
) -> Cut:
    """The cut for an axis that wraps around, where a block's lanes do so too."""
    axis = cut.origin.axis
    period = next(iter(fields.values())).shape[axis]
    uses_groups = works_in_groups(program) or program.ops & _IN_WORKGROUP
    if uses_groups or lanes[cut.lane_axis] > period:
        what = "depends on its workgroups" if uses_groups else "has more lanes than elements there"
        raise vy.Unsupported(
            f"The sequence wraps around along axis {axis}, and {program.name} {what}.",
            uncut_fix(axis),
        )
    return cut._replace(origin=cut.origin._replace(period=period))


def _cut(
    program: vy.Program,
    fields: Mapping[str, Field],
    accesses: Sequence[Any],
    axis: int,
    halo: int | None,
    checks: dict[tuple[str, int, str], Check],
) -> Cut:
    """The cut along one axis, from the `Reach` of each access there, stores first."""
    # A launch that writes no field is there for its checks.
    written = fields[max(fields, key=program.written.__contains__)]
    lane_axis, shift = min(len(written.shape) - 1 - axis, 2), written.shift(axis)
    if guide := next((each for each in accesses if each.lane_axis is not None), None):
        lane_axis = guide.lane_axis
        shift = fields[guide.buffer].shift(axis) + guide.low if guide.op != "load" else shift
    size = program.workgroup[lane_axis]
    # A lane may load for any other of its workgroup.
    slack = size - 1 if works_in_groups(program) else 0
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
    return Cut(lane_axis, origin, far["store"], far["load"] + far["store"] + slack)
