"""The bounds on a program's size, and the pass that enforces them before any other work."""

from __future__ import annotations

from collections.abc import Sequence

from vyre_core.errors import InvalidProgram
from vyre_core.ir.expr import Expr, walk
from vyre_core.ir.node import Location, Node, refusal, statements

MAX_NODES = 100_000
MAX_NESTING = 64
MAX_DEPTH = 256
MAX_BUFFERS = 32
MAX_SCALARS = 64
MAX_LOCAL_BYTES = 1024
MAX_JSON_BYTES = 64 << 20
MAX_FUNCTIONS = 64
MAX_REPEAT_NESTING = 16
MAX_OPERANDS = 16


def measure(body: Sequence[Node], budget: int = MAX_NODES, nesting: int = 0) -> int:
    """Count the nodes that a backend will visit, stopping as soon as a limit is passed.

    A statement counts each time it appears, and an expression once in each statement.
    """
    count = 0
    for node in body:
        if not isinstance(node, Node):
            raise InvalidProgram(
                f"A {type(node).__name__} stands where a statement should.",
                "build statements with Node.store, Node.let and the like, in one flat list.",
            )
        if not (
            _has_form(node)
            and _is_short(node.blocks)
            and all(isinstance(nested, tuple) for nested in node.blocks)
            and (node.location is None or isinstance(node.location, Location))
        ):
            raise InvalidProgram("A statement is malformed.", "build it with a method of Node.")
        if node.blocks and nesting == MAX_NESTING:
            raise refusal(
                node,
                f"Blocks are nested more than {MAX_NESTING} deep.",
                "flatten the branches, for example with select or an early return.",
            )
        count += 1 + _measure_operands(node, budget - count)
        for nested in node.blocks:
            count += measure(nested, budget - count, nesting + 1)
        if count > budget:
            raise too_many_nodes()
    return count


def count(body: Sequence[Node]) -> int:
    """The same count, of a body that needs no checking."""
    return sum(1 + sum(1 for _ in walk(node.args)) for node in statements(body))


def too_many_nodes() -> InvalidProgram:
    """The error for a program past `MAX_NODES`."""
    return InvalidProgram(
        f"The program has more than {MAX_NODES:,} nodes.",
        "use a loop instead of repeated code, name shared values with let, or split it into steps.",
    )


def _has_form(item: Expr | Node) -> bool:
    return type(item.op) is str and _is_short(item.args)


def _is_short(parts: object) -> bool:
    # The budget counts nodes, so it bounds the work only if each node has few parts.
    return isinstance(parts, tuple) and len(parts) <= MAX_OPERANDS


def _measure_operands(node: Node, budget: int) -> int:
    depths: dict[Expr, int] = {}

    def depth(expr: Expr, above: int) -> int:
        if not isinstance(expr, Expr):
            raise refusal(
                node,
                f"A {type(expr).__name__} stands where an expression should, in a {node.op}.",
                "write a number as a literal, such as Expr.u32(7), and a name as Expr.var(name).",
            )
        if above + depths.get(expr, 1) > MAX_DEPTH:
            raise refusal(
                node,
                f"An expression is more than {MAX_DEPTH} deep.",
                "name a part of it with let.",
            )
        if expr not in depths:
            if not _has_form(expr) or type(expr.bits) is not int:
                raise refusal(
                    node, "An expression is malformed.", "build it with a method of Expr."
                )
            deepest = 0
            for arg in expr.args:
                deepest = max(deepest, depth(arg, above + 1))
            depths[expr] = deepest + 1
            if len(depths) > budget:
                raise too_many_nodes()
        return depths[expr]

    for arg in node.args:
        depth(arg, 0)
    return len(depths)
