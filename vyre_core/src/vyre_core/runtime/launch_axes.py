"""Refuses a launch whose axes are not those of its kernel."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from vyre_core.analysis.dead_code import without_dead_code
from vyre_core.errors import InvalidLaunch
from vyre_core.ir.node import STORES, SUMS, memory_accesses
from vyre_core.ir.operators import ATOMICS
from vyre_core.ir.program import Program, per_program
from vyre_core.ir.rewrite import expressions
from vyre_core.runtime.launch import Shape

_UNPACKED = {1: "i", 2: "i, j", 3: "i, j, k", 4: "i, j, k, l"}


class _Use(NamedTuple):
    """The `axes` along which a lane reads its place, and how it treats the arrays it writes."""

    axes: str
    only_stores: bool
    only_atomics: bool


def check_index_axes(program: Program, index_axes: int | None, shape: Shape) -> None:
    """Require as many axes as the kernel's `vy.index()` has, if it has one."""
    if index_axes is None and len(shape) == 4:
        raise InvalidLaunch(
            f"{program.name} is launched on the shape {shape}, but has no vy.index() of four axes.",
            f"write `{_UNPACKED[4]} = vy.index()`, or give a shape= of up to three axes.",
        )
    if index_axes is not None and index_axes != len(shape):
        example = ("rows", "(rows, columns)", "(planes, rows, columns)", "a.shape")[index_axes - 1]
        raise InvalidLaunch(
            f"{program.name} takes `{_UNPACKED[index_axes]} = vy.index()`, but is launched "
            f"on the shape {shape}.",
            f"give shape={example}, or write `{_UNPACKED[len(shape)]} = vy.index()`.",
        )


def check_lanes_order(program: Program, shape: Shape, arrays: Collection[Shape]) -> None:
    """Refuse `lanes=a.shape` for a kernel with `vy.index()`. `shape` is those lanes, reversed."""
    if shape[::-1] in arrays and shape not in arrays:
        raise InvalidLaunch(
            f"{program.name} is launched with lanes={shape[::-1]}, which is an argument's shape. "
            f"But lanes= is x first, so vy.index() would run over the shape {shape}.",
            f"give shape={shape[::-1]} for a lane per element, or shape={shape} if that is meant.",
        )


def check_axes_are_read(
    program: Program, shape: Shape, is_given: bool, arrays: Collection[Shape], has_index: bool
) -> None:
    """Refuse an axis along which all lanes would do the same, unless that is plainly meant.

    `is_given` says that the caller wrote the numbers in `shape`, and `arrays` has the shapes of
    the arguments.
    """
    use = _use(program)
    if use.axes.startswith("xyz"[: len(shape)]):
        return
    lanes = zip("xyz", reversed(shape), strict=False)
    unread = [(axis, count) for axis, count in lanes if count > 1 and axis not in use.axes]
    if not unread or (not use.axes and use.only_stores):
        return
    is_an_arrays = len(shape) > 1 and (shape in arrays or shape[::-1] in arrays)
    if is_given and not is_an_arrays and (not use.axes or use.only_atomics):
        return
    axis, count = unread[-1]
    whole = f"write `{_UNPACKED[len(shape)]} = vy.index()` for a lane per element."
    if has_index and use.axes:
        fix = "take only the axes that it uses, as in `i = vy.index()` with shape=len(a)."
    elif use.axes:
        fix = f"give only the axes that it reads, as in shape=len(a) for a lane per row, or {whole}"
    elif has_index:
        fix = "use its vy.index(); or remove that, and give lanes=1 to run it once."
    else:
        fix = f"give lanes=1 to run it once, or lanes=count to repeat it, or {whole}"
    raise InvalidLaunch(
        f"The launch of {program.name} has an axis that the kernel never reads: its shape is "
        f"{shape}, so {count:,} lanes along {axis} would each do the same work.",
        fix,
    )


@per_program
def _use(program: Program) -> _Use:
    places = ("gid", "local_id", "workgroup_id")
    used = {expr.op for expr in expressions(without_dead_code(program.body))}
    axes = "".join(axis for axis in "xyz" if any(f"{of}_{axis}" in used for of in places))
    written = program.written.intersection(buffer.name for buffer in program.bound_buffers)
    ops = {access.op for access in memory_accesses(program.body) if access.name in written}
    # Subgroups are cut from all the axes of a workgroup.
    axes = "xyz" if "subgroup_lane" in program.ops else axes
    return _Use(axes, ops.issubset(STORES), ops.issubset({*ATOMICS, *SUMS}))
