"""Rewrites a program, so that on a block its lanes see the whole array's places and shapes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import vyre_core as vy
from vyre_core import BufferDecl, Expr, Node, Program, ScalarDecl
from vyre_core.plugin import ATOMICS, indices, walk
from vyre_dask.blocks.steps import Cut, Origin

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
    return ["load", "store"] if op in ATOMICS else [op]


class Shifting:
    """Makes the program that `steps.Launch` describes. `checks` go by buffer, axis and kind."""

    def __init__(
        self,
        program: Program,
        lanes: tuple[int, int, int],
        fields: Mapping[str, Field],
        cuts: Sequence[Cut],
        checks: Mapping[tuple[str, int, str], Check],
    ) -> None:
        self._lanes, self._workgroup = lanes, program.workgroup
        self._fields, self._cuts, self._checks = fields, cuts, checks
        self._done: dict[Expr, Expr] = {}
        self.origins: dict[Origin, str] = {}
        body = tuple(self._block(program.body))
        added = [ScalarDecl(name, vy.u32) for name in self.origins.values()]
        added += [ScalarDecl(name, vy.u32) for name in _ROUND if "round_index" in program.ops]
        buffers = program.buffers
        if checks:
            added += [ScalarDecl(name, vy.i64) for cut in cuts for name in _checked_lanes(cut)]
            binding = (program.bound_buffers[-1].binding or 0) + 1
            buffers += (BufferDecl.read_write(_TOO_FAR, binding, vy.u32),)
        self.program = replace(
            program, buffers=buffers, body=body, scalars=(*program.scalars, *added)
        )

    def _block(self, nodes: Sequence[Node]) -> Iterator[Node]:
        for node in nodes:
            accesses: list[Node | Expr] = [expr for expr in walk(node.args) if expr.op == "load"]
            for expr in walk(node.args):
                if expr not in self._done:
                    self._done[expr] = self._expression(expr)
            if is_access := node.op == "store" or node.op in ATOMICS:
                accesses.append(node)
            args = self._operands(node) if is_access else tuple(self._done[a] for a in node.args)
            checks = [check for access in accesses for check in self._checks_of(access)]
            blocks = tuple(tuple(self._block(nested)) for nested in node.blocks)
            if node.op == "while" and checks:
                leave = Node.if_then(Expr.not_(args[0]), [Node.break_()])
                yield Node.while_(Expr.bool(True), [*checks, leave, *blocks[0]])
            else:
                yield from checks
                yield replace(node, args=args, blocks=blocks)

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
            for axis in (cut.origin.axis for cut in self._cuts):
                # An index that is outside the array must not wrap around into the block.
                dtype = access.args[axis].dtype
                if dtype.bits < 32 or field.shape[axis] >= 1 << 31:
                    args[axis] = Expr.cast(args[axis], dtype := vy.DataType.I64)
                origin = self._origin(Origin(axis, field.shift(axis)))
                args[axis] = Expr.sub(args[axis], Expr.cast(origin, dtype))
        return tuple(args)

    def _checks_of(self, access: Node | Expr) -> Iterator[Node]:
        for cut in self._cuts:
            for kind in kinds(access.op):
                if check := self._checks.get((access.name, cut.origin.axis, kind)):
                    yield self._check(access, cut, check)

    def _check(self, access: Node | Expr, cut: Cut, check: Check) -> Node:
        field, axis = self._fields[access.name], cut.origin.axis
        index = Expr.cast(self._done[indices(access)[axis]], vy.i64)
        gid = Expr.add(Expr(f"gid_{'xyz'[cut.lane_axis]}"), self._origin(cut.origin))
        lane = Expr.cast(gid, vy.i64)
        place = Expr.add(index, Expr.i64(field.shift(axis) - cut.origin.shift))
        distance = Expr.abs(Expr.sub(place, lane))
        matters = Expr.and_(
            _within(index, Expr.i64(0), Expr.i64(field.shape[axis])),
            _within(lane, *map(Expr.scalar, _checked_lanes(cut))),
        )
        needed = Expr.cast(Expr.sub(distance, Expr.i64(check.slack)), vy.u32)
        return Node.if_then(
            Expr.and_(Expr.gt(distance, Expr.i64(check.most)), matters),
            [Node.atomic("max", _TOO_FAR, Expr.u32(axis), needed)],
        )


def _checked_lanes(cut: Cut) -> tuple[str, str]:
    return f"<first lane {cut.lane_axis}>", f"<end lane {cut.lane_axis}>"


def _within(value: Expr, start: Expr, stop: Expr) -> Expr:
    return Expr.and_(Expr.ge(value, start), Expr.lt(value, stop))
