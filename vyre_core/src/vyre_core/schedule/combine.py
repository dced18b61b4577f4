"""Builds one launch that does the work of several, or of many rounds of one.

Each lane simply runs one body after another, so no body may have a return. Lowering then keeps
the lane's own elements in registers, which is what passes a value on.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from vyre_core.analysis.accesses import stride_scalars
from vyre_core.analysis.normal_form import unused_name
from vyre_core.ir.declarations import BufferDecl, ScalarDecl
from vyre_core.ir.expr import Expr
from vyre_core.ir.node import Node, statements
from vyre_core.ir.program import Lowered, Program, changed, per_program
from vyre_core.ir.rewrite import Body, fresh_name, renamed, rewrite, substituted
from vyre_core.ir.terms import U32, apply, constant, lane_value, number, scalar, variable
from vyre_core.plan.plan import Dispatch, View, in_rounds

_ROUND_INDEX = lane_value("round_index")
_MOST_LABELS = 3


class Part(NamedTuple):
    """A program, and for each of its bound buffers the binding that it gets in a whole.

    `identity` keeps a cache from taking it for an equal program from other source lines.
    """

    program: Program
    bindings: tuple[int, ...]
    identity: int


class Bindings:
    """Numbers the distinct arrays that several launches use."""

    def __init__(self) -> None:
        self._places: dict[object, int] = {}
        self.views: list[View] = []

    def place(self, view: View) -> int:
        """An array's binding number."""
        if view.extent not in self._places:
            self._places[view.extent] = len(self.views)
            self.views.append(view)
        return self._places[view.extent]

    def part(self, step: Dispatch) -> Part:
        """A launch's program, with its arrays numbered."""
        return Part(step.program, tuple(map(self.place, step.views)), id(step.program))


class Whole:
    """The declarations of a program that is made of parts."""

    def __init__(self) -> None:
        self._bound: dict[int, BufferDecl] = {}
        self._unbound: list[BufferDecl] = []
        self._taken: set[str] = set()
        self._programs: list[Program] = []
        self._scalars: list[ScalarDecl] = []

    def buffer(self, declared: BufferDecl, binding: int) -> BufferDecl:
        """The whole's buffer at a binding, which takes its name from the first to use it."""
        if binding not in self._bound:
            name = fresh_name(declared.name, self._taken)
            self._bound[binding] = replace(
                declared, name=name, kind="read_write", binding=binding, count=None, encoding=None
            )
        return self._bound[binding]

    def scalar(self, name: str) -> ScalarDecl:
        """A further scalar of u32."""
        self._scalars.append(ScalarDecl(f"{name}.{len(self._scalars)}", U32))
        return self._scalars[-1]

    def add(self, part: Part) -> tuple[Body, list[BufferDecl]]:
        """A part's body and its unbound buffers, under their names in the whole."""
        program, prefix = part.program, f"s{len(self._programs)}."
        pairs = zip(program.bound_buffers, part.bindings, strict=True)
        names = {buffer.name: self.buffer(buffer, binding).name for buffer, binding in pairs}
        unbound = [buffer for buffer in program.buffers if not buffer.is_bound]
        names |= {buffer.name: fresh_name(buffer.name, self._taken) for buffer in unbound}
        unbound = [replace(buffer, name=names[buffer.name]) for buffer in unbound]
        self._unbound += unbound
        self._scalars += [ScalarDecl(prefix + each.name, each.dtype) for each in program.scalars]
        self._programs.append(program)
        return renamed(program.body, names, prefix), unbound

    def program(self, body: Sequence[Node], workgroup: tuple[int, int, int]) -> Program:
        """The whole, with this body."""
        functions = {each.name: each for part in self._programs for each in part.functions}
        return changed(
            Program((), workgroup, ()),
            buffers=(*(self._bound[binding] for binding in sorted(self._bound)), *self._unbound),
            workgroup=workgroup,
            body=tuple(body),
            scalars=tuple(self._scalars),
            name="+".join(dict.fromkeys(part.name for part in self._programs)) or "nothing",
            functions=tuple(functions.values()),
            lowered=Lowered(),
        )


def fused(steps: Sequence[Dispatch]) -> Dispatch:
    """One launch, of the first one's size, in which each lane runs all the steps in order."""
    bindings, labels = Bindings(), [step.label for step in steps]
    program = _fused(tuple(map(bindings.part, steps)))
    program = _with_equal_scalars(program, _equal_strides(steps))
    if len(labels) > _MOST_LABELS:
        labels[1:-1] = [f"{len(labels) - 2} more"]
    return replace(
        steps[0],
        program=program,
        views=tuple(bindings.views),
        scalars=tuple([value for step in steps for value in step.scalars]),
        label=" + ".join(labels),
        notes=("fused",) if len(steps) > 1 else (),
        log=next((step.log for step in steps if step.log), None),
    )


def _equal_strides(steps: Sequence[Dispatch]) -> tuple[tuple[int, int], ...]:
    """Pairs of places among all the steps' scalars: a stride, and an earlier one of its value."""
    firsts: dict[object, int] = {}
    pairs, start = [], 0
    for step in steps:
        for place in stride_scalars(step.program):
            key = step.scalars[place], step.program.scalars[place].dtype
            if (first := firsts.setdefault(key, start + place)) != start + place:
                pairs.append((start + place, first))
        start += len(step.scalars)
    return tuple(pairs)


@per_program
def _with_equal_scalars(program: Program, pairs: tuple[tuple[int, int], ...]) -> Program:
    reads = [scalar(each.name, each.dtype) for each in program.scalars]
    same = {reads[place]: reads[first] for place, first in pairs}
    return changed(program, body=substituted(program.body, same)) if same else program


@lru_cache(256)
def _fused(parts: tuple[Part, ...]) -> Program:
    whole, body, time = Whole(), list[Node](), 0
    for part in parts:
        own, _ = whole.add(part)
        can_fail = "record" in part.program.ops
        body += _later(own, number(time)) if can_fail else own
        time += can_fail
    return whole.program(body, parts[0].program.workgroup)


def _later(body: Body, delay: Expr) -> Body:
    """The body, with the time of each failure put off."""

    def on_node(node: Node) -> list[Node]:
        if node.op != "record":
            return [node]
        return [replace(node, args=(apply("add", delay, node.args[0]), *node.args[1:]))]

    return rewrite(body, None, on_node)


def repeated(
    step: Dispatch, rounds: int | View, first: int | View = 0, stride: int = 0
) -> Dispatch:
    """A launch that runs `rounds` of the step, from round `first + round_index * stride` on."""
    count = "the other rounds" if isinstance(rounds, View) else in_rounds(rounds)
    label = f"{count} in registers of [{step.label}]"
    scalars = (*step.scalars, rounds, first, stride)
    return replace(step, program=_repeated(step.program), scalars=scalars, label=label)


@per_program
def _repeated(program: Program) -> Program:
    names = [unused_name(program, name) for name in ("rounds", "first", "stride")]
    rounds, first, stride = map(scalar, names)
    counter = variable(unused_name(program, "round"))
    start = apply("add", first, apply("mul", _ROUND_INDEX, stride))
    body = substituted(program.body, {_ROUND_INDEX: apply("add", start, counter)})
    if times := [constant(node.args[0]) or 0 for node in statements(body) if node.op == "record"]:
        body = _later(body, apply("mul", counter, max(times) + 1))
    scalars = (*program.scalars, *(ScalarDecl(name, U32) for name in names))
    return changed(
        program, body=(Node.loop(counter.name, number(0), rounds, body),), scalars=scalars
    )
