"""What all the code of a tiled launch shares: its declarations, and where a thread's cells lie."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from vyre_core.analysis.normal_form import unused_name
from vyre_core.analysis.uniformity import GIDS
from vyre_core.ir.declarations import BufferDecl, ScalarDecl
from vyre_core.ir.expr import Expr
from vyre_core.ir.node import Node
from vyre_core.ir.program import Program, changed
from vyre_core.ir.rewrite import substituted
from vyre_core.ir.terms import (
    I32,
    TRUE,
    U32,
    all_of,
    apply,
    cast,
    lane_value,
    load,
    number,
    scalar,
    variable,
)
from vyre_core.ir.types import DataType
from vyre_core.lower.adders import Adders, Scratch
from vyre_core.tiling.interior import Interior
from vyre_core.tiling.stencil import Stencil
from vyre_core.tiling.tile import Tile
from vyre_core.tiling.totals import cells_of, layouts, totals_of

# The further scalars of a launch. It has `times` rounds to share among so many `pairs` of launches,
# and is the first or the second `half` of its pair. With three axes, a tile keeps so many `planes`.
COUNTED = ("planes", "times", "pairs", "half")
# With a flag, it is told its first round and their count, whether it is the last, and if it runs.
TESTED = ("planes", "first", "count", "is_last", "runs")

_ZERO = number(0)


class Frame:
    """The launch reads each written buffer, and writes a copy that follows the stencil's buffers.

    It runs `count` rounds from the `first` on. Unless it `is_last`, it may leave out dead fields.
    In place of a `while_set` flag, it sets a bit for each round in which that is raised, and
    another for each in which a lane fails, which only the last launch reports.
    """

    def __init__(self, stencil: Stencil, interior: Interior, tile: Tile) -> None:
        self.stencil, self.interior, self.tile = stencil, interior, tile
        declared = stencil.whole
        self._prefix = unused_name(declared, "tile")
        self._numbers = count()
        names = stencil.copied
        self.copies = {
            name: replace(declared.buffers_by_name[name], name=f"{self._prefix}.{name}", binding=k)
            for k, name in enumerate(names, len(declared.buffers))
        }
        self._scratch = Scratch(declared, layouts(stencil), len(declared.buffers) + len(names))
        self.shared_counts: dict[DataType, int] = {}
        given = TESTED if stencil.flag else COUNTED
        self.given = {name: scalar(f"{self._prefix}.{name}") for name in given}
        self.prologue: list[Node] = []
        self.raised = self.let(_ZERO, self.prologue)
        self.first, self.count, self.is_last = self._rounds()
        self.sizes = [cast(size, I32) for size in stencil.sizes]
        self.lane = lane_value("local_id_x" if stencil.axes > 1 else "subgroup_lane")
        self.subgroup = lane_value("local_id_y") if stencil.axes > 1 else _ZERO
        tiles = [lane_value(f"workgroup_id_{axis}") for axis in "xy"]
        tiles = tiles if stencil.axes > 1 else [apply("div", GIDS[0], tile.subgroup)]
        within = apply("mul", self.lane, tile.columns), apply("mul", self.subgroup, tile.rows)
        # Along x and y: the tile's first cell, and this thread's first within the tile.
        self.corner = [
            self.let(apply("sub", cast(apply("mul", at, core), I32), low), self.prologue)
            for at, core, low in zip(tiles, tile.core, tile.halo.low, strict=False)
        ]
        self.within = [cast(each, I32) for each in within]

    def _rounds(self) -> tuple[Expr, Expr, Expr]:
        given = self.given
        if self.stencil.flag:
            return given["first"], given["count"], apply("ne", given["is_last"], 0)
        launch = apply("add", apply("mul", lane_value("round_index"), 2), given["half"])
        launches = apply("mul", given["pairs"], 2)
        each, rest = (apply(op, given["times"], launches) for op in ("div", "rem"))
        # The last launches take a round more, so that the very last has one.
        shorter = apply("sub", launches, rest)
        longer = apply("sub", apply("max", launch, shorter), shorter)
        first = apply("add", apply("mul", launch, each), longer)
        rounds = apply("add", each, cast(apply("ge", launch, shorter), U32))
        is_last = apply("eq", apply("add", launch, 1), launches)
        return self.let(first, self.prologue), self.let(rounds, self.prologue), is_last

    def adders(self, place: int, turn: Expr) -> Adders:
        """Those for the totals of the stage at a place, in one of the launch's rounds."""
        stencil, first = self.stencil, {}
        for name in self._scratch.layouts:
            cells = cells_of(stencil, name)
            first[name] = apply("add", apply("mul", turn, sum(cells)), sum(cells[:place]))
        values = {lane_value("round_index"): apply("add", self.first, turn)}
        totals = substituted(totals_of(stencil.stages[place]), values)
        return Adders(self._scratch, totals, iter(self.name, ""), self.tile.subgroup, first)

    def name(self) -> str:
        """A new one."""
        return f"{self._prefix}{next(self._numbers)}"

    def let(self, value: Expr, body: list[Node]) -> Expr:
        """A new variable, which is declared at the end of a body."""
        body.append(Node.let(name := self.name(), value))
        return variable(name, value.dtype)

    def shared(self, dtype: DataType) -> BufferDecl:
        """The workgroup memory through which rows of a type pass."""
        return BufferDecl.workgroup(
            f"{self._prefix}.rows.{dtype}", self.shared_counts[dtype], dtype
        )

    def is_interior(self, planes: Sequence[Expr] = ()) -> Expr:
        """Whether the whole tile lies in the interior. `planes` are its first and its last."""
        first = [*self.corner, *planes[:1]]
        ends = zip(self.corner, self.tile.cells, strict=False)
        last = [*(apply("add", start, cells - 1) for start, cells in ends), *planes[1:]]
        tests = [apply("ge", each, 0) for each in first]
        shorts = map(max, zip(*(field.short for field in self.stencil.fields), strict=True))
        ends_of_all = (apply("sub", size, by) for size, by in zip(self.sizes, shorts, strict=True))
        tests += [apply("lt", *pair) for pair in zip(last, ends_of_all, strict=True)]
        return all_of([*tests, self.interior.holds(first, last)])

    def program(self, body: Sequence[Node]) -> Program:
        """The launch's, with this body."""
        stencil, tile = self.stencil, self.tile
        shared = [*map(self.shared, self.shared_counts)]
        if stencil.flag:
            shared.append(bits := BufferDecl.workgroup(f"{self._prefix}.raised", 1, U32))
            local = (lane_value(f"local_id_{axis}") for axis in "xy")
            is_first = all_of(apply("eq", each, 0) for each in local)
            own = Node.atomic("or", bits.name, _ZERO, self.raised)
            body = [
                Node.if_then(is_first, [Node.store(bits.name, _ZERO, _ZERO)]),
                *body,
                Node.barrier(),
                Node.if_then(apply("ne", self.raised, 0), [own]),
                Node.barrier(),
                Node.if_then(is_first, [Node.atomic("or", stencil.flag, _ZERO, load(bits, _ZERO))]),
            ]
        runs = apply("ne", self.given["runs"], 0) if stencil.flag else TRUE
        declared = stencil.declared
        added = [ScalarDecl(each.name, U32) for each in self.given.values()]
        return changed(
            declared,
            buffers=(*declared.buffers, *self.copies.values(), *self._scratch.buffers, *shared),
            scalars=(*declared.scalars, *added, *self._scratch.scalars),
            workgroup=tile.workgroup(stencil.axes),
            body=(*self.prologue, Node.if_then(runs, body)),
            lowered=declared._assumed._replace(is_tiled=True),
        )
