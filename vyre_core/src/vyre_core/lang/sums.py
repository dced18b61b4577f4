"""Decides which of a kernel's additions are sums.

docs/sums.md states this rule. It settles the last bits of results, so it must not change. A better
analysis belongs in `schedule/additions.py`, which chooses between ways that give the same bits.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from vyre_core.ir.expr import Expr, walk
from vyre_core.ir.node import Node, indices, refusal, statements
from vyre_core.ir.program import Program
from vyre_core.ir.rewrite import rewrite, rewritten
from vyre_core.ir.sums import are_totals, by_buffer, is_fixed
from vyre_core.ir.terms import OUTER_PLACES, apply, constant, uncast

# Ends the name of the variable that holds an element before its `+=` or `-=`.
BEFORE = ".before"

_LARGEST_INDEX = 64
_PLACES = ("gid", "local_id", "workgroup_id")


class _Linear(NamedTuple):
    """`stride` times the lane's place on `axis`, plus `low` to `high`, plus the fixed `rest`."""

    axis: str = ""
    stride: int = 0
    low: int = 0
    high: int = 0
    rest: frozenset[tuple[Expr, int]] = frozenset()


def with_sums(program: Program) -> Program:
    """The program, with a sum for each addition to an array that is only added to."""
    nodes = list(statements(program.body))
    if not any(_is_before(node.name) or _is_atomic_addition(node) for node in nodes):
        return program
    values, chosen = _Values(nodes), dict[str, str]()
    for name, uses in by_buffer(program.body).items():
        _refuse_sum_of_halves(program, nodes, values, name, uses)
        added = [use for use in uses if isinstance(use, Node) and _is_addition(use)]
        updates = [node for node in added if node.op == "store"]
        # Each `+=` has a load of its own.
        if len(uses) != len(added) + len(updates) or not program.buffers_by_name[name].is_bound:
            continue
        places = [values.resolved(indices(node)) for node in added]
        if added != updates or not values.are_owned(places, program):
            chosen[name] = "total" if are_totals(places) else "sum"

    def on_node(node: Node) -> list[Node]:
        if node.op == "let" and node.args[0].op == "load" and node.args[0].name in chosen:
            return []
        if not _is_addition(node) or node.name not in chosen:
            return [node]
        value, op = node.args[-1], chosen[node.name]
        term = value.args[1] if node.op == "store" else value
        is_taken = value.op == "sub" if node.op == "store" else node.op == "atomic_sub"
        index = values.resolved(indices(node)) if op == "total" else indices(node)
        return [replace(node, op=op, args=(*index, apply("neg", term) if is_taken else term))]

    return replace(program, body=rewrite(program.body, None, on_node)) if chosen else program


def _refuse_sum_of_halves(
    program: Program, nodes: Sequence[Node], values: _Values, name: str, uses: Sequence[Node | Expr]
) -> None:
    """No sum can be made in 16 bits, and plain additions would lose updates."""
    buffer, stores = program.buffers_by_name[name], [u for u in uses if isinstance(u, Node)]
    if not (buffer.encoding and buffer.encoding.is_half and buffer.is_bound and stores):
        return
    updates = sum(n.op == "let" and _is_before(n.name) and n.args[0].name == name for n in nodes)
    places = [values.resolved(indices(node)) for node in stores]
    if len(uses) == 2 * updates and not values.are_owned(places, program):
        raise refusal(
            stores[0],
            f"Several lanes may add into an element of {name!r}, which holds {buffer.encoding}.",
            f"make the sum in an array of f32, and convert that with .astype({buffer.encoding!r}).",
        )


def _is_before(variable: str) -> bool:
    return variable.rstrip(".0123456789").endswith(BEFORE)


def _is_atomic_addition(node: Node) -> bool:
    return node.op in ("atomic_add", "atomic_sub") and node.result is None


def _is_addition(node: Node) -> bool:
    if node.op != "store" or (value := node.args[-1]).op not in ("add", "sub"):
        return _is_atomic_addition(node)
    return value.args[0].op == "var" and _is_before(value.args[0].name)


class _Values:
    """What a kernel's variables hold, if they are assigned once or count between constants."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        changing = {node.name for node in nodes if node.op == "assign"}
        self._known: dict[str, Expr] = {}
        self._counters: dict[str, tuple[int, int]] = {}
        for node in nodes:
            if node.op == "let" and node.name not in changing and node.args[0].dtype.is_integer:
                (value,) = self.resolved(node.args)
                if value.size <= _LARGEST_INDEX and all(e.op != "load" for e in walk([value])):
                    self._known[node.name] = value
            elif node.op == "loop":
                start, stop = map(constant, self.resolved(node.args))
                if start is not None and stop is not None:
                    self._counters[node.name] = start, stop - 1

    def resolved(self, roots: Sequence[Expr]) -> tuple[Expr, ...]:
        return rewritten(roots, lambda e: self._known.get(e.name, e) if e.op == "var" else e)

    def are_owned(self, places: Sequence[tuple[Expr, ...]], program: Program) -> bool:
        """Whether the indices tell lanes apart along each axis on which they read their place."""
        read = {axis for axis in "xyz" if any(f"{of}_{axis}" in program.ops for of in _PLACES)}
        told = set()
        # The first two places of four axes, together, tell lanes apart along z.
        columns = [{uncast(index) for index in column} for column in zip(*places, strict=True)]
        told |= {"z"} if all({half} in columns for half in OUTER_PLACES) else set()
        for column in zip(*places, strict=True):
            forms = [form for index in column if (form := self._linear(index))]
            if len(forms) == len(column) and len({(f.axis, f.stride, f.rest) for f in forms}) == 1:
                spread = max(form.high for form in forms) - min(form.low for form in forms)
                told |= {forms[0].axis} if spread < abs(forms[0].stride) else set()
        return bool(read) and read <= told and "subgroup_lane" not in program.ops

    def _linear(self, index: Expr) -> _Linear | None:
        op, args = index.op, index.args
        if (value := constant(index)) is not None:
            return _Linear(low=value, high=value)
        if op.startswith("gid_"):
            return _Linear(op[-1], 1)
        if op == "var" and index.name in self._counters:
            return _Linear("", 0, *self._counters[index.name])
        if is_fixed([index]):
            return _Linear(rest=frozenset([(index, 1)]))
        if index.size > _LARGEST_INDEX or not index.dtype.is_integer or index.dtype.bits < 32:
            return None
        parts = [self._linear(arg) for arg in args] if op in ("cast", "add", "sub", "mul") else []
        first, second = (parts[0], parts[-1]) if parts else (None, None)
        if first is None or second is None or op == "cast":
            return first if op == "cast" else None
        if op == "mul":
            factors = [(constant(args[0]), second), (constant(args[1]), first)]
            return next((_scaled(form, by) for by, form in factors if by is not None), None)
        second = _scaled(second, -1) if op == "sub" else second
        if (first.axis and second.axis) or first.rest & second.rest:
            return None
        numbers = (one + other for one, other in zip(first[1:4], second[1:4], strict=True))
        stride, low, high = numbers
        return _Linear(first.axis or second.axis, stride, low, high, first.rest | second.rest)


def _scaled(form: _Linear, by: int) -> _Linear:
    low, high = sorted((form.low * by, form.high * by))
    rest = frozenset((part, factor * by) for part, factor in form.rest)
    return _Linear(form.axis, form.stride * by, low, high, rest)
