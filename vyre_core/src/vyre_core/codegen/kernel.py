"""A whole kernel: the functions that it needs, and the entry that gives each thread its lanes."""

from __future__ import annotations

import math
from dataclasses import dataclass

from vyre_core.codegen import primitives, wide
from vyre_core.codegen.access import Access
from vyre_core.codegen.dialect import Dialect
from vyre_core.codegen.frame import Frame, parameter_list
from vyre_core.codegen.lane import lane_function, required
from vyre_core.codegen.writer import Writer, identifier
from vyre_core.driver import grid_for
from vyre_core.ir.operators import LANE_VALUES
from vyre_core.ir.program import Program
from vyre_core.ir.types import Triple
from vyre_core.optimise.lanewise import lanewise
from vyre_core.optimise.specialise import Variant

_LAUNCH_PARAMETERS = {
    **dict.fromkeys(("lanes_x", "lanes_y", "lanes_z", "round_index"), "u32"),
    **dict.fromkeys(("limit", "earlier_rounds"), "const u32*"),
}


@dataclass(frozen=True)
class KernelSource:
    """Generated code, with the function `name` to launch in groups of `threads`.

    Its parameters are, in order:

    - for each bound buffer, a pointer and a u32 length in elements;
    - each scalar, as the unsigned word of its size;
    - the lanes along x, y and z, and the round index, as u32;
    - two pointers to a u32 on the device, either of which may be null: a limit on the lanes
      along x, and a number to add to the round index.
    """

    name: str
    text: str
    threads: Triple
    lanes_per_thread: int

    def groups(self, lanes: Triple) -> Triple:
        """How many groups of threads to launch for `lanes`."""
        # Aligning a slice can shift the lanes by all but one of a thread's share.
        spread = lanes[0] + self.lanes_per_thread - 1
        return grid_for((-(-spread // self.lanes_per_thread), *lanes[1:]), self.threads)


def generate(program: Program, dialect: Dialect, variant: Variant | None = None) -> KernelSource:
    """The program's code. Without a variant from `specialise`, it is right for any launch."""
    variant = variant or Variant()
    frame = Frame(program, dialect, variant.aliased)
    parts = [lane_function("vy_lane", Access(frame))]
    body = Writer()
    _write_place(body, frame)
    if variant.schedule != "plain" and (uses := lanewise(program)):
        schedule = wide.WideThreads(frame, uses, variant.schedule == "wide")
        threads, lanes_per_thread = (wide.THREADS, 1, 1), schedule.lanes
        parts += schedule.definitions()
        schedule.write_thread(body)
    else:
        threads, lanes_per_thread = program.workgroup, 1
        _write_thread(body, frame)
    name = identifier("vyre_kernel", program.name)
    parts.append(
        dialect.entry.format(
            name=name,
            parameters=parameter_list(frame.step_parameters() | _LAUNCH_PARAMETERS),
            body=body,
            threads=math.prod(threads),
            **{f"size_{axis}": size for axis, size in zip("xyz", threads, strict=True)},
        )
    )
    code = "\n".join(parts)
    place = f"typedef struct {{ u32 {', '.join(LANE_VALUES)}; }} vy_place;"
    text = "\n".join([dialect.prelude, place, *primitives.definitions(code, dialect), code])
    return KernelSource(name, text, threads, lanes_per_thread)


def _write_place(out: Writer, frame: Frame) -> None:
    """The lane values that the whole launch shares. The compiler drops those left unused."""
    out.line("vy_place at = {0};")
    for axis, size in zip("xyz", frame.program.workgroup, strict=True):
        lanes = f"at.lanes_{axis}"
        limited = "limit && *limit < lanes_x ? *limit : " if axis == "x" else ""
        out.line(f"{lanes} = {limited}lanes_{axis};")
        out.line(f"at.workgroup_size_{axis} = {size};")
        out.line(f"at.num_workgroups_{axis} = {lanes} / {size} + ({lanes} % {size} != 0);")
    out.line(f"at.subgroup_size = {frame.dialect.subgroup_size};")
    out.line("at.round_index = round_index + (earlier_rounds ? *earlier_rounds : 0);")


def _write_thread(out: Writer, frame: Frame) -> None:
    """One lane a thread, in groups that are the program's workgroups."""
    program, dialect = frame.program, frame.dialect
    size_x, size_y, size_z = program.workgroup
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
    for buffer in frame.of_kind("workgroup"):
        out.line(
            f"{required(dialect.workgroup_memory)} {buffer.word} {buffer.array}[{buffer.length}];"
        )
        stride = size_x * size_y * size_z
        out.line(f"for (u32 k = rank; k < {buffer.length}; k += {stride}) {buffer.array}[k] = 0;")
    if program.workgroup_bytes:
        out.line(required(dialect.barrier))
    runs = (
        "at.workgroup_id_x < at.num_workgroups_x"
        if program.runs_whole_workgroups
        else " && ".join(inside)
    )
    out.line(f"if ({runs}) vy_lane({', '.join(frame.lane_parameters())});")
