"""Finds the statements of a program that cannot be differentiated."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Set

from vyre_autodiff.kernels.flow import Name, reached_from, sources
from vyre_autodiff.kernels.library import KNOWN_CALLS
from vyre_core import Expr, Node, Program, Unsupported
from vyre_core.plugin import ATOMICS, statements, walk


def check_repeatable(program: Program) -> None:
    """Refuse a launch that need not give the same result when it is run again."""
    for node in statements(program.body):
        is_store = node.op in ("atomic_store", "atomic_exchange")
        if node.op in ATOMICS and (node.result or (is_store and node.args[-1].op != "literal")):
            raise _of_statement(
                program,
                node,
                "what an atomic gives depends on the order of the lanes",
                "use a sum such as x[k] += v, or compute this before the steps.",
            )


def check_derivatives(program: Program, varied: Set[Name]) -> None:
    """Refuse a launch that would hide a derivative of its `varied` inputs."""
    names = reached_from(program, varied)
    opaque = {f.name for f in program.functions if f.name not in KNOWN_CALLS and "bitcast" in f.ops}
    for node in statements(program.body):
        hidden = [e.args[0] for e in walk(node.args) if e.op == "bitcast"]
        hidden += node.args if node.op == "call" and node.name in opaque else ()
        if not names.isdisjoint(sources(hidden)):
            raise _of_statement(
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
            raise _of_statement(program, node, "its lanes work together", fix)
        is_sum = node.op == "atomic_add" or node.name not in active
        if node.op in ATOMICS and (
            not is_sum
            or (ops[node.name] != {node.op} and node.name in active)
            or "load" in ops[node.name]
        ):
            fix = "use a sum such as x[k] += v, into an array that the kernel uses in no other way."
            raise _of_statement(program, node, f"{node.op} has no derivative here", fix)


def of_buffer(program: Program, name: str, cause: str, fix: str) -> Unsupported:
    """The error for the first statement that uses a buffer."""
    uses = (n for n in statements(program.body) if any(each.name == name for each in _parts(n)))
    return _of_statement(program, next(uses, None), cause, fix)


def _parts(node: Node) -> list[Node | Expr]:
    return [node, *walk(node.args)]


def _of_statement(program: Program, node: Node | None, cause: str, fix: str) -> Unsupported:
    where = f"{node.location}: " if node and node.location else ""
    return Unsupported(f"{where}{program.name} cannot be differentiated: {cause}.", fix)
