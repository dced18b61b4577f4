"""A round of a repeat, as stages that each cell of one grid runs. Axes are numbered from x."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vyre_core.ir.expr import Expr
from vyre_core.ir.program import Program, changed
from vyre_core.ir.rewrite import Body, expressions
from vyre_core.ir.terms import number, variable
from vyre_core.ir.types import DataType, Triple

HERE = (0, 0, 0)
# Those of a round.
MOST_FIELDS, MOST_STEPS, MOST_NODES = 24, 16, 2000


class Untiled(Exception):
    """Says why a repeat cannot be tiled."""


class Field(NamedTuple):
    """A number in every cell: that of a `buffer` at the leading indices `lead`.

    If a cell holds a vector or the like, of the shape `element`, the field is one `part` of it. On
    each axis it may end some cells `short` of the grid.
    """

    buffer: str
    lead: tuple[int, ...]
    part: tuple[int, ...]
    dtype: DataType
    is_written: bool
    short: tuple[int, ...]
    element: tuple[int, ...]

    def is_like(self, other: Field) -> bool:
        """Whether the two differ only in their buffer, as those of a copy or a swap must."""
        return self._replace(buffer=other.buffer) == other

    def at(self, place: Sequence[Expr]) -> tuple[Expr, ...]:
        """The index of its number in the cell at a place."""
        return *map(number, self.lead), *place[::-1], *map(number, self.part)

    @property
    def word(self) -> DataType:
        """The type in which it is loaded and stored, so that a cell that is left keeps its bits."""
        return self.dtype.unsigned if self.is_written and not self.dtype.is_integer else self.dtype


class Stage(NamedTuple):
    """What a launch does in a cell, whose place is the gids.

    The `body` reads fields as `neighbour`s, and stores to them only in its own cell. A copy or a
    swap has `moves` in its place, each a field and the one whose value it takes.

    A stage that `is_small` runs in few of the cells, and then only at its `anchors`, each an axis
    and a place on it.
    """

    body: Body = ()
    moves: tuple[tuple[int, int], ...] = ()
    anchors: tuple[tuple[int, Expr], ...] = ()
    is_small: bool = False


class Stencil(NamedTuple):
    """The `stages` of a round. `declared` has their buffers and scalars, and `sizes` the grid's.

    The grid wraps around along the `periodic` axes. `flag` is the buffer of a `while_set` flag.
    `stacks` are the aligned buffers of numbers that end in the grid's shape, after further axes.
    """

    declared: Program
    stages: tuple[Stage, ...]
    fields: tuple[Field, ...]
    sizes: tuple[Expr, ...]
    periodic: tuple[bool, ...]
    flag: str | None
    stacks: frozenset[str]

    @property
    def axes(self) -> int:
        """How many the grid has."""
        return len(self.sizes)

    @property
    def whole(self) -> Program:
        """A program with the statements of all the stages."""
        return changed(self.declared, body=tuple([n for stage in self.stages for n in stage.body]))

    @property
    def written(self) -> list[int]:
        """The fields that a round may change."""
        return [place for place, field in enumerate(self.fields) if field.is_written]

    @property
    def copied(self) -> list[str]:
        """The buffers of those."""
        return [*dict.fromkeys(self.fields[field].buffer for field in self.written)]

    def field_of(self, buffer: str, index: Sequence[Expr]) -> int | None:
        """The field that a stage's store goes to, if any."""
        for place, field in enumerate(self.fields):
            fixed = *index[: len(field.lead)], *index[len(field.lead) + self.axes :]
            if field.buffer == buffer and [e.bits for e in fixed] == [*field.lead, *field.part]:
                return place
        return None


def neighbour(field: int, dtype: DataType, offset: Sequence[int]) -> Expr:
    """Stands for a field's value at an offset from the cell. Outside the field it is 0."""
    return variable("@" + ",".join(map(str, (field, *offset, 0, 0)[:4])), dtype)


def as_neighbour(expr: Expr) -> tuple[int, Triple] | None:
    """The field and the offset, if the expression is a `neighbour`."""
    if expr.op != "var" or not expr.name.startswith("@"):
        return None
    field, x, y, z = map(int, expr.name[1:].split(","))
    return field, (x, y, z)


def reads(stage: Stage) -> Iterator[tuple[int, Triple]]:
    """Each field and offset that a stage reads."""
    yield from filter(None, map(as_neighbour, expressions(stage.body)))
    yield from ((source, HERE) for _, source in stage.moves)
