"""A whole kernel: the functions that it needs, and its entry."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from vyre_core.checks.failures import unchecked
from vyre_core.emit import primitives
from vyre_core.emit.access import vector_types
from vyre_core.emit.dialect import Dialect
from vyre_core.emit.frame import Frame, parameter_list
from vyre_core.emit.lane import lane_function, required
from vyre_core.emit.place import PLACE_TYPE, write_place
from vyre_core.emit.writer import Writer, identifier
from vyre_core.errors import Unsupported
from vyre_core.ir.program import Program
from vyre_core.ir.types import Triple
from vyre_core.lower.flatten import flattened
from vyre_core.lower.guard import guarded
from vyre_core.lower.inline import expanded, inlined
from vyre_core.plan.device import grid_for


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

    def groups(self, lanes: Triple) -> Triple:
        """How many groups of threads to launch for `lanes`."""
        return grid_for(lanes, self.threads)


def generate(program: Program, dialect: Dialect) -> KernelSource:
    """The code of a program that a driver has been given to compile.

    Any other program is first lowered as far as it must be. The shapes of its buffers with several
    axes then follow its scalars, as u32. Only a backend has a log, so its checks are left out.
    """
    if "print" in program.ops:
        raise Unsupported(
            f"{program.name!r} prints, which it can do only in a backend's call.",
            "remove the print, or get the code from backend.explain(steps, source=True).",
        )
    # No pass validates what it makes. Here a fault in one becomes an error, and not wrong code.
    frame = Frame(replace(flattened(guarded(expanded(inlined(unchecked(program)))))), dialect)
    threads, name = program.workgroup, identifier("vyre_kernel", program.name)
    entry = dialect.entry.format(
        name=name,
        parameters=parameter_list(_parameters(frame)),
        body=_thread(frame),
        threads=math.prod(threads),
        **{f"size_{axis}": size for axis, size in zip("xyz", threads, strict=True)},
    )
    code = "\n".join([*vector_types(frame), lane_function(frame), entry])
    text = "\n".join([dialect.prelude, PLACE_TYPE, *primitives.definitions(code, dialect), code])
    return KernelSource(name, text, threads)


def _parameters(frame: Frame) -> dict[str, str]:
    word = f"{frame.dialect.global_pointer} const u32*".lstrip()
    return {
        **frame.step_parameters(frame.dialect.takes_offsets),
        **dict.fromkeys(("lanes_x", "lanes_y", "lanes_z", "round_index"), "u32"),
        **dict.fromkeys(("limit", "earlier_rounds"), word),
    }


def _thread(frame: Frame) -> Writer:
    """What each thread does: it finds its place, helps to clear workgroup memory, and runs."""
    program, dialect, out = frame.program, frame.dialect, Writer()
    for declared in program.bound_buffers if dialect.takes_offsets else ():
        array = frame.buffers[declared.name].array
        out.line(f"{array} += offset_{array};")
    runs, threads = write_place(out, frame), math.prod(program.workgroup)
    is_cleared = not program._assumed.is_tiled
    for buffer in frame.of_kind("workgroup"):
        space = required(dialect.workgroup_memory) if threads > 1 else dialect.workgroup_memory
        out.line(f"{space or ''} {buffer.word} {buffer.array}[{buffer.length}];".lstrip())
        if is_cleared:
            each = f"for (u32 k = rank; k < {buffer.length}; k += {threads})"
            out.line(f"{each} {buffer.array}[k] = 0;")
    if is_cleared and program.workgroup_bytes and threads > 1:
        out.line(required(dialect.barrier))
    out.line(f"if ({runs}) vy_lane({', '.join(frame.lane_parameters())});")
    return out
