"""Runs one stage in all the cells of a thread."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from vyre_core.analysis.uniformity import GIDS
from vyre_core.ir.expr import Expr
from vyre_core.ir.node import TOTALS, Node, indices, statements
from vyre_core.ir.rewrite import expressions, renamed, rewrite, substituted, with_values
from vyre_core.ir.terms import FALSE, TRUE, U32, all_of, apply, cast, lane_value, number, variable
from vyre_core.lower.adders import Adders
from vyre_core.tiling.interior import stored_by
from vyre_core.tiling.neighbours import Neighbours
from vyre_core.tiling.patch import Line, Patch, Plane
from vyre_core.tiling.settling import FAILED_AT
from vyre_core.tiling.stacks import Stacks
from vyre_core.tiling.stencil import HERE, Stage, as_neighbour

_ROUND_INDEX = lane_value("round_index")


class When(NamedTuple):
    """The stage at a `place` in the launch's `round`, which may be one that it never `runs`.

    The `adders` keep its totals.
    """

    place: int
    round: Expr
    adders: Adders
    runs: Expr = TRUE


class Sweep:
    """Writes one stage to a patch. `plane_at` gives a field's values at an offset along z."""

    def __init__(
        self,
        patch: Patch,
        when: When,
        plane_at: Callable[[int, int], Plane],
        half: Expr,
        plane: Line | None = None,
    ) -> None:
        frame = patch.frame
        self._patch, self._frame, self._when, self._plane = patch, frame, when, plane
        stages = frame.interior.stages if patch.is_interior else frame.stencil.stages
        self._stage: Stage = stages[when.place]
        self._plane_at = plane_at
        self._round = apply("add", frame.first, when.round)
        self._stacks = Stacks(patch, self._stage, self._now)
        self._around = Neighbours(frame, patch.body, self._stage, plane_at, half)
        self.has_barrier = self._around.has_barrier

    def _now(self, expr: Expr) -> Expr:
        return with_values([expr], {_ROUND_INDEX: self._round})[0]

    def results(self) -> dict[int, Plane]:
        """The new values of each field that the stage may change."""
        if self._stage.moves:
            return {to: self._moved(to, origin) for to, origin in self._stage.moves}
        patch, frame, stage = self._patch, self._frame, self._stage
        fields = stored_by(frame.stencil, stage)
        rows: dict[int, list[tuple[Expr, ...]]] = {field: [] for field in fields}
        read = {e: found for e in expressions(stage.body) if (found := as_neighbour(e))}
        has_flag = any(node.name == frame.stencil.flag for node in statements(stage.body))
        seldom: list[Node] = []
        # The cells that the stage stores to. A compiler finds those once, if they never change.
        marked = {field: marks for field in fields if (marks := self._plane_at(field, 0)[-1])}
        self._stored = {field: frame.let(number(0), patch.body) for field in marked}
        # All the loads from stacks come first, so that they overlap.
        loaded = [
            [self._stacks.loads(outer, x) for x in range(len(patch.columns))]
            for outer in patch.rows(self._plane)
        ]
        for y, outer in enumerate(patch.rows(self._plane)):
            self._stacks.start_row()
            for field in fields:
                old = self._plane_at(field, 0)[y]
                rows[field].append(tuple([frame.let(value, patch.body) for value in old]))
            body = seldom if stage.anchors else patch.body
            is_raised = frame.let(FALSE, body) if has_flag else FALSE
            for x, column in enumerate(patch.columns):
                own = {field: rows[field][y][x] for field in fields}
                values = {
                    expr: own[field]
                    if field in own and at == HERE
                    else self._around.at(field, at[2], y + at[1], x + at[0])
                    for expr, (field, at) in read.items()
                }
                body += self._cell((y, x), [column, *outer], own, values | loaded[y][x], is_raised)
            self._stacks.end_row(outer)
            if has_flag:
                # No cell of the row is stale if the tile owns its first.
                owns = (line.owns for line in (patch.columns[0], *outer))
                body.append(Node.if_then(all_of([is_raised, *owns]), [self._raised(0)]))
        patch.body += [Node.if_then(self._is_at_an_anchor(), seldom)] if seldom else []
        for field, (kept, *origin) in marked.items():
            left = apply("bitand", kept, apply("bitnot", self._stored[field]))
            marked[field] = frame.let(left, patch.body), *origin
        return {field: (*plane, marked.get(field, ())) for field, plane in rows.items()}

    def _moved(self, to: int, origin: int) -> Plane:
        def row(new: Sequence[Expr], old: Sequence[Expr]) -> tuple[Expr, ...]:
            pairs = zip(new, old, strict=True)
            values = (apply("select", self._when.runs, *pair) for pair in pairs)
            return tuple([self._frame.let(value, self._patch.body) for value in values])

        return tuple(map(row, self._plane_at(origin, 0), self._plane_at(to, 0)))

    def _is_at_an_anchor(self) -> Expr:
        """Whether the thread may have a cell in which the stage runs."""
        rows, tests = self._patch.rows(self._plane), []
        for axis, anchor in self._stage.anchors:
            place = self._now(anchor)
            lines = [outer[axis - 1] for outer in rows] if axis else self._patch.columns
            misses = (apply("ne", cast(line.place, U32), place) for line in lines)
            tests.append(apply("not_", all_of(misses)))
        return all_of(tests)

    def _cell(
        self,
        cell: tuple[int, int],
        lines: Sequence[Line],
        own: Mapping[int, Expr],
        read: Mapping[Expr, Expr],
        is_raised: Expr,
    ) -> Sequence[Node]:
        frame, stencil, prefix = self._frame, self._frame.stencil, f"{self._frame.name()}."
        owns, (y, x) = all_of(line.owns for line in lines), cell
        bit = 1 << y * len(self._patch.columns) + x

        def on_node(node: Node) -> list[Node]:
            if node.op == "record":
                node = replace(node, args=(self._time(), *node.args[1:]))
                if stencil.flag:
                    node = Node.if_then_else(frame.is_last, [node], [self._raised(FAILED_AT)])
            elif node.op in TOTALS:
                return [Node.if_then(owns, self._when.adders.add(node))]
            elif node.op != "store":
                return [node]
            elif (field := stencil.field_of(node.name, indices(node))) is not None:
                made = [Node.assign(own[field].name, node.args[-1])]
                if stored := self._stored.get(field):
                    made.append(Node.assign(stored.name, apply("bitor", stored, bit)))
                return made
            elif node.name == stencil.flag:
                return [Node.assign(is_raised.name, TRUE)]
            return self._stacks.held_back(node, x) or [Node.if_then(owns, [node])]

        values = {
            variable(prefix + expr.name, expr.dtype) if expr.op == "var" else expr: value
            for expr, value in read.items()
        }
        values |= {gid: cast(line.place, U32) for gid, line in zip(GIDS, lines, strict=False)}
        body = renamed(self._stage.body, {}, prefix, scalars="")
        body = rewrite(substituted(body, values | {_ROUND_INDEX: self._round}), None, on_node)
        runs = all_of([self._when.runs, *(line.exists for line in lines)])
        return body if runs is TRUE else [Node.if_then(runs, body)]

    def _raised(self, first_bit: int) -> Node:
        raised, bit = self._frame.raised, apply("shl", number(1 << first_bit), self._when.round)
        return Node.assign(raised.name, apply("bitor", raised, bit))

    def _time(self) -> Expr:
        """That of a failure, by which the earliest is found."""
        stages = self._frame.stencil.stages
        can_fail = [any(node.op == "record" for node in statements(s.body)) for s in stages]
        before = sum(can_fail[: self._when.place])
        return apply("add", apply("mul", self._when.round, sum(can_fail)), before)
