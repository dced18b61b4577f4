"""Rewrites a program, so that on a block its lanes see the whole array's places and shapes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import vyre_core as vy
from vyre_core import BufferDecl, Expr, Node, Program, ScalarDecl
from vyre_core.plugin import indices, walk
from vyre_dask.blocks.failing import STEP, Reporter
from vyre_dask.blocks.steps import UPDATES, Cut, Origin

_TOO_FAR = "<too far>"
_ROUND = "<counts rounds>", "<round>"


class Field(NamedTuple):
    """A buffer that is a run of a field's rows: its whole shape, and its first row."""

    shape: tuple[int, ...]
    first: int

    def shift(self, axis: int) -> int:
        """Where in the field the buffer starts."""
        return 0 if axis else self.first


class Check(NamedTuple):
    """An unproven access may fall `most` from its lane, `slack` of which is not the halo's."""

    most: int
    slack: int


def kinds(op: str) -> list[str]:
    """Whether an access is a "load", a "store" or both."""
    return ["load", "store"] if op in UPDATES else [op]


class Shifting:
    """Makes the program that `steps.Launch` describes. `checks` go by buffer, axis and kind.

    The lanes that no later step needs work on stale data. If they could fail on it, or there are
    lanes that the whole launch has not, the program `is_guarded`: only the needed ones run.
    """

    def __init__(
        self,
        program: Program,
        lanes: tuple[int, int, int],
        shapes: Mapping[str, tuple[int, ...]],
        fields: Mapping[str, Field],
        cuts: Sequence[Cut],
        checks: Mapping[tuple[str, int, str], Check],
    ) -> None:
        self._lanes, self._workgroup = lanes, program.workgroup
        self._fields, self._cuts, self._checks = fields, cuts, checks
        self._done: dict[Expr, Expr] = {}
        self.origins: dict[Origin, str] = {}
        self.has_round = program.can_fail or "round_index" in program.ops
        self.is_guarded = program.can_fail or bool(checks) or any(c.origin.period for c in cuts)
        self._reporter = Reporter(program, shapes, self._shifted)
        guards = [self._guard(cut, works_in_groups(program)) for cut in cuts if self.is_guarded]
        body = (*guards, *self._block(program.body))
        added = [ScalarDecl(STEP, vy.u32)] * program.can_fail
        added += [ScalarDecl(name, vy.u32) for name in self.origins.values()]
        added += [ScalarDecl(name, vy.u32) for name in _ROUND if self.has_round]
        added += [ScalarDecl(n, vy.i64) for cut in cuts for n in _needed(cut) if self.is_guarded]
        buffers = program.buffers
        if checks:
            binding = (program.bound_buffers[-1].binding or 0) + 1
            buffers += (BufferDecl.read_write(_TOO_FAR, binding, vy.u32),)
        self.program = replace(
            program, buffers=buffers, body=body, scalars=(*program.scalars, *added)
        )

    def _guard(self, cut: Cut, by_workgroup: bool) -> Node:
        """Ends a lane that is not needed, or a workgroup in which none is."""
        letter, size = "xyz"[cut.lane_axis], self._workgroup[cut.lane_axis] if by_workgroup else 1
        gid = Expr(f"gid_{letter}")
        place = Expr.cast(Expr(f"workgroup_id_{letter}") if by_workgroup else gid, vy.i64)
        start = Expr.mul(place, Expr.i64(size)) if by_workgroup else place
        first, end, shrink = map(Expr.scalar, _needed(cut))
        gone = Expr.mul(shrink, Expr.cast(Expr.round_index(), vy.i64))
        tests = [
            Expr.le(Expr.add(start, Expr.i64(size)), Expr.add(first, gone)),
            Expr.ge(start, Expr.sub(end, gone)),
        ]
        if cut.origin.period:
            tests.append(Expr.ge(self._shifted(gid), Expr.u32(self._lanes[cut.lane_axis])))
        return Node.if_then(reduce(Expr.or_, tests), [Node.return_()])

    def _shifted(self, root: Expr) -> Expr:
        for expr in walk([root], self._done):
            self._done[expr] = self._expression(expr)
        return self._done[root]

    def _block(self, nodes: Sequence[Node]) -> Iterator[Node]:
        for node in nodes:
            accesses: list[Node | Expr] = [expr for expr in walk(node.args) if expr.op == "load"]
            args = tuple(map(self._shifted, node.args))
            if node.op == "store" or node.op in UPDATES:
                accesses.append(node)
                args = self._operands(node)
            checks = [check for access in accesses for check in self._checks_of(access)]
            blocks = tuple(tuple(self._block(nested)) for nested in node.blocks)
            if node.op == "while" and checks:
                leave = Node.if_then(Expr.not_(args[0]), [Node.break_()])
                yield Node.while_(Expr.bool(True), [*checks, leave, *blocks[0]])
            else:
                yield from checks
                yield from self._reporter.statements(node, replace(node, args=args, blocks=blocks))

    def _expression(self, expr: Expr) -> Expr:
        if expr.op in ("shape", "buffer_len") and (field := self._fields.get(expr.name)):
            size = field.shape[expr.bits] if expr.op == "shape" else math.prod(field.shape)
            return Expr.u32(size)
        if expr.op == "round_index":
            counts, given = map(Expr.scalar, _ROUND)
            return Expr.add(Expr.mul(expr, counts), given)
        name, _, letter = expr.op.rpartition("_")
        if cut := next((cut for cut in self._cuts if "xyz"[cut.lane_axis] == letter), None):
            return self._lane_value(expr, name, cut)
        if not expr.args:
            return expr
        args = self._operands(expr) if expr.op == "load" else [self._done[a] for a in expr.args]
        return replace(expr, args=tuple(args), size=0)

    def _lane_value(self, expr: Expr, name: str, cut: Cut) -> Expr:
        count, size = self._lanes[cut.lane_axis], self._workgroup[cut.lane_axis]
        match name:
            case "gid" if period := cut.origin.period:
                origin = self._origin(cut.origin)
                left = Expr.sub(Expr.u32(period), origin)
                return Expr.select(
                    Expr.lt(expr, left), Expr.add(expr, origin), Expr.sub(expr, left)
                )
            case "gid":
                return Expr.add(expr, self._origin(cut.origin))
            case "workgroup_id":
                return Expr.add(expr, Expr.div(self._origin(cut.origin), Expr.u32(size)))
            case "lanes":
                return Expr.u32(count)
            case "num_workgroups":
                return Expr.u32(-(-count // size))
        return expr

    def _origin(self, origin: Origin) -> Expr:
        return Expr.scalar(self.origins.setdefault(origin, f"<origin {len(self.origins)}>"))

    def _operands(self, access: Node | Expr) -> tuple[Expr, ...]:
        """An access's, with its indices counted from the block's start."""
        args = [self._done[arg] for arg in access.args]
        if field := self._fields.get(access.name):
            for axis, _, _, period in (cut.origin for cut in self._cuts):
                if period:
                    args[axis] = self._around(args[axis], Origin(axis, 0, 1, period))
                    continue
                # An index that is outside the array must not wrap around into the block.
                dtype = access.args[axis].dtype
                if dtype.bits < 32 or field.shape[axis] >= 1 << 31:
                    args[axis] = Expr.cast(args[axis], dtype := vy.DataType.I64)
                origin = self._origin(Origin(axis, field.shift(axis)))
                args[axis] = Expr.sub(args[axis], Expr.cast(origin, dtype))
        return tuple(args)

    def _around(self, given: Expr, origin: Origin) -> Expr:
        """An index counted from the block's start, on an axis where the block may wrap around."""
        index, period = Expr.cast(given, vy.i64), Expr.i64(origin.period)
        moved = Expr.sub(index, Expr.cast(self._origin(origin), vy.i64))
        local = Expr.select(Expr.lt(moved, Expr.i64(0)), Expr.add(moved, period), moved)
        return Expr.select(_within(index, period), local, Expr.i64(-1))

    def _checks_of(self, access: Node | Expr) -> Iterator[Node]:
        for cut in self._cuts:
            for kind in kinds(access.op):
                if check := self._checks.get((access.name, cut.origin.axis, kind)):
                    yield self._check(access, cut, check)

    def _check(self, access: Node | Expr, cut: Cut, check: Check) -> Node:
        field, axis = self._fields[access.name], cut.origin.axis
        index = Expr.cast(self._done[indices(access)[axis]], vy.i64)
        lane = Expr.cast(self._shifted(Expr(f"gid_{'xyz'[cut.lane_axis]}")), vy.i64)
        place = Expr.add(index, Expr.i64(field.shift(axis) - cut.origin.shift))
        distance, size = Expr.abs(Expr.sub(place, lane)), Expr.i64(field.shape[axis])
        if cut.origin.period:
            one_way = Expr.rem(distance, size)
            distance = Expr.min(one_way, Expr.sub(size, one_way))
        needed = Expr.cast(Expr.sub(distance, Expr.i64(check.slack)), vy.u32)
        return Node.if_then(
            Expr.and_(Expr.gt(distance, Expr.i64(check.most)), _within(index, size)),
            [Node.atomic("max", _TOO_FAR, Expr.u32(axis), needed)],
        )


def works_in_groups(program: Program) -> bool:
    """Whether a lane may depend on the others of its workgroup."""
    return program.runs_whole_workgroups or program.workgroup_bytes > 0


def _needed(cut: Cut) -> list[str]:
    return [f"<{name} {cut.lane_axis}>" for name in ("first lane", "end lane", "shrink")]


def _within(index: Expr, size: Expr) -> Expr:
    return Expr.and_(Expr.ge(index, Expr.i64(0)), Expr.lt(index, size))
