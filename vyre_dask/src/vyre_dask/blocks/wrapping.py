"""Finds the indices that wrap around an axis, as those of `vy.wrapped` do."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import vyre_core as vy
from vyre_core import Expr, Node, Program
from vyre_core.plugin import Repeat, indices, statements, walk
from vyre_dask.blocks.steps import UPDATES

Shapes = Mapping[str, tuple[int, ...]]
Item = TypeVar("Item", Node, Expr)

_ACCESSES = ("load", "store", *UPDATES)


def wrapped_axes(steps: Iterable[vy.Step], shape: tuple[int, ...]) -> Iterator[int]:
    """The axes along which some step wraps around an array of that shape."""
    for step in steps:
        if isinstance(step, Repeat):
            yield from wrapped_axes(step.steps, shape)
        elif isinstance(step, vy.ResidentDispatchStep):
            given = zip(step.program.bound_buffers, step.resources, strict=False)
            shapes = {
                b.name: shape for b, a in given if isinstance(a, vy.Array) and a.shape == shape
            }
            nodes = list(statements(step.program.body))
            items: list[Node | Expr] = [*nodes, *walk(arg for n in nodes for arg in n.args)]
            for item in items:
                yield from _axes_of(item, shapes)


def unwrapped(program: Program, shapes: Shapes, axes: Container[int]) -> Program:
    """The program without the wrapping of those buffers' indices along the axes."""
    done: dict[Expr, Expr] = {}

    def rebuilt(item: Item) -> tuple[Expr, ...]:
        plain = {axis for axis in _axes_of(item, shapes) if axis in axes}
        return tuple(done[a.args[0] if k in plain else a] for k, a in enumerate(item.args))

    def block(nodes: Sequence[Node]) -> Iterator[Node]:
        for node in nodes:
            for expr in walk(node.args, done):
                done[expr] = replace(expr, args=rebuilt(expr), size=0)
            blocks = tuple(tuple(block(nested)) for nested in node.blocks)
            yield replace(node, args=rebuilt(node), blocks=blocks)

    return replace(program, body=tuple(block(program.body)))


def _axes_of(item: Node | Expr, shapes: Shapes) -> list[int]:
    """The axes on which an access takes its index modulo the axis's length."""
    if item.op not in _ACCESSES or item.name not in shapes:
        return []
    pairs = enumerate(zip(indices(item), shapes[item.name], strict=False))
    return [
        axis
        for axis, (index, size) in pairs
        if index.op == "floor_mod" and _size(index.args[1], shapes) == size
    ]


def _size(expr: Expr, shapes: Shapes) -> int | None:
    """The value of a length of one of the buffers."""
    if expr.op == "cast" and expr.dtype.is_integer:
        size = _size(expr.args[0], shapes)
        return size if size is not None and size <= expr.dtype.bounds[1] else None
    shape = shapes.get(expr.name, ())
    if (expr.op, len(shape)) == ("buffer_len", 1):
        return shape[0]
    return shape[expr.bits] if expr.op == "shape" and expr.bits < len(shape) else None
