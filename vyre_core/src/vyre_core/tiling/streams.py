"""With three axes, a workgroup walks along z, and each stage follows some planes behind the last.

Each stage makes new versions of the fields that it changes. A thread keeps the few latest planes
of each version, so no cell is loaded twice along z.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import NamedTuple

from vyre_core.ir.expr import Expr
from vyre_core.ir.node import ROLLED, Node
from vyre_core.ir.program import Program
from vyre_core.ir.terms import I32, TRUE, all_of, apply, cast, lane_value, number, variable
from vyre_core.lower.adders import Adders
from vyre_core.tiling.conditions import with_cheap_conditions
from vyre_core.tiling.frame import Frame
from vyre_core.tiling.interior import stored_by
from vyre_core.tiling.patch import Line, Patch, Plane
from vyre_core.tiling.stencil import HERE, Stencil, reads
from vyre_core.tiling.sweep import Sweep, When


@dataclass(eq=False)
class Version:
    """A field's values. The step at z makes the plane `z - lag`, and has the `kept` before it."""

    field: int
    lag: int
    kept: int = 0


class Turn(NamedTuple):
    """A stage in one round, which works on the plane `z - lag`."""

    round: int
    place: int
    lag: int
    inputs: Mapping[int, Version]
    outputs: Mapping[int, Version]


class Pipeline(NamedTuple):
    """The `loads`, the `turns` and the `stores` of one step along z."""

    loads: Sequence[Version]
    turns: Sequence[Turn]
    stores: Sequence[Version]

    @property
    def versions(self) -> list[Version]:
        """All of them."""
        return [*self.loads, *(each for turn in self.turns for each in turn.outputs.values())]


def pipeline(stencil: Stencil, depth: int) -> Pipeline:
    """The one in which each stage is as early as it can be."""
    loads, turns, now = [], [], dict[int, Version]()
    for turn, (place, stage) in product(range(depth), enumerate(stencil.stages)):
        stored = stored_by(stencil, stage)
        read = [(field, at[2]) for field, at in (*reads(stage), *((k, HERE) for k in stored))]
        lag = max([0, *(now[field].lag + z for field, z in read if field in now)])
        for field in sorted({field for field, _ in read} - now.keys()):
            # It is loaded a step before it is needed, so that no stage waits for memory.
            loads.append(Version(field, lag - max(z for k, z in read if k == field) - 1))
            now[field] = loads[-1]
        for field, z in read:
            now[field].kept = max(now[field].kept, lag - z - now[field].lag)
        turns.append(Turn(turn, place, lag, dict(now), {k: Version(k, lag) for k in stored}))
        now |= turns[-1].outputs
    return Pipeline(loads, turns, [now[field] for field in stencil.written])


def in_streams(frame: Frame) -> Program:
    """The program of a launch."""
    tile, line, body = frame.tile, pipeline(frame.stencil, frame.tile.depth), list[Node]()
    planes = cast(frame.given["planes"], I32)
    first = frame.let(apply("mul", cast(lane_value("workgroup_id_z"), I32), planes), body)
    end = frame.let(apply("min", apply("add", first, planes), frame.sizes[2]), body)
    kept: dict[tuple[Version, int], Plane] = {}
    patches = Patch(frame, True), Patch(frame, False)
    for version in line.versions:
        for age in range(1, version.kept + 1):
            rows = ([frame.let(v, body) for v in row] for row in patches[0].blank(version.field))
            kept[version, age] = tuple(map(tuple, rows))
    lags = [*(each.lag for each in line.loads), *(turn.lag for turn in line.turns)]
    z, half = variable(frame.name(), I32), frame.let(number(0), body)
    adders = [frame.adders(turn.place, number(turn.round)) for turn in line.turns]
    body += [node for each in adders for node in each.start()]
    inside, anywhere = (
        _Step(each, kept, z, (first, end)).of(line, half, adders) for each in patches
    )
    is_interior = frame.is_interior([apply("sub", z, max(lags)), apply("sub", z, min(lags))])
    is_whole = apply("eq", frame.count, tile.depth)
    step = Node.if_then_else(apply("and_", is_interior, is_whole), inside, anywhere)
    start, stop = apply("add", first, min(lags) - tile.halo.low[2]), apply("add", end, max(lags))
    walk = replace(Node.loop(z.name, start, stop, [step]), mode=ROLLED)
    body += with_cheap_conditions(frame, walk)
    return frame.program([*body, *(node for each in adders for node in each.end())])


class _Step:
    """One step along z, in a tile that owns the planes between its `ends`."""

    def __init__(
        self,
        patch: Patch,
        kept: Mapping[tuple[Version, int], Plane],
        z: Expr,
        ends: tuple[Expr, Expr],
    ) -> None:
        self._patch, self._planes, self._z, self._ends = patch, dict(kept), z, ends
        self._lines: dict[int, Line] = {}

    def of(self, line: Pipeline, half: Expr, adders: Sequence[Adders]) -> list[Node]:
        patch, planes = self._patch, self._planes
        for version in line.loads:
            planes[version, 0] = patch.loaded(version.field, self._line(version.lag))
        for turn, its in zip(line.turns, adders, strict=True):
            runs = TRUE if patch.is_interior else apply("lt", turn.round, patch.frame.count)
            when, plane_at = (
                When(turn.place, number(turn.round), its, runs),
                partial(self._at, turn),
            )
            sweep = Sweep(patch, when, plane_at, half, self._line(turn.lag))
            results = sweep.results()
            for field, version in turn.outputs.items():
                planes[version, 0] = results.get(field) or plane_at(field, 0)
            patch.body += [Node.assign(half.name, apply("bitxor", half, 1))] * sweep.has_barrier
        for lag in dict.fromkeys(version.lag for version in line.stores):
            values = {each.field: planes[each, 0] for each in line.stores if each.lag == lag}
            patch.store(values, self._line(lag))
        # A later version may be an earlier one's very variables, and so moves on first.
        for version in reversed(line.versions):
            for age in range(version.kept, 0, -1):
                patch.assign(planes[version, age], planes[version, age - 1])
        return patch.body

    def _at(self, turn: Turn, field: int, z: int) -> Plane:
        version = turn.inputs[field]
        return self._planes[version, turn.lag - z - version.lag]

    def _line(self, lag: int) -> Line:
        if lag not in self._lines:
            plane, (first, end) = apply("sub", self._z, lag), self._ends
            owns = all_of([apply("ge", plane, first), apply("lt", plane, end)])
            self._lines[lag] = Line(self._patch, 2, plane, owns)
        return self._lines[lag]
