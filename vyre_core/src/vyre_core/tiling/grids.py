"""Finds the grid that a round's arrays share, and which of their axes are the grid's."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from vyre_core.analysis.accesses import SHORT
from vyre_core.ir.declarations import BufferDecl
from vyre_core.ir.expr import Expr, walk
from vyre_core.ir.node import TOTALS, Node, indices
from vyre_core.ir.rewrite import with_values
from vyre_core.ir.terms import constant, lane_value, sizes
from vyre_core.plan.device import axes_of
from vyre_core.plan.plan import Dispatch, View
from vyre_core.tiling.stages import Grid
from vyre_core.tiling.stencil import MOST_FIELDS, Field, Untiled

# The cells by which the arrays of one grid may differ in length.
_MOST_STAGGER = 8


class Used(NamedTuple):
    """An array of a round, with all the `accesses` of its kernels. A copy or a swap may move it."""

    buffer: BufferDecl
    view: View
    accesses: Sequence[Node | Expr]
    is_written: bool
    is_moved: bool


class _Shape(NamedTuple):
    """An array's `leading` axes, its `cells` along the grid's from x on, and its `element`."""

    leading: tuple[int, ...]
    cells: tuple[int, ...]
    element: tuple[int, ...]


def grid_of(main: Dispatch, arrays: Sequence[Used], known: Mapping[Expr, Expr]) -> Grid:
    """That of the array which the `main` launch writes, and which best fits it."""
    axes, by_extent = axes_of(main.lanes), {each.view.extent: each for each in arrays}
    its = (by_extent[view.extent] for view in main.views if view.extent in by_extent)
    written = [e for e in its if e.is_written and e.view.length >= math.prod(main.lanes)]
    fitting = min(written, key=lambda each: each.view.length, default=None)
    if not (shapes := [*_shapes(fitting, axes, known)] if fitting else []):
        raise Untiled(f"{main.label} writes no array with as many axes as its launch has")
    grids: list[tuple[Used, _Shape]] = []
    for array in arrays:
        alike = (e for e in _shapes(array, axes, known) if _is_alike(e.cells, shapes[-1].cells))
        grids += [(array, e)] if (e := next(alike, None)) and _is_a_grid(array, e) else []
    if not grids:
        raise Untiled("no step reads what another has written")
    lengths, shared = [], []
    for axis in range(axes):
        array, shape = max(grids, key=lambda pair: pair[1].cells[axis])
        lengths.append(shape.cells[axis])
        shared.append(sizes(array.buffer)[~(len(shape.element) + axis)])
    if max(lengths) > SHORT:
        raise Untiled("its arrays are too long")
    fields = {}
    for (buffer, view, _, is_written, _), (leading, cells, element) in grids:
        short = tuple(map(int.__sub__, lengths, cells))
        field = Field(buffer.name, (), (), view.dtype, is_written, short, element)
        fields[buffer.name] = field, leading
    return Grid(tuple(lengths), tuple(shared), fields, [], known, {})


def _shapes(array: Used, axes: int, known: Mapping[Expr, Expr]) -> Iterator[_Shape]:
    """The ways to take an array for a grid with so many axes, from the least element on.

    Last axes that only constants index, as in `f[i, j, 3]`, are as good as a vector's.
    """
    shape = array.view.shape
    for end in range(array.buffer.axes, axes - 1, -1):
        yield _Shape(shape[: end - axes], shape[end - axes : end][::-1], shape[end:])
        last = with_values([indices(access)[end - 1] for access in array.accesses], known)
        if None in map(constant, last) or math.prod(shape[end - 1 :]) > MOST_FIELDS:
            return


def _is_alike(cells: Sequence[int], wanted: Sequence[int]) -> bool:
    pairs = zip(cells, wanted, strict=True)
    return all(abs(its - length) <= min(_MOST_STAGGER, length // 4) for its, length in pairs)


def _is_a_grid(array: Used, shape: _Shape) -> bool:
    """An array that is only written, in rows or by the round, is a record."""
    ops = {access.op for access in array.accesses}
    stored_at = walk([at for e in array.accesses if e.op == "store" for at in indices(e)])
    has_rows = bool(shape.leading) or lane_value("round_index") in stored_at
    return not ops & TOTALS and (not has_rows or "load" in ops or array.is_moved)
