"""The cells that a thread holds in variables: where they are, and their loads and stores."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import TypeAlias

from vyre_core.ir.expr import Expr, typed
from vyre_core.ir.node import ALIGNED, UNCHECKED, Node, declared_names
from vyre_core.ir.terms import BOOL, TRUE, U32, all_of, apply, cast, number, variable
from vyre_core.ir.types import DataType
from vyre_core.tiling.frame import Frame
from vyre_core.tiling.tile import VECTOR_BYTES

# A value for each of a thread's cells, by row and then by column.
Plane: TypeAlias = tuple[tuple[Expr, ...], ...]


def converted(value: Expr, dtype: DataType) -> Expr:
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
    """Writes statements to `body`, for a tile that `is_interior` or for any.

    The fields that are `computed` are held as their values, and the others as their words.
    """

    def __init__(self, frame: Frame, is_interior: bool, computed: frozenset[int]) -> None:
        self.frame, self.is_interior = frame, is_interior
        self.body: list[Node] = []
        fields = enumerate(frame.stencil.fields)
        self.types = [field.dtype if k in computed else field.word for k, field in fields]
        self.columns = self._lines(0, frame.tile.columns)
        self._rows = self._lines(1, frame.tile.rows) if frame.stencil.axes > 1 else []

    def _lines(self, axis: int, count: int) -> list[Line]:
        frame, lines = self.frame, []
        low, core = frame.tile.halo.low[axis], frame.tile.core[axis]
        for k in range(count):
            within = apply("add", frame.within[axis], k)
            # The halo along x is one of whole threads.
            in_core = cast(apply("sub", within if axis else frame.within[axis], low), U32)
            place = apply("add", apply("add", frame.corner[axis], frame.within[axis]), k)
            lines.append(Line(self, axis, place, apply("lt", in_core, core)))
        return lines

    def rows(self, plane: Line | None) -> list[list[Line]]:
        """For each row, its lines along the axes after x."""
        outer = [plane] if plane else []
        return [[row, *outer] for row in self._rows] or [[]]

    def loaded(self, field: int, plane: Line | None = None) -> Plane:
        """A field's values. Those that do not exist, or that a round overwrites, are 0."""
        buffer, dtype = self.frame.stencil.fields[field].buffer, self.types[field]
        word, made = self.frame.stencil.fields[field].word, []
        if self.is_interior and field in self.frame.interior.dead:
            return tuple([(number(0, dtype),) * len(self.columns) for _ in self.rows(plane)])
        for outer in self.rows(plane):
            words: list[Expr] = []
            for run in self._runs(field):
                exists = all_of(
                    [self._has(field, run, outer), *(line.exists for line in (run[0], *outer))]
                )
                args = (
                    *self._index(field, run, outer),
                    apply("and_", exists, self._is_live(field, run, outer)),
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
            made.append(tuple([converted(each, dtype) for each in words]))
        return tuple(made)

    def store(self, field: int, values: Plane, plane: Line | None = None) -> None:
        """Store the cells that the tile owns in the field's copy."""
        declared = self.frame.stencil.fields[field]
        buffer = self.frame.copies[declared.buffer].name
        for outer, row in zip(self.rows(plane), values, strict=True):
            words = iter([converted(value, declared.word) for value in row])
            for run in self._runs(field):
                is_due = apply("or_", self.frame.is_last, self._is_live(field, run, outer))
                args = *self._index(field, run, outer), *(next(words) for _ in run)
                store = Node("store", buffer, args, mode=UNCHECKED)
                if len(run) > 1:
                    store = replace(store, op="vector_store", mode=ALIGNED, width=len(run))
                owns = all_of(
                    [self._has(field, run, outer), *(line.owns for line in (run[0], *outer))]
                )
                self.body.append(Node.if_then(apply("and_", owns, is_due), [store]))

    def assign(self, variables: Plane, values: Plane) -> None:
        """Give some variables new values."""
        pairs = zip(chain(*variables), chain(*values), strict=True)
        self.body += [Node.assign(old.name, new) for old, new in pairs if new is not old]

    def _runs(self, field: int) -> Iterator[list[Line]]:
        """The columns that are accessed as one."""
        word, columns = self.frame.stencil.fields[field].word, self.columns
        is_whole = self.frame.stencil.fields[field].short[0] % len(columns) == 0
        is_wide = self.frame.tile.is_aligned and is_whole and word is not BOOL
        width = min(VECTOR_BYTES // word.itemsize, len(columns)) if is_wide else 1
        return (columns[first : first + width] for first in range(0, len(columns), width))

    def _index(self, field: int, run: Sequence[Line], outer: Sequence[Line]) -> list[Expr]:
        lead = self.frame.stencil.fields[field].lead
        return [*map(number, lead), *(line.place for line in (*outer[::-1], run[0]))]

    def _has(self, field: int, run: Sequence[Line], outer: Sequence[Line]) -> Expr:
        """Whether a field that is shorter than the grid has some of its cells."""
        short = () if self.is_interior else self.frame.stencil.fields[field].short
        ends = zip((run[0], *outer), self.frame.sizes, short, strict=False)
        return all_of(apply("lt", line.place, apply("sub", n, by)) for line, n, by in ends if by)

    def _is_live(self, field: int, run: Sequence[Line], outer: Sequence[Line]) -> Expr:
        """Whether the next round may need what some cells of a field hold."""
        if field not in self.frame.interior.dead or self.is_interior:
            return number(field not in self.frame.interior.dead, BOOL)
        first, last = ([line.place for line in (end, *outer)] for end in (run[0], run[-1]))
        return apply("not_", self.frame.interior.holds(first, last))
