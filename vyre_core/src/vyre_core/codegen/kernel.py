"""A whole kernel: the functions that it needs, and the entry that gives each thread its lanes."""

from __future__ import annotations

import math
from dataclasses import dataclass

from vyre_core.codegen import primitives, wide
from vyre_core.codegen.access import Access
from vyre_core.codegen.dialect import Dialect
from vyre_core.codegen.frame import Frame, parameter_list
from vyre_core.codegen.lane import lane_function, required
from vyre_core.codegen.place import PLACE_TYPE, write_lane_place, write_launch_place
from vyre_core.codegen.turns import Turns
from vyre_core.codegen.writer import Writer, identifier
from vyre_core.ir.program import Program
from vyre_core.ir.types import Triple
from vyre_core.optimise.lanewise import lanewise
from vyre_core.optimise.specialise import Variant
from vyre_core.runtime.driver import grid_for


@dataclass(frozen=True)
class KernelSource:
    """Generated code, with the function `name` to launch in groups of `threads`.

    Its parameters are, in order:

    - for each bound buffer, a pointer, any offset that the dialect takes, and a u32 length;
    - each scalar, as the unsigned word of its size;
    - the lanes along x, y and z, and the round index, as u32;
    - two pointers to a u32 on the device, either of which may be null: a limit on the lanes
      along x, and a number to add to the round index.
    """

    name: str
    text: str
    threads: Triple
    lanes_per_thread: int
    _tile: Triple  # A group's share of the lanes, in units of `lanes_per_thread` along x.

    def groups(self, lanes: Triple) -> Triple:
        """How many groups of threads to launch for `lanes`."""
        # Aligning a slice can shift the lanes by all but one of a thread's share.
        spread = lanes[0] + self.lanes_per_thread - 1
        return grid_for((-(-spread // self.lanes_per_thread), *lanes[1:]), self._tile)


def generate(program: Program, dialect: Dialect, variant: Variant | None = None) -> KernelSource:
    """The program's code. Without a variant from `specialise`, it is right for any launch."""
    variant = variant or Variant()
    frame = Frame(program, dialect, variant.aliased)
    body = Writer()
    for declared in program.bound_buffers if dialect.takes_offsets else ():
        array = frame.buffers[declared.name].array
        body.line(f"{array} += offset_{array};")
    write_launch_place(body, frame)
    threads = tile = program.workgroup
    lanes_per_thread = 1
    if dialect.for_cpu:
        turns, threads = Turns(frame), (1, 1, 1)
        parts = [turns.lane_function()]
        turns.write_thread(body)
    elif variant.schedule != "plain" and (uses := lanewise(program)):
        schedule = wide.WideThreads(frame, uses, variant.schedule == "wide")
        threads = tile = (wide.THREADS, 1, 1)
        lanes_per_thread = schedule.lanes
        parts = [lane_function("vy_lane", Access(frame)), *schedule.definitions()]
        schedule.write_thread(body)
    else:
        parts = [lane_function("vy_lane", Access(frame))]
        _write_thread(body, frame)
    name = identifier("vyre_kernel", program.name)
    parts.append(
        dialect.entry.format(
            name=name,
            parameters=parameter_list(_parameters(frame)),
            body=body,
            threads=math.prod(threads),
            **{f"size_{axis}": size for axis, size in zip("xyz", threads, strict=True)},
        )
    )
    code = "\n".join(parts)
    text = "\n".join([dialect.prelude, PLACE_TYPE, *primitives.definitions(code, dialect), code])
    return KernelSource(name, text, threads, lanes_per_thread, tile)


def _parameters(frame: Frame) -> dict[str, str]:
    word = f"{frame.dialect.global_pointer} const u32*".lstrip()
    return {
        **frame.step_parameters(frame.dialect.takes_offsets),
        **dict.fromkeys(("lanes_x", "lanes_y", "lanes_z", "round_index"), "u32"),
        **dict.fromkeys(("limit", "earlier_rounds"), word),
    }


def _write_thread(out: Writer, frame: Frame) -> None:
    """One lane a thread, in groups that are the program's workgroups."""
    program, dialect = frame.program, frame.dialect
    runs = write_lane_place(out, frame, dialect.thread_id)
    for buffer in frame.of_kind("workgroup"):
        out.line(
            f"{required(dialect.workgroup_memory)} {buffer.word} {buffer.array}[{buffer.length}];"
        )
        stride = math.prod(program.workgroup)
        out.line(f"for (u32 k = rank; k < {buffer.length}; k += {stride}) {buffer.array}[k] = 0;")
    if program.workgroup_bytes:
        out.line(required(dialect.barrier))
    out.line(f"if ({runs}) vy_lane({', '.join(frame.lane_parameters())});")
