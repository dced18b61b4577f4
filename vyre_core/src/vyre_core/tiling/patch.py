"""The cells that a thread holds in variables: where they are, and their loads and stores."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import chain
from typing import TypeAlias

from vyre_core.ir.expr import Expr, typed
from vyre_core.ir.node import ALIGNED, ROLLED, UNCHECKED, Node, declared_names
from vyre_core.ir.terms import BOOL, I32, TRUE, U32, all_of, apply, cast, number, variable
from vyre_core.ir.types import DataType
from vyre_core.tiling.frame import Frame

# A field's value in each of a thread's cells, by row and then by column. A last row has its marks.
Plane: TypeAlias = tuple[tuple[Expr, ...], ...]

# A NaN loses its payload when it is stored, and so would one that a tile only carries along.
# So a field's first mark has a bit for each cell that no stage has stored to. If the round has
# moves, a second names the field from which those cells came.
MOST_CELLS = 32


def _converted(value: Expr, dtype: DataType) -> Expr:
    """A field's value as its word, or its word as its value."""
    if value.dtype is dtype or BOOL in (value.dtype, dtype):
        return cast(value, dtype)
    return typed("bitcast", dtype, (value,))


class Line:
    """One place along an axis, of a column, a row or a plane of the thread's cells.

    `place` is that in the grid, if it `exists`. Only the tile that `owns` it has effects there.
    """

    def __init__(self, patch: Patch, axis: int, unwrapped: Expr, owns: Expr) -> None:
        frame, size = patch.frame, patch.frame.sizes[axis]
        self.place, self.exists, self.owns = unwrapped, TRUE, owns
        if patch.is_interior:
            return
        self.owns = frame.let(apply("and_", owns, apply("lt", unwrapped, size)), patch.body)
        if frame.stencil.periodic[axis]:
            self.place = frame.let(apply("floor_mod", unwrapped, size), patch.body)
        else:
            self.exists = apply("lt", cast(unwrapped, U32), cast(size, U32))


class Patch:
    """Writes statements to `body`, for a tile that `is_interior` or for any."""

    def __init__(self, frame: Frame, is_interior: bool) -> None:
        self.frame, self.is_interior = frame, is_interior
        self.body: list[Node] = []
        self.columns = self._lines(0, frame.tile.columns)
        self._rows = self._lines(1, frame.tile.rows) if frame.stencil.axes > 1 else []
        self._has_moves = any(stage.moves for stage in frame.stencil.stages)

    def _lines(self, axis: int, count: int) -> list[Line]:
        return [self._line(axis, number(k, I32)) for k in range(count)]

    def _line(self, axis: int, k: Expr) -> Line:
        frame = self.frame
        low, core = frame.tile.halo.low[axis], frame.tile.core[axis]
        within = apply("add", frame.within[axis], k)
        # The halo along x is one of whole threads.
        in_core = cast(apply("sub", within if axis else frame.within[axis], low), U32)
        place = apply("add", apply("add", frame.corner[axis], frame.within[axis]), k)
        return Line(self, axis, place, apply("lt", in_core, core))

    def rows(self, plane: Line | None) -> list[list[Line]]:
        """For each row, its lines along the axes after x."""
        outer = [plane] if plane else []
        return [[row, *outer] for row in self._rows] or [[]]

    def blank(self, field: int) -> Plane:
        """Zeros, with the marks of a field that has just been loaded."""
        declared, tile = self.frame.stencil.fields[field], self.frame.tile
        marks = (number((1 << tile.columns * tile.rows) - 1), *[number(field)] * self._has_moves)
        rows = [(number(0, declared.dtype),) * tile.columns] * tile.rows
        return (*rows, () if declared.word is declared.dtype else marks)

    def loaded(self, field: int, plane: Line | None = None) -> Plane:
        """A field's values. Those that do not exist, or that a round overwrites, are 0."""
        declared = self.frame.stencil.fields[field]
        buffer, dtype, word, made = declared.buffer, declared.dtype, declared.word, []
        if self.is_interior and field in self.frame.interior.dead:
            return self.blank(field)
        is_live = self._is_live(field, plane)
        for outer in self.rows(plane):
            words: list[Expr] = []
            for run in self._runs(field):
                exists = all_of(
                    [self._has(field, run, outer), *(line.exists for line in (run[0], *outer))]
                )
                args = (
                    *self._index(field, run, outer),
                    apply("and_", exists, is_live),
                )
                if len(run) == 1:
                    words.append(
                        self.frame.let(typed("masked_load", word, args, buffer), self.body)
                    )
                    continue
                node = Node(
                    "vector_load", buffer, args, (), self.frame.name(), None, ALIGNED, len(run)
                )
                self.body.append(node)
                words += [variable(name, word) for name in declared_names(node)]
            made.append(tuple([_converted(each, dtype) for each in words]))
        return (*made, self.blank(field)[-1])

    def store(self, field: int, values: Plane, plane: Line | None = None) -> None:
        """Store the cells that the tile owns in the field's copy."""
        declared = self.frame.stencil.fields[field]
        buffer = self.frame.copies[declared.buffer].name
        (*rows, marks), body = values, []
        for outer, row in zip(self.rows(plane), rows, strict=True):
            words = iter([_converted(value, declared.word) for value in row])
            for run in self._runs(field):
                args = *self._index(field, run, outer), *(next(words) for _ in run)
                store = Node("store", buffer, args, mode=UNCHECKED)
                if len(run) > 1:
                    store = replace(store, op="vector_store", mode=ALIGNED, width=len(run))
                lines = (run[0], *outer)[:2]
                owns = all_of([self._has(field, run, outer), *(line.owns for line in lines)])
                body.append(Node.if_then(owns, [store]))
        if marks:
            may_differ = [apply("is_nan", v) if v.dtype.is_float else TRUE for v in chain(*rows)]
            is_due = all_of([apply("ne", marks[0], 0), reduce(partial(apply, "or_"), may_differ)])
            body.append(Node.if_then(is_due, [self._restoring(field, marks, plane)]))
        is_due = apply("or_", self.frame.is_last, self._is_live(field, plane))
        self.body.append(Node.if_then(all_of([is_due, plane.owns if plane else TRUE]), body))

    def _restoring(self, field: int, marks: Sequence[Expr], plane: Line | None) -> Node:
        """Copies the words of the cells that no stage has stored to."""
        frame, cell, body = self.frame, variable(self.frame.name()), self.body
        fields, self.body = frame.stencil.fields, []
        places = (cast(apply(op, cell, frame.tile.columns), I32) for op in ("rem", "div"))
        first, *outer = map(self._line, range(min(frame.stencil.axes, 2)), places)
        run, outer = [first], outer + ([plane] if plane else [])
        is_kept = apply("ne", apply("bitand", apply("shr", marks[0], cell), 1), 0)
        owns = [is_kept, self._has(field, run, outer), *(line.owns for line in (first, *outer))]
        for origin, each in enumerate(fields):
            if origin == field or (self._has_moves and each[2:] == fields[field][2:]):
                args = *self._index(origin, run, outer), TRUE
                args = (
                    *self._index(field, run, outer),
                    typed("masked_load", each.word, args, each.buffer),
                )
                store = Node("store", frame.copies[fields[field].buffer].name, args, mode=UNCHECKED)
                is_origin = (apply("eq", mark, origin) for mark in marks[1:])
                self.body.append(Node.if_then(all_of([*owns, *is_origin]), [store]))
        cells = number(frame.tile.columns * frame.tile.rows)
        loop, self.body = Node.loop(cell.name, number(0), cells, self.body), body
        return replace(loop, mode=ROLLED)

    def assign(self, variables: Plane, values: Plane) -> None:
        """Give some variables new values."""
        pairs = zip(chain(*variables), chain(*values), strict=True)
        self.body += [Node.assign(old.name, new) for old, new in pairs if new is not old]

    def _runs(self, field: int) -> Iterator[list[Line]]:
        """The columns that are accessed as one."""
        word, columns = self.frame.stencil.fields[field].word, self.columns
        is_whole = self.frame.stencil.fields[field].short[0] % len(columns) == 0
        is_wide = self.frame.tile.is_aligned and is_whole and word is not BOOL
        width = self.frame.tile.width(word) if is_wide else 1
        return (columns[first : first + width] for first in range(0, len(columns), width))

    def _index(self, field: int, run: Sequence[Line], outer: Sequence[Line]) -> list[Expr]:
        lead = self.frame.stencil.fields[field].lead
        return [*map(number, lead), *(line.place for line in (*outer[::-1], run[0]))]

    def _has(self, field: int, run: Sequence[Line], outer: Sequence[Line]) -> Expr:
        """Whether a field that is shorter than the grid has some of its cells."""
        short = () if self.is_interior else self.frame.stencil.fields[field].short
        ends = zip((run[0], *outer), self.frame.sizes, short, strict=False)
        return all_of(apply("lt", line.place, apply("sub", n, by)) for line, n, by in ends if by)

    def _is_live(self, field: int, plane: Line | None) -> Expr:
        """Whether the next round may need what any of the thread's cells hold in a field."""
        frame, rows = self.frame, self.rows(plane)
        if field not in frame.interior.dead or self.is_interior:
            return number(field not in frame.interior.dead, BOOL)
        first, last = ([line.place for line in (self.columns[k], *rows[k])] for k in (0, -1))
        # On a grid that wraps, the cells may lie at both ends.
        ends = zip(first, last, frame.stencil.periodic, strict=True)
        in_order = [
            apply("eq", apply("sub", high, low), n - 1)
            for (low, high, wraps), n in zip(ends, frame.tile[:2], strict=False)
            if wraps
        ]
        return apply("not_", all_of([*in_order, frame.interior.holds(first, last)]))
