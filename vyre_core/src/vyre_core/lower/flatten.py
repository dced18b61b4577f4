"""The last pass: gives every buffer one axis, and makes shapes scalars."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from vyre_core.analysis.normal_form import unused_name
from vyre_core.ir.declarations import BufferDecl, ScalarDecl
from vyre_core.ir.expr import LOADS, Expr, typed
from vyre_core.ir.node import ACCESSES, Node, indices
from vyre_core.ir.program import Program, changed, per_program
from vyre_core.ir.rewrite import rewrite, substituted, with_parts
from vyre_core.ir.terms import I64, U32, apply, cast, number, scalar, sizes
from vyre_core.lower.guard import is_inside
from vyre_core.plan.device import DeviceInfo
from vyre_core.plan.plan import Dispatch

NOWHERE = number(0xFFFFFFFF)  # Every buffer is shorter than 2^32.


def flatten(step: Dispatch, device: DeviceInfo) -> Dispatch:
    """The launch with one index for each access."""
    program = flattened(step.program)
    if program is step.program:
        return step
    views = dict(zip(step.program.bound_buffers, step.views, strict=True))
    shapes = [views[buffer].shape[size.bits] for buffer, size in _open_sizes(step.program)]
    flat = tuple([view._replace(shape=(view.length,)) for view in step.views])
    return replace(step, program=program, views=flat, scalars=(*step.scalars, *shapes))


def _open_sizes(program: Program) -> list[tuple[BufferDecl, Expr]]:
    """The sizes that become scalars, each with its buffer."""
    others = dict(program._assumed.same_shapes)
    buffers = (buffer for buffer in program.bound_buffers if buffer.name not in others)
    return [(buffer, size) for buffer in buffers for size in sizes(buffer) if size.op == "shape"]


@per_program
def flattened(program: Program) -> Program:
    """See `flatten`. The shapes follow the program's own scalars, in the order of the buffers."""
    ranked = {buffer.name for buffer in program.buffers if buffer.rank > 1}
    if not ranked and "shape" not in program.ops:
        return program

    def operands(access: Node | Expr, is_checked: bool) -> tuple[Expr, ...]:
        index, buffer = indices(access), program.buffers_by_name[access.name]
        if is_checked:
            flat = checked_flat_index(program, access.name, index)
        elif parts := len(buffer.element_shape):
            # In 64 bits, a compiler sees that an element's parts lie side by side.
            shape, outer = program._sizes(access.name), slice(-parts)
            element = cast(_flat_index(index[outer], shape[outer], is_checked=False), I64)
            within = (cast(part, I64) for part in index[-parts:])
            flat = _flat_index((element, *within), shape[-parts - 1 :], is_checked=False)
        else:
            flat = _flat_index(index, program._sizes(access.name), is_checked=False)
        return flat, *access.args[len(index) :]

    def on_expr(expr: Expr) -> Expr:
        if expr.op == "shape":
            return program._sizes(expr.name)[expr.bits]
        if expr.op in LOADS and expr.name in ranked:
            return typed(expr.op, expr.dtype, operands(expr, expr.op == "load"), expr.name)
        return expr

    def on_node(node: Node) -> list[Node]:
        if node.op in ACCESSES and node.name in ranked:
            return [with_parts(node, operands(node, not (node.mode or node.width)))]
        return [node]

    shapes = {
        size: scalar(unused_name(program, f"{buffer.name}.shape[{size.bits}]"))
        for buffer, size in _open_sizes(program)
    }
    return changed(
        program,
        buffers=tuple(map(_with_one_axis, program.buffers)),
        body=substituted(rewrite(program.body, on_expr, on_node), shapes),
        scalars=(*program.scalars, *(ScalarDecl(each.name, U32) for each in shapes.values())),
        lowered=program._assumed._replace(same_shapes=()),
    )


def _with_one_axis(buffer: BufferDecl) -> BufferDecl:
    return replace(buffer, rank=1, shape=None, element_shape=(), encoding=None)


def checked_flat_index(program: Program, name: str, index: Sequence[Expr]) -> Expr:
    """An element's place in row-major order, as a u32, or `NOWHERE` if it is outside."""
    flat = _flat_index(index, program._sizes(name), is_checked=True)
    return apply("select", is_inside(program, name, index), flat, NOWHERE)


def _flat_index(index: Sequence[Expr], shape: Sequence[Expr], is_checked: bool) -> Expr:
    # A CPU's compiler follows an index from one iteration to the next only in 64 bits.
    dtype = I64 if index[-1].dtype is I64 and not is_checked else U32
    first, *rest = (cast(part, dtype) for part in index)
    pairs = zip(rest, shape[1:], strict=True)
    return reduce(
        lambda flat, at: apply("add", apply("mul", flat, cast(at[1], dtype)), at[0]), pairs, first
    )
