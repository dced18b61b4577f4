"""Caches a lane's elements in variables, from before its first statement to after its last."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from vyre_core.analysis.accesses import SHORT, Access, accesses, plain_value
from vyre_core.analysis.normal_form import unused_name
from vyre_core.analysis.uniformity import is_known_at_start, is_uniform
from vyre_core.ir.declarations import BufferDecl
from vyre_core.ir.expr import Expr, walk
from vyre_core.ir.node import Location, Node, statements
from vyre_core.ir.program import Program, per_program
from vyre_core.ir.rewrite import Body, rewrite, rewritten, with_parts
from vyre_core.ir.terms import BOOL, TRUE, apply, constant, load, number, variable
from vyre_core.lower.guard import is_inside


class Element(NamedTuple):
    """An element of `buffer` that the variable `value` holds.

    If it `is_fetched`, it is loaded before the lane starts. If it is ever stored to, the variable
    `stored` says whether it has been. `location` is the line of its first access.
    """

    buffer: str
    indices: tuple[Expr, ...]
    value: Expr
    is_fetched: bool
    stored: Expr | None
    location: Location | None


@per_program
def elements(
    program: Program, owned: frozenset[str]
) -> dict[tuple[str, tuple[Expr, ...]], Element]:
    """The elements that can be cached, by buffer and indices, however those are spelled.

    They are those at places that differ by lane and that it knows from its start: in a buffer
    that is only loaded, or only stored, or whose elements are `owned` by one lane each.
    """
    assumed, prefix = program._assumed, unused_name(program, "own")
    locations = _first_locations(program.body)
    tested = {e.name for n in statements(program.body) if n.op == "while" for e in walk(n.args)}
    found: dict[tuple[str, tuple[Expr, ...]], Element] = {}
    for name, uses in accesses(program, assumed.longest).items():
        is_written = name in program.written
        cached = [use for use in uses if _can_cache(use)]
        if name not in assumed.unaliased or (is_written and len(cached) < len(uses)):
            continue
        if is_written and name not in owned and any(use.op == "load" for use in uses):
            continue
        groups = _by_element(cached, assumed.longest) if is_written else [[use] for use in cached]
        for group in groups:
            first, label = group[0], f"{prefix}{len(found)}.{name}"
            if (name, first.indices) in found:
                continue
            is_stored = any(use.op == "store" for use in group)
            element = Element(
                name,
                first.indices,
                variable(label, program.buffers_by_name[name].dtype),
                first.op == "load" or name in tested,
                variable(f"{label}.stored", BOOL) if is_stored else None,
                locations[name, first.indices],
            )
            found |= {(name, use.indices): element for use in group}
    return found


def part_of(buffer: BufferDecl, indices: Sequence[Expr]) -> int | None:
    """The place of an access among the parts of its element, if that is a constant."""
    place = 0
    for index, size in zip(indices[buffer.axes :], buffer.element_shape, strict=True):
        if (at := constant(index)) is None or not 0 <= at < size:
            return None
        place = place * size + at
    return place


def _can_cache(use: Access) -> bool:
    is_plain = use.op in ("load", "store") and all(map(is_known_at_start, use.indices))
    return is_plain and not all(map(is_uniform, use.indices))


def _by_element(uses: Sequence[Access], longest: int) -> Iterable[list[Access]]:
    """A written buffer's accesses by their element, or none if two elements might be one."""
    groups: dict[tuple[object, ...], list[Access]] = {}
    for use in uses:
        key: list[object] = []
        for index, value in zip(
            use.indices, map(plain_value, use.indices, use.positions), strict=True
        ):
            # Two types agree on which of these low bits are inside only far below 2^31.
            is_short = value is not None and index.dtype.bits == 32 and longest <= SHORT
            key.append(value if is_short else index)
        groups.setdefault(tuple(key), []).append(use)
    firsts = [group[0] for group in groups.values()]
    is_apart = all(_differ(one, other) for k, one in enumerate(firsts) for other in firsts[:k])
    return groups.values() if is_apart else ()


def _differ(one: Access, other: Access) -> bool:
    first, second = (map(plain_value, use.indices, use.positions) for use in (one, other))
    return any(
        a and b and a.symbols == b.symbols and a != b for a, b in zip(first, second, strict=True)
    )


def _first_locations(body: Sequence[Node]) -> dict[tuple[str, tuple[Expr, ...]], Location | None]:
    found: dict[tuple[str, tuple[Expr, ...]], Location | None] = {}
    for node in statements(body):
        for expr in walk(node.args):
            found.setdefault((expr.name, expr.args), node.location)
        found.setdefault((node.name, node.args[:-1]), node.location)
    return found


def on_registers(
    program: Program, cached: dict[tuple[str, tuple[Expr, ...]], Element], are_inside: bool
) -> Body:
    """The body with variables in place of the cached elements.

    Unless those that are stored `are_inside` their buffers, a store outside leaves a 0 to load.
    """

    def on_expr(expr: Expr) -> Expr:
        element = cached.get((expr.name, expr.args)) if expr.op == "load" else None
        return element.value if element else expr

    def on_node(node: Node) -> list[Node]:
        loads = (cached.get((e.name, e.args)) for e in walk(node.args) if e.op == "load")
        made = [_fetched_late(program, each) for each in loads if each and not each.is_fetched]
        args = rewritten(node.args, on_expr)
        element = cached.get((node.name, node.args[:-1])) if node.op == "store" else None
        if element is None or element.stored is None:
            return [*made, with_parts(node, args, node.blocks)]
        inside = TRUE if are_inside else is_inside(program, node.name, element.indices)
        value = apply("select", inside, args[-1], number(0, element.value.dtype))
        return [
            *made,
            Node.assign(element.value.name, value),
            Node.assign(element.stored.name, TRUE),
        ]

    return rewrite(program.body, None, on_node)


def _fetched_late(program: Program, element: Element) -> Node:
    """A result that is passed on to a later step is read from memory only if no store has run."""
    assert element.stored is not None
    value = load(program.buffers_by_name[element.buffer], *element.indices)
    return Node.if_then(apply("not_", element.stored), [Node.assign(element.value.name, value)])
