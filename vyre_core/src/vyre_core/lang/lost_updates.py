"""Updates of a copy that nothing reads, whose writer must have meant to change an array."""

from __future__ import annotations

import ast
from functools import lru_cache

from vyre_core.lang.builder import Builder


def refuse(b: Builder, target: ast.expr) -> None:
    """Refuse the update of a vector, or of a part of one, if it can have no effect."""
    if name := _lost(b.site.definition.tree).get(target):
        raise b.refusal(
            f"This changes only {name!r}, which is a copy of a vector and is not used again.",
            f"change the element itself, as in a[i].x += 1; store the copy, as in a[i] = {name}; "
            "or return it from the helper.",
        )


def refuse_for_parameter(b: Builder, target: ast.Name) -> None:
    """Refuse the update of a number that was passed in, and that is used for nothing else."""
    if target.id in _unread(b.site.definition.tree):
        raise b.refusal(
            f"This changes only the lane's copy of {target.id!r}, which nothing reads.",
            f"to add into an array, annotate it with vy.ReadWrite, and write {target.id}[0] += x.",
        )


@lru_cache(1024)
def _unread(function: ast.FunctionDef) -> set[str]:
    names = (node for node in ast.walk(function) if isinstance(node, ast.Name))
    read = {name.id for name in names if isinstance(name.ctx, ast.Load)}
    return {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)} - read


@lru_cache(1024)
def _lost(function: ast.FunctionDef) -> dict[ast.expr, str]:
    """Each target that updates a parameter or a loaded copy after its last use, with its name."""
    nodes = list(ast.walk(function))
    copies = {node.arg for node in nodes if isinstance(node, ast.arg)}
    updates: dict[ast.expr, tuple[ast.stmt, ast.expr]] = {}
    for node in nodes:
        match node:
            case ast.Assign([ast.Name(name)], ast.Subscript()) | ast.For(ast.Name(name)):
                copies.add(name)
            case ast.AugAssign(target) | ast.Assign([ast.Attribute() | ast.Subscript() as target]):
                updates[target] = node, _root(target)
    roots = {root for _, root in updates.values()}
    last_reads: dict[str, tuple[int, int]] = {}
    for node in nodes:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node not in roots:
            last_reads[node.id] = max(last_reads.get(node.id, (0, 0)), _start(node))
    # In a loop, a read on any line of it may come after the update.
    horizons = {statement: _end(statement) for statement, _ in updates.values()}
    for loop in (node for node in nodes if isinstance(node, ast.For | ast.While)):
        for inner in ast.walk(loop):
            if isinstance(inner, ast.stmt) and inner in horizons:
                horizons[inner] = min(horizons[inner], _start(loop))
    return {
        target: root.id
        for target, (statement, root) in updates.items()
        if isinstance(root, ast.Name)
        and root.id in copies
        and last_reads.get(root.id, (0, 0)) < horizons[statement]
    }


def _root(node: ast.expr) -> ast.expr:
    return _root(node.value) if isinstance(node, ast.Attribute | ast.Subscript) else node


def _start(node: ast.stmt | ast.expr) -> tuple[int, int]:
    return node.lineno, node.col_offset


def _end(node: ast.stmt) -> tuple[int, int]:
    return node.end_lineno or node.lineno, node.end_col_offset or 0
