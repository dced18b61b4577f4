"""Which of a program's inputs have derivatives that reach which of its outputs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import TypeVar

from vyre_autodiff.kernels.library import FLAT_CALLS
from vyre_autodiff.kernels.values import FLAT
from vyre_core import Expr, Program
from vyre_core.plugin import ATOMICS, SUMS, statements, walk

# A "load" for a buffer, a "scalar" or a "var", and its name.
Name = tuple[str, str]
T = TypeVar("T")


def reached(starts: Iterable[T], edges: Mapping[T, Iterable[T]]) -> set[T]:
    """The starts, and all that the edges lead to."""
    found, waiting = set[T](), list(starts)
    while waiting:
        if (each := waiting.pop()) not in found:
            found.add(each)
            waiting += edges.get(each, ())
    return found


def sources(exprs: Iterable[Expr]) -> Iterator[Name]:
    """The names on which floats depend smoothly."""
    exprs = list(exprs)
    edges = {e: e.args for e in walk(exprs) if e.dtype.is_float and e.op not in (*FLAT, "load")}
    leaves = (e for e in reached(exprs, edges) if e.op in ("load", "scalar", "var"))
    return ((each.op, each.name) for each in leaves if each.dtype.is_float)


@lru_cache(1024)
def _edges(program: Program) -> dict[Name, set[Name]]:
    edges: dict[Name, set[Name]] = defaultdict(set)
    for node in statements(program.body):
        if node.op == "call":
            target, values = ("var", str(node.result)), () if node.name in FLAT_CALLS else node.args
        elif node.op in ("let", "assign", "store", *SUMS, *ATOMICS):
            target, values = (
                ("var" if node.op in ("let", "assign") else "load", node.name),
                node.args[-1:],
            )
        else:
            continue
        for source in sources(values):
            edges[source].add(target)
    return edges


def reached_from(program: Program, names: Iterable[Name]) -> set[Name]:
    """The names, and all that their derivatives reach."""
    return reached(names, _edges(program))


def outputs_of(program: Program, source: Name) -> set[str]:
    """The buffers that a derivative of a buffer or a scalar reaches."""
    found = reached_from(program, _edges(program).get(source, ()))
    return {name for kind, name in found if kind == "load"}
