"""The cells that a thread holds in variables: where they are, and their loads and stores."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, product
from typing import NamedTuple, TypeAlias

import numpy as np

from vyre_core.ir.expr import Expr, typed
from vyre_core.ir.node import ALIGNED, ROLLED, UNCHECKED, Node, declared_names
from vyre_core.ir.terms import BOOL, I32, TRUE, U32, all_of, any_of, apply, cast, number, variable
from vyre_core.ir.types import DataType
from vyre_core.tiling.frame import Frame
from vyre_core.tiling.stencil import Field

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


def _index(field: Field, lines: Sequence[Line], part: tuple[int, ...]) -> tuple[Expr, ...]:
    return field._replace(part=part).at([line.place for line in lines])


class _Number(NamedTuple):
    """A `part` of the element in a thread's column `x`."""

    x: int
    part: tuple[int, ...]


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
        self._vectors: dict[tuple[str, tuple[Expr, ...]], list[Expr]] = {}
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
        if self.is_interior and field in self.frame.interior.dead:
            return self.blank(field)
        is_live, made = self._is_live(field, plane), []
        for outer in self.rows(plane):
            words: list[Expr] = []
            for run in self._runs(declared, is_whole=True):
                if all(part != declared.part for _, part in run):
                    continue
                lines = self.columns[run[0].x], *outer
                exists = [self._has(field, lines), *(line.exists for line in lines), is_live]
                args = *_index(declared, lines, run[0].part), all_of(exists)
                pairs = zip(self._fetch(declared, args, len(run)), run, strict=True)
                words += [word for word, (_, part) in pairs if part == declared.part]
            made.append(tuple([_converted(each, declared.dtype) for each in words]))
        return (*made, self.blank(field)[-1])

    def _fetch(self, field: Field, args: tuple[Expr, ...], width: int) -> list[Expr]:
        """Some neighbouring words, which the other parts of an element may have loaded."""
        if width == 1:
            return [self.frame.let(typed("masked_load", field.word, args, field.buffer), self.body)]
        if (key := (field.buffer, args)) not in self._vectors:
            name = self.frame.name()
            node = Node("vector_load", field.buffer, args, (), name, None, ALIGNED, width)
            self.body.append(node)
            self._vectors[key] = [variable(each, field.word) for each in declared_names(node)]
        return self._vectors[key]

    def store(self, values: Mapping[int, Plane], plane: Line | None = None) -> None:
        """Store the cells that the tile owns in the copies of some fields."""
        fields, elements = self.frame.stencil.fields, dict[object, dict[int, Plane]]()
        for field, its in values.items():
            elements.setdefault(fields[field][:2], {})[field] = its
        for parts in elements.values():
            body = [*self._stores(parts, plane)]
            for field, (*rows, marks) in parts.items():
                if marks:
                    odd = [apply("is_nan", v) if v.dtype.is_float else TRUE for v in chain(*rows)]
                    is_due = all_of([apply("ne", marks[0], 0), any_of(odd)])
                    body.append(Node.if_then(is_due, [self._restoring(field, marks, plane)]))
            is_due = any_of([self.frame.is_last, *(self._is_live(k, plane) for k in parts)])
            self.body.append(Node.if_then(all_of([is_due, plane.owns if plane else TRUE]), body))

    def _stores(self, values: Mapping[int, Plane], plane: Line | None) -> Iterator[Node]:
        """Those of fields that are parts of one element."""
        fields, first = self.frame.stencil.fields, min(values)
        declared, parts = fields[first], {fields[k].part: its for k, its in values.items()}
        buffer = self.frame.copies[declared.buffer].name
        runs = self._runs(declared, is_whole=len(parts) == math.prod(declared.element))
        for (y, outer), run in product(enumerate(self.rows(plane)), runs):
            if run[0].part not in parts:
                continue
            lines = self.columns[run[0].x], *outer
            words = (_converted(parts[part][y][x], declared.word) for x, part in run)
            args = *_index(declared, lines, run[0].part), *words
            store = Node("store", buffer, args, mode=UNCHECKED)
            if len(run) > 1:
                store = replace(store, op="vector_store", mode=ALIGNED, width=len(run))
            owns = all_of([self._has(first, lines), *(line.owns for line in lines[:2])])
            yield Node.if_then(owns, [store])

    def _restoring(self, field: int, marks: Sequence[Expr], plane: Line | None) -> Node:
        """Copies the words of the cells that no stage has stored to."""
        frame, cell, body = self.frame, variable(self.frame.name()), self.body
        fields, self.body = frame.stencil.fields, []
        places = (cast(apply(op, cell, frame.tile.columns), I32) for op in ("rem", "div"))
        lines = [*map(self._line, range(min(frame.stencil.axes, 2)), places)]
        lines += [plane] if plane else []
        is_kept = apply("ne", apply("bitand", apply("shr", marks[0], cell), 1), 0)
        owns = [is_kept, self._has(field, lines), *(line.owns for line in lines)]
        index = _index(fields[field], lines, fields[field].part)
        for origin, each in enumerate(fields):
            if origin == field or (self._has_moves and each.is_like(fields[field])):
                args = *index, typed("masked_load", each.word, (*index, TRUE), each.buffer)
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

    def _runs(self, field: Field, is_whole: bool) -> list[list[_Number]]:
        """The numbers of a row that are accessed as one. Only `is_whole` elements can be."""
        tile, parts = self.frame.tile, [*np.ndindex(field.element)]
        is_wide = tile.is_aligned and field.short[0] % tile.columns == 0 and field.word is not BOOL
        width = tile.width(field.word, len(parts)) if is_whole and is_wide else 1
        row = [_Number(x, part) for x in range(tile.columns) for part in parts]
        return [row[first : first + width] for first in range(0, len(row), width)]

    def _has(self, field: int, lines: Sequence[Line]) -> Expr:
        """Whether a field that is shorter than the grid has a cell."""
        short = () if self.is_interior else self.frame.stencil.fields[field].short
        ends = zip(lines, self.frame.sizes, short, strict=False)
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
