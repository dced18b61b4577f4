"""On a CPU, splits each innermost loop into its edges and the span between them.

In the span no guard is tested, no index clamped or wrapped, and no access checked. What is left
is plain array code, which the CPU's compiler vectorises.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import NamedTuple

from vyre_core.analysis.accesses import LONG
from vyre_core.analysis.normal_form import unused_name
from vyre_core.analysis.positions import Axis, Positions, middle, periods
from vyre_core.analysis.propagation import propagated
from vyre_core.analysis.region import Region
from vyre_core.ir import limits
from vyre_core.ir.expr import LOADS, Expr, walk
from vyre_core.ir.node import (
    INDEPENDENT,
    INTERLEAVED,
    LOOPS,
    ONE_VECTOR,
    RARE,
    ROLLED,
    UNCHECKED,
    Node,
    declared_names,
    indices,
    memory_accesses,
    statements,
)
from vyre_core.ir.program import Program, changed, per_program
from vyre_core.ir.rewrite import Body, expressions, located, substituted
from vyre_core.ir.terms import BOOL, I64, TRUE, apply, cast, number, variable
from vyre_core.lower.colours import by_colours
from vyre_core.lower.extend import added_sizes, is_normal
from vyre_core.lower.flags import RAISES
from vyre_core.lower.rows import ALONG
from vyre_core.lower.unchecked import narrow, note, within
from vyre_core.plan.device import DeviceInfo
from vyre_core.plan.plan import Dispatch

# In nodes: an iteration so short that counting it is much of its cost, and a branch that is
# quicker to run than to skip.
_SHORT_ITERATION = 60
_SHORT_BRANCH = 300


class _Ends(NamedTuple):
    """A loop runs from `start` to `stop`, and its span from `first` to `end`."""

    start: Expr
    first: Expr
    end: Expr
    stop: Expr


def split_loops(step: Dispatch, device: DeviceInfo) -> Dispatch:
    """The launch with a copy of each innermost loop for the iterations that meet no edge."""
    if not is_normal(step):
        return step
    origin = step.origin or step
    middles = tuple([middle(origin.program, count) for count in origin.lanes])
    program, notes = _split(step.program, middles, device.vector_bytes)
    return replace(step, program=program, notes=step.notes + notes)


@per_program
def _split(
    program: Program, middles: tuple[int, ...], vector_bytes: int
) -> tuple[Program, tuple[str, ...]]:
    longest, known_periods = program._assumed.longest, periods(program.body)
    loaded = _loaded_variables(program.body)
    prefixes = (f"{unused_name(program, 'span')}{number or ''}." for number in count())

    def block(nodes: Sequence[Node], outer: list[Axis]) -> Iterator[Node]:
        for node in nodes:
            axes = outer
            if node.mode in ALONG:
                # A row's clamped or wrapped index is worked out once, so such rows have spans too.
                axis = ALONG.index(node.mode)
                axes = [Axis(variable(node.name), (0, longest), middles[axis], not axis), *outer]
            inner = list(statements(node.blocks[0])) if node.op == "loop" else [node]
            if node.op != "loop" or any(each.op in (*LOOPS, "break") for each in inner):
                yield replace(
                    node, blocks=tuple([tuple(block(each, axes)) for each in node.blocks])
                )
                continue
            dtype = node.args[0].dtype
            if node.mode not in ALONG:
                axes = [Axis(variable(node.name, dtype), dtype.bounds, 16)]
            changing = {name for each in inner for name in declared_names(each)}
            changing |= {each.name for each in inner if each.op == "assign"}
            positions = Positions(
                axes,
                longest,
                known_periods,
                added_sizes(program),
                partial(_is_not_among, changing),
            )
            if dtype.bits > 32:
                yield node
                continue
            region, prefix = Region(positions), next(prefixes)
            is_segment = node.mode not in ALONG and _is_loaded(node.args[0], loaded)
            yield from located(
                _with_span(program, node, region, prefix, vector_bytes, is_segment), node
            )

    body = tuple(block(program.body, []))
    start = unused_name(program, "span")
    spans = [n for n in statements(body) if n.name.startswith(start) and n.name.endswith(".at")]
    notes = [note(spans)] if spans else []
    rows = (node for node in statements(body) if node.mode == ALONG[0])
    if any(each.op in LOOPS for row in rows for each in statements(row.blocks[0])):
        notes = ["a lane at a time, since each has a loop"]
    return changed(program, body=body) if spans else program, tuple(notes)


def _is_not_among(names: set[str], variable: Expr) -> bool:
    return variable.name not in names


def _loaded_variables(body: Body) -> set[str]:
    """Those whose first value comes from memory."""
    names: set[str] = set()
    for node in statements(body):
        if node.op == "let" and _is_loaded(node.args[0], names):
            names.add(node.name)
    return names


def _is_loaded(value: Expr, variables: set[str]) -> bool:
    return any(e.op in LOADS or (e.op == "var" and e.name in variables) for e in walk([value]))


def _with_span(
    program: Program, loop: Node, region: Region, prefix: str, vector_bytes: int, is_segment: bool
) -> list[Node]:
    """The loop as its edges, which share one copy of the body, and its span.

    A loop `is_segment` if its start is loaded, as that of a row of a sparse matrix is.
    """
    (body,), counter = loop.blocks, region.positions.along
    narrow(region, program, body)
    if not any(need.coefficient(counter) for need in region):
        return [loop]
    ends = _Ends(*(variable(prefix + name, I64) for name in _Ends._fields))
    start, first, end, stop = ends
    at = variable(f"{prefix}at", I64)
    inside = _without_branches(
        program, propagated(within(region, program, body, {counter: at})), TRUE, count()
    )
    mode = INTERLEAVED if limits.count(inside) <= _SHORT_ITERATION else ""
    span = Node.loop(at.name, first, end, substituted(inside, {counter: cast(at, counter.dtype)}))
    span, (least, most) = replace(span, mode=mode), _bounds(region, start, stop)
    if is_segment:
        return _whole_or_none(loop, span, ends, least, most)
    if loop.mode not in ALONG:
        parts = _in_order(loop, span, ends, prefix)
    elif not _is_independent(program, inside, at):
        parts = [_edges(loop, ends, prefix), by_colours(span, prefix) or span]
    elif coloured := by_colours(replace(span, mode=INDEPENDENT), prefix):
        parts = [_edges(loop, ends, prefix), coloured]
    elif width := _overlapping_width(program, inside, vector_bytes):
        most = apply("select", apply("lt", apply("sub", most, first), width), first, most)
        parts = [_edges(loop, ends, prefix), _in_whole_vectors(span, width, prefix)]
    else:
        parts = [_edges(loop, ends, prefix), replace(span, mode=mode or INDEPENDENT)]
    return [
        Node.let(start.name, cast(loop.args[0], I64)),
        Node.let(stop.name, apply("max", start, cast(loop.args[1], I64))),
        Node.let(first.name, apply("min", least, stop)),
        Node.let(end.name, apply("max", first, most)),
        *parts,
    ]


def _whole_or_none(loop: Node, span: Node, ends: _Ends, least: Expr, most: Expr) -> list[Node]:
    """A segment is often short and seldom meets an edge, so one test chooses for all of it."""
    start, stop = ends.start, ends.stop
    gathers = any(each.op == "load" for each in expressions([span]))
    span = replace(span, args=(start, stop), mode=ROLLED if gathers else "")
    meets_an_edge = apply("or_", apply("lt", start, least), apply("lt", most, stop))
    choice = Node.if_then_else(meets_an_edge, [replace(loop, mode=ROLLED)], [span])
    bounds = (cast(each, I64) for each in loop.args)
    return [*map(Node.let, (start.name, stop.name), bounds), replace(choice, mode=RARE)]


def _in_order(loop: Node, span: Node, ends: _Ends, prefix: str) -> list[Node]:
    """One edge, the span, and the other edge."""
    side, dtype = variable(f"{prefix}side", I64), loop.args[0].dtype
    is_before = apply("eq", side, 0)
    pairs = (ends.start, ends.end), (ends.first, ends.stop)
    edge = replace(
        loop, args=tuple([cast(apply("select", is_before, *p), dtype) for p in pairs]), mode=ROLLED
    )
    parts = [edge, Node.if_then(is_before, [span])]
    return [replace(Node.loop(side.name, number(0, I64), number(2, I64), parts), mode=ROLLED)]


def _edges(loop: Node, ends: _Ends, prefix: str) -> Node:
    """Lanes may run in any order, so one loop takes both edges, and steps over the span."""
    edge, length = variable(f"{prefix}edge", I64), apply("sub", ends.end, ends.first)
    lane = apply("select", apply("lt", edge, ends.first), edge, apply("add", edge, length))
    body = [Node.let(loop.name, cast(lane, loop.args[0].dtype)), *loop.blocks[0]]
    return replace(
        Node.loop(edge.name, ends.start, apply("sub", ends.stop, length), body), mode=ROLLED
    )


def _is_independent(program: Program, body: Body, at: Expr) -> bool:
    """Whether a vector of lanes can run each statement in turn, with no test of addresses.

    Lanes that used one element would race. But a compiler that is told so may also reorder one
    lane's accesses, unless those to written buffers are all to neighbouring elements.
    """
    nodes, unaliased = list(statements(body)), program._assumed.unaliased
    if any(node.op not in ("let", "assign", "if", "store", "record") for node in nodes):
        return False
    stored = {node.name for node in nodes if node.op == "store"}
    along = Positions([Axis(at, (0, LONG))], LONG, frozenset(), is_fixed=lambda _: True)

    def is_neighbouring(access: Node | Expr) -> bool:
        *leading, last = indices(access)
        found = along.of(last)
        return (
            (access.mode == UNCHECKED if isinstance(access, Node) else access.op == "masked_load")
            and (access.name in unaliased or not program.buffers_by_name[access.name].is_bound)
            and at not in walk(leading)
            and found is not None
            and found.value.coefficient(at) == 1
        )

    return all(is_neighbouring(each) for each in memory_accesses(body) if each.name in stored)


def _overlapping_width(program: Program, body: Body, vector_bytes: int) -> int:
    """The lanes in a vector, if running a lane twice is the same as running it once, or else 0."""
    nodes, accesses = list(statements(body)), list(memory_accesses(body))
    own = {name for node in nodes for name in declared_names(node)}
    stored = {node.name for node in nodes if node.op == "store"}
    is_repeatable = (
        all(node.op != "record" for node in nodes)
        and all(each.op == "store" or each.name not in stored for each in accesses)
        and all(n.mode == RAISES for n in nodes if n.op == "assign" and n.name not in own)
    )
    sizes = [program.buffers_by_name[each.name].dtype.itemsize for each in accesses]
    return vector_bytes // max(sizes) if is_repeatable and sizes else 0


def _in_whole_vectors(span: Node, width: int, prefix: str) -> Node:
    """The span with no remainder: its first and its last vector overlap their neighbours.

    The others start at multiples of the width, as rows often do.
    """
    (first, end), shift = span.args, number(width.bit_length() - 1)
    vector, base = variable(f"{prefix}vector", I64), variable(f"{prefix}base", I64)
    place = apply("max", first, apply("min", apply("mul", vector, width), apply("sub", end, width)))
    body = [
        Node.let(base.name, place),
        replace(span, args=(base, apply("add", base, width)), mode=ONE_VECTOR),
    ]
    low, high = (apply("shr", each, shift) for each in (first, apply("add", end, width - 1)))
    loop = replace(Node.loop(vector.name, low, high, body), mode=ROLLED)
    return Node.if_then(apply("lt", first, end), [loop])


def _bounds(region: Region, start: Expr, stop: Expr) -> tuple[Expr, Expr]:
    """The first iteration in the region, and the one after its last. It may be empty."""
    counter, fixed = region.positions.along, []
    first, end = start, stop
    for need in region:
        factor, rest = need.coefficient(counter), need.without(counter)
        if not factor:
            fixed.append(need)
            continue
        value = rest.expression(I64)
        steps = value if abs(factor) == 1 else apply("floor_div", value, abs(factor))
        if factor > 0:
            first = apply("max", first, apply("neg", steps))
        else:
            end = apply("min", end, apply("add", steps, 1))
    return first, apply("select", region.test(fixed), end, start)


def _without_branches(program: Program, body: Body, guard: Expr, numbers: Iterator[int]) -> Body:
    """Every expression has a value, so in a short branch only assignments need the condition.

    Left to itself, a compiler moves loads into the branches, and then has to mask them.
    """
    made: list[Node] = []
    for node in body:
        if node.op == "if" and (guard is not TRUE or _only_computes(program, node)):
            # The condition may be a variable, which the first branch may change.
            holds = variable(f"{unused_name(program, 'span.holds')}{next(numbers)}", BOOL)
            made += located([Node.let(holds.name, node.args[0])], node)
            for arm, taken in zip(node.blocks, (holds, apply("not_", holds)), strict=True):
                made += _without_branches(program, arm, apply("and_", guard, taken), numbers)
        elif node.op == "assign":
            value = apply("select", guard, node.args[0], variable(node.name, node.args[0].dtype))
            made.append(replace(node, args=(value,)))
        else:
            made.append(
                replace(
                    node,
                    blocks=tuple(
                        [_without_branches(program, b, TRUE, numbers) for b in node.blocks]
                    ),
                )
            )
    return tuple(made)


def _only_computes(program: Program, branch: Node) -> bool:
    return (
        all(node.op in ("let", "assign", "if") for node in statements([branch]))
        and not any(
            expr.op in LOADS and expr.name in program.written for expr in expressions([branch])
        )
        and limits.count([branch]) <= _SHORT_BRANCH
    )
