"""The form of a program on which its accesses are analysed, and from which fast code is made."""

from __future__ import annotations

from collections.abc import Sequence

from vyre_core.analysis.propagation import propagated
from vyre_core.analysis.uniformity import GIDS, LANE_COUNTS, lane_values
from vyre_core.ir import limits
from vyre_core.ir.declarations import BufferDecl
from vyre_core.ir.expr import Expr
from vyre_core.ir.node import Node, declared_names, indices, statements
from vyre_core.ir.program import Program, changed, per_program
from vyre_core.ir.rewrite import Body, expressions, rewrite, substituted, without_returns
from vyre_core.ir.terms import constant, number, variable

# Past this, copies of the body would take longer to compile than they could save.
_MOST_NODES = 10_000


@per_program
def normal_form(program: Program) -> Program | None:
    """The program with its variables propagated and its short loops unrolled.

    It has no return, no lane value that depends on the workgroup, and no local array that
    variables can replace. None if its lanes work together, or if it is very large.
    """
    if program.runs_whole_workgroups or program.workgroup_bytes or program.size > _MOST_NODES:
        return None
    if not can_lose_returns(program):
        return None
    body = substituted(program.body, lane_values(GIDS, LANE_COUNTS, program.workgroup))
    body = propagated(without_returns(body, unused_name(program, "running")), unroll=True)
    arrays = _indexed_by_constants(program, body)
    if arrays:
        body = propagated(_as_variables(body, arrays, unused_name(program, "local")))
    kept = tuple([buffer for buffer in program.buffers if buffer not in arrays])
    normal = changed(program, buffers=kept, body=body)
    return in_normal_form(normal)


def in_normal_form(program: Program) -> Program:
    """Note that a program is its own normal form, and return it."""
    program._derived[(normal_form.__wrapped__,)] = program  # type: ignore[attr-defined]
    return program


def can_lose_returns(program: Program) -> bool:
    """Whether `without_returns`, which nests a block for each, keeps the body shallow."""
    returns = sum(node.op == "return" for node in statements(program.body))
    return not returns or returns + _depth(program.body) < limits.MAX_NESTING


def _depth(body: Sequence[Node]) -> int:
    return max((1 + _depth(nested) for node in body for nested in node.blocks), default=0)


@per_program
def unused_name(program: Program, wanted: str) -> str:
    """A name like `wanted` with which no variable, scalar or buffer of the program starts."""
    names = [name for node in statements(program.body) for name in declared_names(node)]
    names += [*program.buffers_by_name, *(scalar.name for scalar in program.scalars)]
    while names := [name for name in names if name.startswith(wanted)]:
        wanted += "_"
    return wanted


def _indexed_by_constants(program: Program, body: Body) -> list[BufferDecl]:
    arrays = {buffer.name: buffer for buffer in program.buffers if buffer.kind == "local"}
    items: list[Node | Expr] = [*statements(body), *expressions(body)] if arrays else []
    for item in items:
        is_access = item.op in ("load", "store")
        if item.op in ("buffer_len", "shape") or (
            is_access and None in map(constant, indices(item))
        ):
            arrays.pop(item.name, None)
    return list(arrays.values())


def _as_variables(body: Body, arrays: list[BufferDecl], prefix: str) -> Body:
    by_name = {array.name: array for array in arrays}
    elements: dict[Expr, None] = {}

    def element(access: Node | Expr) -> Expr | None:
        """The variable for an element, or None if that lies outside the array."""
        array, index = by_name[access.name], [constant(part) or 0 for part in indices(access)]
        shape = array.shape or (array.count or 0,)
        if not all(0 <= place < size for place, size in zip(index, shape, strict=True)):
            return None
        elements[
            found := variable(f"{prefix}.{array.name}{index}".replace(" ", ""), array.dtype)
        ] = None
        return found

    def on_expr(expr: Expr) -> Expr:
        if expr.op != "load" or expr.name not in by_name:
            return expr
        return element(expr) or number(0, expr.dtype)

    def on_node(node: Node) -> list[Node]:
        if node.op != "store" or node.name not in by_name:
            return [node]
        return [Node.assign(found.name, node.args[-1])] if (found := element(node)) else []

    body = rewrite(body, on_expr, on_node)
    return (*(Node.let(each.name, number(0, each.dtype)) for each in elements), *body)
