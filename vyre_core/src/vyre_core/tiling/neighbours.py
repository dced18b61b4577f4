"""Brings a thread the values beside its own: by shuffles along x, and workgroup memory along y."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable

from vyre_core.ir.expr import Expr, typed
from vyre_core.ir.node import UNCHECKED, Node
from vyre_core.ir.terms import I32, TRUE, U32, apply, cast
from vyre_core.ir.types import DataType, Triple
from vyre_core.tiling.frame import Frame
from vyre_core.tiling.patch import Plane
from vyre_core.tiling.stencil import Stage, Stencil, reads

# A row of a thread's cells in one field, in the plane at an offset along z.
_Row = tuple[int, int, int]


def passed_rows(read: Iterable[tuple[int, Triple]], rows: int) -> list[_Row]:
    """The rows that threads with so many pass on along y."""
    wanted = ((field, z, row + y) for field, (_, y, z) in read for row in range(rows))
    return sorted({(field, z, row % rows) for field, z, row in wanted if row not in range(rows)})


def slots(stencil: Stencil, rows: int) -> Counter[DataType]:
    """The most rows of each type that a thread passes on at once."""
    most = Counter[DataType]()
    for stage in stencil.stages:
        most |= Counter(stencil.fields[row[0]].dtype for row in passed_rows(reads(stage), rows))
    return most


class Neighbours:
    """The values that a stage reads. Past the tile's edges they mean nothing.

    Workgroup memory has two halves, of which successive stages must take `half` 0 and 1 in turn.
    So one barrier a stage is enough.
    """

    def __init__(
        self,
        frame: Frame,
        body: list[Node],
        stage: Stage,
        plane_at: Callable[[int, int], Plane],
        half: Expr,
    ) -> None:
        self._frame, self._body, self._plane_at, self._half = frame, body, plane_at, half
        self._known: dict[tuple[int, int, int, int], Expr] = {}
        self._slots: dict[_Row, int] = {}
        tile, taken = frame.tile, Counter[DataType]()
        self._room = slots(frame.stencil, tile.rows)
        for row in passed_rows(reads(stage), tile.rows):
            field, z, y = row
            dtype = frame.stencil.fields[field].dtype
            self._slots[row], taken[dtype] = taken[dtype], taken[dtype] + 1
            frame.shared_counts[dtype] = 2 * self._room[dtype] * tile.cells[0] * tile.subgroups
            for x in range(tile.columns):
                args = self._address(row, x, frame.subgroup), self.at(field, z, y, x)
                body.append(Node("store", frame.shared(dtype).name, args, mode=UNCHECKED))
        self.has_barrier = bool(self._slots)
        body += [Node.barrier()] * self.has_barrier

    def _address(self, row: _Row, column: int, subgroup: Expr) -> Expr:
        tile, dtype = self._frame.tile, self._frame.stencil.fields[row[0]].dtype
        room = self._room[dtype]
        threads = tile.subgroup * tile.subgroups
        thread = apply("add", apply("mul", subgroup, tile.subgroup), self._frame.lane)
        # A vector's worth of a thread's columns lie side by side, so that they move as one.
        width = tile.width(dtype)
        start = apply(
            "add", apply("mul", self._half, room * tile.columns * threads // width), thread
        )
        vector, within = divmod(self._slots[row] * tile.columns + column, width)
        return apply("add", apply("mul", start, width), vector * threads * width + within)

    def at(self, field: int, z: int, y: int, x: int) -> Expr:
        """A field's value at a row and a column that are counted from the thread's first."""
        frame, tile, key = self._frame, self._frame.tile, (field, z, y, x)
        dtype = frame.stencil.fields[field].dtype
        (lanes, column), (subgroups, row) = divmod(x, tile.columns), divmod(y, tile.rows)
        if not (lanes or subgroups):
            return self._plane_at(field, z)[y][x]
        if key not in self._known:
            if lanes:
                source = apply("add", frame.lane, lanes)
                value = apply("subgroup_shuffle", self.at(field, z, y, column), source)
            else:
                beside = apply("add", cast(frame.subgroup, I32), subgroups)
                beside = cast(apply("max", apply("min", beside, tile.subgroups - 1), 0), U32)
                args = self._address((field, z, row), x, beside), TRUE
                value = typed("masked_load", dtype, args, frame.shared(dtype).name)
            self._known[key] = frame.let(value, self._body)
        return self._known[key]
