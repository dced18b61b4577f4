"""Arrays with a row for each time, as in `x[t, i]`. A launch pays only for those it uses."""

from __future__ import annotations

import math
from collections.abc import Sequence

from vyre_autodiff.kernels.effects import Buffer, Write
from vyre_autodiff.kernels.programs import Generated, Lanes, Programs
from vyre_autodiff.kernels.values import Graph, Index, Value


def are_few_times(rows: Sequence[Value], shape: Sequence[int]) -> bool:
    """Whether these are indices for a small part of a first axis, the same in every lane."""
    are_times = all(at.is_uniform and at.constant is None for at in rows)
    is_small = len(shape) > 1 and 2 * len(rows) <= shape[0] and math.prod(shape[1:]) < 1 << 31
    return are_times and is_small


def over_row(graph: Graph, shape: Sequence[int]) -> tuple[Lanes, Index]:
    """Lanes for the elements of a row of this shape, and the index of a lane's."""
    rest, index = graph.place(0, size := math.prod(shape)), list[Value]()
    for length in reversed(shape):
        index.insert(0, graph.apply("rem", rest, length))
        rest = graph.apply("div", rest, length)
    return (size, 1, 1), tuple(index)


def settling(
    graph: Graph, programs: Programs, name: str, pending: Buffer, rows: Sequence[Value]
) -> Generated:
    """The launch that adds these rows to the adjoint's, and clears them."""
    (lanes, index), adjoint = over_row(graph, pending.shape[1:]), pending.as_role("adjoint")
    stores = []
    for at in ((row, *index) for row in rows):
        total = graph.apply("add", programs.load(adjoint, at), programs.load(pending, at))
        for buffer, value in ((adjoint, total), (pending, graph.number(0, total.dtype))):
            stores.append(Write(0, "store", buffer, at, value, graph.true))
    return programs.of_own_effects(name, lanes, stores)
