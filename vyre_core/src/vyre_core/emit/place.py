"""Fills in `at`, the struct that tells a lane where it is."""

from __future__ import annotations

from vyre_core.emit.frame import Frame
from vyre_core.emit.writer import Writer
from vyre_core.ir.operators import LANE_VALUES

PLACE_TYPE = f"typedef struct {{ u32 {', '.join(LANE_VALUES)}; }} vy_place;"


def write_place(out: Writer, frame: Frame) -> str:
    """The lane values, and the lane's `rank` in its workgroup. Returns whether it is to run.

    The compiler drops those that are left unused.
    """
    out.line("vy_place at = {0};")
    for axis, size in zip("xyz", frame.program.workgroup, strict=True):
        lanes = f"at.lanes_{axis}"
        limited = "limit && *limit < lanes_x ? *limit : " if axis == "x" else ""
        out.line(f"{lanes} = {limited}lanes_{axis};")
        out.line(f"at.workgroup_size_{axis} = {size};")
        out.line(f"at.num_workgroups_{axis} = {lanes} / {size} + ({lanes} % {size} != 0);")
    out.line(f"at.subgroup_size = {frame.dialect.subgroup_size};")
    out.line("at.round_index = round_index + (earlier_rounds ? *earlier_rounds : 0);")
    program, dialect = frame.program, frame.dialect
    size_x, size_y, _ = program.workgroup
    inside = []
    for axis, size in zip("xyz", program.workgroup, strict=True):
        out.line(f"at.local_id_{axis} = {dialect.thread_id.format(axis=axis) if size > 1 else 0};")
        out.line(f"at.workgroup_id_{axis} = {dialect.group_id.format(axis=axis)};")
        out.line(f"at.gid_{axis} = at.workgroup_id_{axis} * {size} + at.local_id_{axis};")
        # The last workgroup's ids can wrap around 2^32, unless its size divides that.
        wrapped = f" && at.gid_{axis} >= at.local_id_{axis}" if size & (size - 1) else ""
        inside.append(f"at.gid_{axis} < at.lanes_{axis}{wrapped}")
    out.line(
        f"const u32 rank = (at.local_id_z * {size_y} + at.local_id_y) * {size_x} + at.local_id_x;"
    )
    out.line("at.subgroup_lane = rank % at.subgroup_size;")
    if program.runs_whole_workgroups:
        return "at.workgroup_id_x < at.num_workgroups_x"
    return " && ".join(inside)
