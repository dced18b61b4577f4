"""A program as one launch runs it, with the launch's sizes and scalars as constants."""

from __future__ import annotations

from collections.abc import Mapping

from vyre_core.analysis.accesses import LONG
from vyre_core.analysis.normal_form import normal_form
from vyre_core.analysis.positions import Axis, Positions, periods
from vyre_core.analysis.uniformity import GIDS, lane_values
from vyre_core.ir.node import statements
from vyre_core.ir.program import Program, changed
from vyre_core.ir.rewrite import Body, substituted
from vyre_core.ir.terms import constant, number, scalar, sizes, variable
from vyre_core.ir.types import Triple


def as_launched(
    program: Program,
    lanes: Triple,
    shapes: Mapping[str, tuple[int, ...]],
    scalars: Mapping[str, int],
) -> tuple[Body, Positions] | None:
    """The body in normal form, if there is one, and the positions of its expressions.

    `shapes` has those of the bound buffers, and `scalars` the integers that are known.
    """
    counts = [number(count) for count in lanes]
    values = lane_values(GIDS, counts, program.workgroup)
    for name, shape in shapes.items():
        buffer = program.buffers_by_name[name]
        if buffer.count is None:
            values |= dict(zip(sizes(buffer), map(number, shape), strict=True))
    for each in program.scalars:
        if each.name in scalars:
            values[scalar(each.name, each.dtype)] = number(scalars[each.name], each.dtype)
    normal = normal_form(changed(program, body=substituted(program.body, values)))
    if normal is None:
        return None
    axes = [Axis(gid, (0, count - 1), count // 2) for gid, count in zip(GIDS, lanes, strict=True)]
    for loop in (node for node in statements(normal.body) if node.op == "loop"):
        start, stop = map(constant, loop.args)
        if start is not None and stop is not None and start < stop:
            counter = variable(loop.name, loop.args[0].dtype)
            axes.append(Axis(counter, (start, stop - 1), has_edges=False))
    return normal.body, Positions(axes, LONG, periods(normal.body))
