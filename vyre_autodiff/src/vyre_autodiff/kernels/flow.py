"""Which of a program's inputs have derivatives that reach which of its outputs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from functools import lru_cache
from typing import TypeVar

from vyre_autodiff.kernels.library import FLAT_CALLS, KNOWN_CALLS
from vyre_autodiff.kernels.values import FLAT
from vyre_core import Expr, Node, Program, Unsupported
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


def _sources(exprs: Iterable[Expr]) -> Iterator[Name]:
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
        for source in _sources(values):
            edges[source].add(target)
    return edges


def outputs_of(program: Program, source: Name) -> set[str]:
    """The buffers that a derivative of a buffer or a scalar reaches."""
    found = reached(_edges(program).get(source, ()), _edges(program))
    return {name for kind, name in found if kind == "load"}


def check_repeatable(program: Program) -> None:
    """Refuse a launch that need not give the same result when it is run again."""
    for node in statements(program.body):
        if node.op in ATOMICS and (node.result is not None or node.op == "atomic_exchange"):
            raise refusal(
                program,
                node,
                "what an atomic gives depends on the order of the lanes",
                "use a sum such as x[k] += v, or compute this before the steps.",
            )


def check_derivatives(program: Program, varied: Set[Name]) -> None:
    """Refuse a launch that would hide a derivative of its `varied` inputs."""
    names = reached(varied, _edges(program))
    opaque = {f.name for f in program.functions if f.name not in KNOWN_CALLS and "bitcast" in f.ops}
    for node in statements(program.body):
        hidden = [e.args[0] for e in walk(node.args) if e.op == "bitcast"]
        hidden += node.args if node.op == "call" and node.name in opaque else ()
        if not names.isdisjoint(_sources(hidden)):
            raise refusal(
                program,
                node,
                "a float that has a derivative is taken as bits, or stored in 16 of them",
                "keep it in f32 or f64, or give a helper its derivative with with_derivative.",
            )


def check_launch(program: Program, active: Set[str]) -> None:
    """Refuse a launch whose adjoint cannot be made, given its `active` buffers."""
    ops: dict[str, set[str]] = defaultdict(set)
    for node in statements(program.body):
        for each in _parts(node):
            ops[each.name] |= {each.op} & {"load", "store", *ATOMICS}
    shared = {each.name for each in program.buffers if each.kind == "workgroup"}
    for node in statements(program.body):
        parts = _parts(node)
        is_shared = any(each.name in shared and each.op in ops[each.name] for each in parts)
        if is_shared or any(each.op.startswith(("barrier", "subgroup")) for each in parts):
            fix = "write it with plain loads and sums: the optimiser tiles those."
            raise refusal(program, node, "its lanes work together", fix)
        is_sum = node.op == "atomic_add" or node.name not in active
        if node.op in ATOMICS and (
            not is_sum
            or (ops[node.name] != {node.op} and node.name in active)
            or "load" in ops[node.name]
        ):
            fix = "use a sum such as x[k] += v, into an array that the kernel uses in no other way."
            raise refusal(program, node, f"{node.op} has no derivative here", fix)


def _parts(node: Node) -> list[Node | Expr]:
    return [node, *walk(node.args)]


def refusal(program: Program, node: Node, cause: str, fix: str) -> Unsupported:
    """The error for a statement."""
    where = f"{node.location}: " if node.location else ""
    return Unsupported(f"{where}{program.name} cannot be differentiated: {cause}.", fix)
