"""On a CPU, splits each innermost loop into its edges and the span between them.

In the span no guard is tested, no index clamped or wrapped, and no access checked. What is left
is plain array code, which the CPU's compiler vectorises.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count

from vyre_core.analysis.normal_form import unused_name
from vyre_core.analysis.positions import Axis, Positions, middle, periods
from vyre_core.analysis.propagation import propagated
from vyre_core.analysis.region import Region
from vyre_core.ir import limits
from vyre_core.ir.expr import LOADS, Expr
from vyre_core.ir.node import INTERLEAVED, LOOPS, ROLLED, Node, declared_names, statements
from vyre_core.ir.program import Program, changed, per_program
from vyre_core.ir.rewrite import Body, expressions, located, substituted
from vyre_core.ir.terms import BOOL, I64, TRUE, apply, cast, number, variable
from vyre_core.lower.extend import added_sizes, is_normal
from vyre_core.lower.rows import ALONG
from vyre_core.lower.unchecked import narrow, note, within
from vyre_core.plan.device import DeviceInfo
from vyre_core.plan.plan import Dispatch

# In nodes: an iteration so short that counting it is much of its cost, and a branch that is
# quicker to run than to skip.
_SHORT_ITERATION = 60
_SHORT_BRANCH = 300


def split_loops(step: Dispatch, device: DeviceInfo) -> Dispatch:
    """The launch with a copy of each innermost loop for the iterations that meet no edge."""
    if not is_normal(step):
        return step
    origin = step.origin or step
    middles = tuple([middle(origin.program, count) for count in origin.lanes])
    program, notes = _split(step.program, middles)
    return replace(step, program=program, notes=step.notes + notes)


@per_program
def _split(program: Program, middles: tuple[int, ...]) -> tuple[Program, tuple[str, ...]]:
    longest, known_periods = program._assumed.longest, periods(program.body)
    prefixes = (f"{unused_name(program, 'span')}{number or ''}." for number in count())

    def block(nodes: Sequence[Node], outer: list[Axis]) -> Iterator[Node]:
        for node in nodes:
            axes = outer
            if node.mode in ALONG:
                axes = [
                    Axis(variable(node.name), (0, longest), middles[ALONG.index(node.mode)]),
                    *outer,
                ]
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
            yield from (
                located(_with_span(program, node, Region(positions), next(prefixes)), node)
                if dtype.bits <= 32
                else [node]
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


def _with_span(program: Program, loop: Node, region: Region, prefix: str) -> list[Node]:
    """The edges share one copy of the body, which runs before the span and again after it."""
    (body,), counter = loop.blocks, region.positions.along
    narrow(region, program, body)
    if not any(need.coefficient(counter) for need in region):
        return [loop]
    first, end, wide, side, low, high = (
        variable(prefix + name, I64) for name in ("first", "end", "at", "side", "start", "stop")
    )
    start, stop = (cast(bound, I64) for bound in loop.args)
    least, most = _bounds(region, low, high)
    inside = _without_branches(
        program, propagated(within(region, program, body, {counter: wide})), TRUE, count()
    )
    span = Node.loop(
        wide.name, first, end, substituted(inside, {counter: cast(wide, counter.dtype)})
    )
    is_before = apply("eq", side, 0)
    ends = (
        cast(apply("select", is_before, *pair), counter.dtype)
        for pair in ((low, end), (first, high))
    )
    parts = [
        replace(loop, args=tuple(ends), mode=ROLLED),
        Node.if_then(
            is_before,
            [replace(span, mode=INTERLEAVED if limits.count(inside) <= _SHORT_ITERATION else "")],
        ),
    ]
    return [
        Node.let(low.name, start),
        Node.let(high.name, apply("max", low, stop)),
        Node.let(first.name, apply("min", least, high)),
        Node.let(end.name, apply("max", first, most)),
        replace(Node.loop(side.name, number(0, I64), number(2, I64), parts), mode=ROLLED),
    ]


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
