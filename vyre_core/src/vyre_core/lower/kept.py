"""Keeps in arrays the variables that a lane carries from one loop over lanes to a later one."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from vyre_core.ir.declarations import BufferDecl
from vyre_core.ir.expr import Expr
from vyre_core.ir.node import Node, declared_names, statements
from vyre_core.ir.rewrite import Body, expressions, rewrite
from vyre_core.ir.terms import load, number, variable
from vyre_core.ir.types import DataType

EACH_LANE = "each lane"


@dataclass(eq=False)
class _Life:
    """The numbers of the loops over lanes that declare a variable, and that last need it."""

    first: int
    last: int
    dtype: DataType | None = None


def kept_in_arrays(
    body: Sequence[Node], lane: Expr, lanes: int, prefix: str
) -> tuple[Body, list[BufferDecl]]:
    """The body, and an array for each type with a row for each variable that is live at once."""
    rows: dict[str, tuple[DataType, int]] = {}
    taken: dict[DataType, list[tuple[int, int]]] = defaultdict(list)  # heaps of last use and row
    for name, life in _lives(body).items():
        if life.dtype and life.first < life.last:
            heap = taken[life.dtype]
            row = heapq.heappop(heap)[1] if heap and heap[0][0] < life.first else len(heap)
            heapq.heappush(heap, (life.last, row))
            rows[name] = life.dtype, row
    arrays = {
        t: BufferDecl.local(f"{prefix}.{t}", (len(heap), lanes), t) for t, heap in taken.items()
    }

    def store(name: str, value: Expr) -> Node:
        dtype, row = rows[name]
        return Node.store(arrays[dtype].name, (number(row), lane), value)

    def on_expr(expr: Expr) -> Expr:
        is_kept = expr.op == "var" and expr.name in rows
        return load(arrays[expr.dtype], number(rows[expr.name][1]), lane) if is_kept else expr

    def on_node(node: Node) -> list[Node]:
        if node.op in ("let", "assign") and node.name in rows:
            return [store(node.name, node.args[0])]
        if node.result in rows:
            return [node, store(node.result, variable(node.result, rows[node.result][0]))]
        return [node]

    return rewrite(body, on_expr, on_node), list(arrays.values())


def _lives(body: Sequence[Node]) -> dict[str, _Life]:
    lives: dict[str, _Life] = {}
    passed = 0

    def uses(nodes: Sequence[Node]) -> set[_Life]:
        nonlocal passed
        used: set[_Life] = set()
        for node in nodes:
            if node.mode != EACH_LANE:
                before = passed
                inner = set[_Life]().union(*map(uses, node.blocks))
                # Whatever a loop uses from outside, its next iteration may use again.
                for life in inner:
                    life.last = passed if life.first <= before else life.last
                used |= inner
                continue
            passed += 1
            inner_nodes = list(statements(node.blocks[0]))
            lives.update(
                {name: _Life(passed, passed) for n in inner_nodes for name in declared_names(n)}
            )
            read = [expr for expr in expressions(node.blocks[0]) if expr.op == "var"]
            typed_names = [(expr.name, expr.dtype) for expr in read]
            typed_names += [(n.name, n.args[0].dtype) for n in inner_nodes if n.op == "assign"]
            for name, dtype in typed_names:
                if name in lives:
                    life = lives[name]
                    life.last, life.dtype = passed, dtype
                    used.add(life)
        return used

    uses(body)
    return lives
