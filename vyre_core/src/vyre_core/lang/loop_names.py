"""The names to which a loop around a `def` gives a new value for each function that it defines."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def loop_names(module: ast.Module, function: ast.FunctionDef, closure: Collection[str]) -> set[str]:
    """The loops' targets, and the names that their bodies assign only ahead of the function.

    A loop inside another function counts only for the variables in this one's `closure`.
    """
    found: set[str] = set()
    is_global = True
    for outer in _around(module, function):
        is_global = is_global and not isinstance(outer, _SCOPES)
        if isinstance(outer, ast.For | ast.While):
            assigned = list(_assignments(outer))
            names = {name for name, line in assigned if line <= function.lineno}
            names -= {name for name, line in assigned if line > function.lineno}
            if isinstance(outer, ast.For):
                names |= {name for name, _ in _assignments(ast.Expr(outer.target))}
            found |= names if is_global else names.intersection(closure)
    return found


def _around(node: ast.AST, function: ast.FunctionDef) -> Iterator[ast.AST]:
    """The statements in `node` that hold the function, outermost first."""
    for child in ast.iter_child_nodes(node):
        # A case of a match has no lines of its own.
        first, last = getattr(child, "lineno", 0), getattr(child, "end_lineno", function.lineno)
        if first <= function.lineno <= last:
            yield child
            yield from _around(child, function)


def _assignments(node: ast.AST) -> Iterator[tuple[str, int]]:
    """Each name that is bound inside `node`, in its own scope, with the line."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, _SCOPES):
            yield child.name, child.lineno
        elif isinstance(child, ast.Name) and isinstance(child.ctx, ast.Store):
            yield child.id, child.lineno
        else:
            yield from _assignments(child)
