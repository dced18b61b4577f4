"""Gives their axes back to arrays that a launch with several indexes flatly, as in `y * w + x`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from vyre_core.analysis.accesses import LONG, accesses, plain_value
from vyre_core.analysis.polynomials import Polynomial
from vyre_core.analysis.reachability import reachable
from vyre_core.analysis.uniformity import GIDS
from vyre_core.ir.expr import Expr, typed, walk
from vyre_core.ir.node import Node
from vyre_core.ir.program import changed
from vyre_core.ir.rewrite import rewrite
from vyre_core.ir.terms import I32, all_of, apply, cast, is_below, number
from vyre_core.plan.device import axes_of
from vyre_core.plan.plan import Dispatch
from vyre_core.schedule.ownership import known_values, longest

_Index = tuple[Expr, ...]


def unflattened(steps: Mapping[int, Dispatch]) -> dict[int, Dispatch]:
    """Launches in normal form with the same effects. An array gets axes only where that is so."""
    return {place: _unflattened(step) for place, step in steps.items()}


def _unflattened(step: Dispatch) -> Dispatch:
    program, axes, values = step.program, axes_of(step.lanes), known_values(step)
    buffers, views = list(program.buffers), list(step.views)
    shapes: dict[str, tuple[int, ...]] = {}
    split: dict[tuple[str, _Index], _Index] = {}
    for place, buffer in enumerate(buffers if axes > 1 else ()):
        uses = accesses(program, longest(step)).get(buffer.name, ()) if buffer.rank == 1 else ()
        found = [_linear(plain_value(u.indices[0], u.positions[0]), axes, values) for u in uses]
        strides = {each and each[0] for each in found}
        steps = strides.pop() if len(strides) == 1 and buffer.count is None else None
        if not steps or (shape := _shape(steps, views[place].length)) is None:
            continue
        for use, each in zip(uses, found, strict=True):
            split[buffer.name, use.indices] = _index(each[1] if each else 0, steps)
        shapes[buffer.name] = shape
        buffers[place], views[place] = (
            replace(buffer, rank=axes),
            views[place]._replace(shape=shape),
        )
    if not shapes or _leaves_a_row(step, split, shapes):
        return step

    def on_expr(expr: Expr) -> Expr:
        if expr.op == "buffer_len" and expr.name in shapes:
            return number(math.prod(shapes[expr.name]))
        index = split.get((expr.name, expr.args)) if expr.op == "load" else None
        return typed("load", expr.dtype, index, expr.name) if index else expr

    def on_node(node: Node) -> list[Node]:
        index = split.get((node.name, node.args[:-1]))
        return [replace(node, args=(*index, node.args[-1])) if index else node]

    body = rewrite(rewrite(program.body, None, on_node), on_expr)
    made = changed(program, buffers=tuple(buffers), body=body)
    return replace(step, program=made, views=tuple(views))


def _linear(
    value: Polynomial | None, axes: int, known: Mapping[Expr, int]
) -> tuple[tuple[int, ...], int] | None:
    """The factors of the gids, and the rest."""
    if value is None or any(sum(atom in GIDS for atom in term) > 1 for term in value.terms):
        return None
    origin = {**known, **dict.fromkeys(GIDS, 0)}
    rest = value.at(origin)
    if rest is None:
        return None
    return tuple([(value.at({**origin, gid: 1}) or 0) - rest for gid in GIDS[:axes]]), rest


def _shape(strides: Sequence[int], length: int) -> tuple[int, ...] | None:
    pairs = list(zip((*strides[1:], length), strides, strict=True))
    is_whole = strides[0] == 1 and all(0 < low < high and high % low == 0 for high, low in pairs)
    return (
        tuple([high // low for high, low in pairs[::-1]]) if is_whole and length < 1 << 31 else None
    )


def _index(rest: int, strides: Sequence[int]) -> _Index:
    made = []
    for gid, stride in reversed([*zip(GIDS, strides, strict=False)]):
        offset = (rest + stride // 2) // stride
        made.append(apply("add", cast(gid, I32), offset))
        rest -= offset * stride
    return tuple(made)


def _leaves_a_row(
    step: Dispatch, split: Mapping[tuple[str, _Index], _Index], shapes: Mapping[str, Sequence[int]]
) -> bool:
    """Whether some lane may step past the end of a row, and so onto the next."""

    def on_node(node: Node) -> list[Node]:
        keys = [(e.name, e.args) for e in walk(node.args)] + [(node.name, node.args[:-1])]
        inside = all_of(
            is_below(index, number(size), size)
            for key in keys
            if key in split
            for index, size in zip(split[key][1:], shapes[key[0]][1:], strict=True)
        )
        leaves = Node.if_then(apply("not_", inside), [Node("record", "leaves")])
        return [leaves, node]

    given = {expr: (value, value) for expr, value in known_values(step).items()}
    given |= {gid: (0, min(n - 1, LONG)) for gid, n in zip(GIDS, step.lanes, strict=True)}
    return "leaves" in reachable(rewrite(step.program.body, None, on_node), given, "record")
