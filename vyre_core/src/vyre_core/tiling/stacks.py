"""Moves a thread's cells as vectors to and from stacks: arrays with a grid for each round.

Frames that are saved, a forcing that changes, and a gradient's tape are such. They are no fields,
since a round never needs what another has taken from them or given to them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from vyre_core.analysis.uniformity import GIDS, is_uniform
from vyre_core.ir.expr import Expr, typed
from vyre_core.ir.node import ALIGNED, Node, declared_names, indices, memory_accesses
from vyre_core.ir.terms import FALSE, TRUE, all_of, apply, constant, number, uncast, variable
from vyre_core.ir.types import DataType
from vyre_core.lower.guard import is_inside
from vyre_core.tiling.offsets import FARTHEST
from vyre_core.tiling.patch import Line, Patch
from vyre_core.tiling.stencil import Stage, Stencil


class Layer(NamedTuple):
    """The grid of a stack at the leading indices `lead`, which are the same in every cell."""

    buffer: str
    lead: tuple[Expr, ...]
    dtype: DataType


class Uses(NamedTuple):
    """A stage's `loads` from stacks, each with its offsets, and the one layer that it `stores` to.

    Stores to several layers of a stack are left as they are, since those might be the same.
    """

    loads: dict[Expr, tuple[Layer, list[int]]]
    stores: dict[str, Layer]

    @property
    def loaded(self) -> set[Layer]:
        """The layers of the loads."""
        return {layer for layer, _ in self.loads.values()}


def uses_of(stencil: Stencil, stage: Stage) -> Uses:
    """Those at the cell, or at a fixed offset from it."""
    loads, stores = {}, dict[str, set[Layer | None]]()
    for access in () if stage.is_small or stage.anchors else memory_accesses(stage.body):
        if access.name not in stencil.stacks:
            continue
        index, dtype = indices(access), stencil.declared.buffers_by_name[access.name].dtype
        layer = Layer(access.name, index[: -stencil.axes], dtype)
        found = map(_offset, index[::-1], GIDS[: stencil.axes])
        offsets = [each for each in found if each is not None]
        fits = len(offsets) == stencil.axes and all(map(is_uniform, layer.lead))
        if isinstance(access, Node):
            stores.setdefault(access.name, set()).add(layer if fits and not any(offsets) else None)
        elif fits and (access.op == "load" or access.args[-1] is TRUE):
            loads[access] = layer, offsets
    only = (each.pop() for each in stores.values() if len(each) == 1)
    return Uses(loads, {layer.buffer: layer for layer in only if layer})


def _offset(index: Expr, place: Expr) -> int | None:
    index, by = uncast(index), 0
    if index.op in ("add", "sub") and (value := constant(index.args[1])) is not None:
        index, by = uncast(index.args[0]), value if index.op == "add" else -value
    return by if index is place and abs(by) <= FARTHEST else None


class Stacks:
    """Writes a stage's uses of them to a patch. `now` puts the round into an expression."""

    def __init__(self, patch: Patch, stage: Stage, now: Callable[[Expr], Expr]) -> None:
        self._patch, self._frame, self._now = patch, patch.frame, now
        stencil, tile = patch.frame.stencil, patch.frame.tile
        self._uses = uses_of(stencil, stage) if tile.is_aligned else Uses({}, {})
        self._rows: dict[tuple[str, tuple[Expr, ...]], list[Expr]] = {}
        self._waiting: dict[str, list[tuple[Expr, Expr]]] = {}

    def loads(self, outer: Sequence[Line], x: int) -> dict[Expr, Expr]:
        """The value of each load in the cell at a column of a row."""
        made, columns = {}, self._patch.columns
        for load, (layer, (by, *others)) in self._uses.loads.items():
            row = self._row(layer, outer, others)
            if x + by in range(len(columns)):
                made[load] = self._loaded(layer, row)[x + by]
            else:
                index = *row, apply("add", columns[x].place, by)
                args = *index, self._has(layer, index)
                made[load] = typed("masked_load", layer.dtype, args, layer.buffer)
        return made

    def _row(self, layer: Layer, outer: Sequence[Line], by: Sequence[int]) -> tuple[Expr, ...]:
        places = [apply("add", line.place, each) for line, each in zip(outer, by, strict=True)]
        return *map(self._now, layer.lead), *places[::-1]

    def _has(self, layer: Layer, index: Sequence[Expr]) -> Expr:
        return is_inside(self._frame.stencil.declared, layer.buffer, index)

    def _runs(self, layer: Layer) -> Iterator[slice]:
        count, width = self._frame.tile.columns, self._frame.tile.width(layer.dtype)
        return (slice(first, first + width) for first in range(0, count, width))

    def _loaded(self, layer: Layer, row: tuple[Expr, ...]) -> list[Expr]:
        if (key := (layer.buffer, row)) not in self._rows:
            self._rows[key] = values = []
            for run in self._runs(layer):
                index, name = (*row, self._patch.columns[run.start].place), self._frame.name()
                args, width = (*index, self._has(layer, index)), run.stop - run.start
                node = Node("vector_load", layer.buffer, args, (), name, None, ALIGNED, width)
                self._patch.body.append(node)
                values += [variable(each, layer.dtype) for each in declared_names(node)]
        return self._rows[key]

    def start_row(self) -> None:
        """Declare, for each cell, a value to be stored and whether there is one."""
        let, body = self._frame.let, self._patch.body
        self._waiting = {
            name: [
                (let(number(0, each.dtype), body), let(FALSE, body)) for _ in self._patch.columns
            ]
            for name, each in self._uses.stores.items()
        }

    def held_back(self, store: Node, x: int) -> list[Node]:
        """What stands for a store in the cell at a column, or nothing if it stays as it is."""
        if store.name not in self._waiting:
            return []
        value, is_due = self._waiting[store.name][x]
        return [Node.assign(value.name, store.args[-1]), Node.assign(is_due.name, TRUE)]

    def end_row(self, outer: Sequence[Line]) -> None:
        """Make the row's stores, if the tile owns it."""
        columns = self._patch.columns
        for name, layer in self._uses.stores.items():
            row, body = self._row(layer, outer, [0] * len(outer)), []
            for run in self._runs(layer):
                values, are_due = zip(*self._waiting[name][run], strict=True)
                args = *row, columns[run.start].place, *values
                whole = Node("vector_store", name, args, (), None, None, ALIGNED, len(values))
                apart = [
                    Node.if_then(is_due, [Node.store(name, (*row, line.place), value)])
                    for line, value, is_due in zip(columns[run], values, are_due, strict=True)
                ]
                body.append(Node.if_then_else(all_of(are_due), [whole], apart))
            owns = (line.owns for line in (columns[0], *outer))
            has_layer = self._has(layer, row[: len(layer.lead)])
            self._patch.body.append(Node.if_then(all_of([has_layer, *owns]), body))
