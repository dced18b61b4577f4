"""Writes sums and totals as atomics on accumulators.

A thread in normal form first combines its own terms of a total. On a GPU it is also given more
lanes, and its subgroup combines theirs.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import count

from vyre_core.analysis.normal_form import unused_name
from vyre_core.analysis.uniformity import GIDS, LANE_COUNTS
from vyre_core.ir.declarations import BufferDecl, ScalarDecl
from vyre_core.ir.expr import Expr, typed
from vyre_core.ir.node import ROLLED, SUMS, TOTALS, Node, indices, statements
from vyre_core.ir.program import Program, changed, per_program
from vyre_core.ir.rewrite import Body, renamed, rewrite, rewritten, substituted
from vyre_core.ir.terms import U32, all_of, apply, cast, number, scalar, variable
from vyre_core.ir.types import DataType
from vyre_core.lower.accumulators import accumulators, together
from vyre_core.lower.extend import Remapped, is_normal
from vyre_core.lower.flatten import NOWHERE, checked_flat_index
from vyre_core.lower.halves import in_halves
from vyre_core.lower.totals import Combined, Exact
from vyre_core.plan.device import DeviceInfo, axes_of
from vyre_core.plan.plan import Dispatch
from vyre_core.sums.deposit import deposit, send
from vyre_core.sums.digits import Layout

# A thread pays for ending its totals as much as for some tens of terms. So past this many threads,
# which keep a GPU's memory busy, each does the work of several.
_ENOUGH_THREADS, _MOST_TURNS = 1 << 16, 16
_U64 = DataType.U64


def write_sums(step: Dispatch, device: DeviceInfo) -> Dispatch:
    """The launch with no sum or total. `finishing` gives the launches that complete it."""
    if step.program.ops.isdisjoint(SUMS | TOTALS):
        return step
    found, size = accumulators(step.origin or step, device), together(device)
    in_threads = (
        is_normal(step) and "f64" in device.capabilities and bool(TOTALS & step.program.ops)
    )
    in_subgroups = (
        in_threads and not device.cpu_cores and math.prod(step.program.workgroup) % size == 0
    )
    step = _in_fewer_threads(step) if in_subgroups else step
    layouts = tuple([(each.buffer, each.layout) for each in found])
    program = _written(step.program, layouts, in_threads, size if in_subgroups else 1)
    scratch = step.scratch
    if scratch and "atomics64" not in device.capabilities:
        program = in_halves(program)
        scratch = scratch._replace(shape=(2 * scratch.length,), dtype=U32)
    return replace(
        step,
        program=program,
        views=step.views + ((scratch,) if scratch else ()),
        scalars=(*step.scalars, *(size for each in found for size in each[2:])),
        notes=(*step.notes, "summed in subgroups") if in_subgroups else step.notes,
    )


def _in_fewer_threads(step: Dispatch) -> Dispatch:
    """The launch in threads that each take a run along its last axis, or nothing past its end.

    Neighbouring terms tend to be of one size, and so seldom fall outside what a thread can keep.
    """
    axes, lanes, limit = axes_of(step.lanes), [*step.lanes], (step.limit,) if step.limit else ()
    last, size = axes - 1, step.program.workgroup[axes - 1]
    share = min(-(-math.prod(lanes) // _ENOUGH_THREADS), _MOST_TURNS)
    lanes[last] = min(lanes[last], -(-lanes[last] // (share * size)) * size)
    return replace(
        step,
        program=_striding(step.program, axes, bool(limit)),
        views=step.views + limit,
        lanes=(lanes[0], lanes[1], lanes[2]),
        scalars=(*step.scalars, *step.lanes[:axes]),
        limit=None,
    )


@per_program
def _striding(program: Program, axes: int, has_limit: bool) -> Program:
    made, last = Remapped(program, axes, has_limit), axes - 1
    gid, threads, total = (cast(each[last], _U64) for each in (GIDS, LANE_COUNTS, made.counts))
    # Along x, the threads of a workgroup stay neighbours.
    apart, turn = 1 if last else program.workgroup[0], variable(made.name("turn"))
    share = apply("div", apply("add", total, apply("sub", threads, 1)), threads)
    before = apply("mul", apply("mul", apply("div", gid, apart), apart), share)
    first = apply("add", before, apply("rem", gid, apart))
    left = apply("div", apply("add", apply("sub", total, first), apart - 1), apart)
    values = dict(zip(LANE_COUNTS, made.counts, strict=True))
    values[GIDS[last]] = apply("add", cast(first, U32), apply("mul", turn, apart))
    turns = cast(apply("min", share, left), U32)
    loop = Node.loop(turn.name, number(0), turns, substituted(program.body, values))
    ends = [*zip(GIDS, made.counts, strict=True), (first, total), (gid, threads)]
    runs = all_of(apply("lt", *pair) for pair in ends)
    return made.program([Node.if_then(runs, [replace(loop, mode=ROLLED)])], program.workgroup)


@per_program
def _written(
    program: Program, layouts: tuple[tuple[str, Layout], ...], in_threads: bool, subgroup: int
) -> Program:
    return _Writer(program, dict(layouts), subgroup).program(in_threads)


class _Writer:
    def __init__(self, program: Program, layouts: dict[str, Layout], subgroup: int) -> None:
        self._program, self._layouts, self._subgroup = program, layouts, subgroup
        prefix = unused_name(program, "sum")
        self._names = (f"{prefix}{place}" for place in count())
        self._words = BufferDecl.read_write(f"{prefix}s", program._next_binding, DataType.U64)
        self._sizes = {
            name: [scalar(f"{prefix}.{name}.{size}") for size in ("start", "cells", "copies")]
            for name in layouts
        }
        nodes = list(statements(program.body))
        self._values = {node.name: node.args[0] for node in nodes if node.op == "let"}
        # For each buffer with totals, one of them at each flat index.
        self._totals: dict[str, dict[Expr, Node]] = {}
        for node in nodes:
            if node.op in TOTALS:
                self._totals.setdefault(node.name, {})[self._place(node)] = node

    def program(self, in_threads: bool) -> Program:
        program, totals = self._program, self._totals if in_threads else {}
        kept = {(n, at): self._kept(node) for n in totals for at, node in totals[n].items()}

        def on_node(node: Node) -> list[Node]:
            if node.op in TOTALS and in_threads:
                return kept[node.name, self._place(node)].add(node.args[-1])
            return self._flush(node, node.args[-1]) if node.op in SUMS | TOTALS else [node]

        body = (
            *(node for each in kept.values() for node in each.start()),
            *rewrite(program.body, None, on_node),
            *(node for each in kept.values() for node in each.end()),
        )
        added = [ScalarDecl(size.name, U32) for sizes in self._sizes.values() for size in sizes]
        buffers = program.buffers + (self._words,) * bool(added)
        return changed(program, body=body, buffers=buffers, scalars=(*program.scalars, *added))

    def _index(self, node: Node) -> tuple[Expr, ...]:
        """A total's index is the same everywhere, and so can do without variables."""
        return self._resolved(indices(node)) if node.op in TOTALS else indices(node)

    def _resolved(self, roots: Sequence[Expr]) -> tuple[Expr, ...]:
        return rewritten(
            roots, lambda e: self._resolved([self._values[e.name]])[0] if e.op == "var" else e
        )

    def _place(self, node: Node) -> Expr:
        return checked_flat_index(self._program, node.name, self._index(node))

    def _kept(self, node: Node) -> Combined | Exact:
        dtype, flush = node.args[-1].dtype, partial(self._flush, node)
        if node.name in self._layouts:
            return Exact(dtype, self._names, flush, partial(self._send, node))
        return Combined(
            node.op.partition("_")[2] or "add", dtype, self._names, flush, self._subgroup
        )

    def _flush(self, node: Node, term: Expr) -> list[Node]:
        """Combine a value into a statement's element, or into its accumulator."""
        # A term may be a subgroup operation, which every lane must reach.
        x, place = variable(next(self._names), term.dtype), variable(next(self._names))
        if node.name not in self._layouts:
            return [Node.let(x.name, term), *self._atomic(node, x)]
        of, (at, stride) = self._layouts[node.name], self._accumulator(node, place)
        added: Body = (Node.atomic("add", self._words.name, at, cast(x, _U64)),)
        if of.dtype.is_float:
            added = self._inlined(deposit(of, x.dtype), [at, stride, place, x])
        if of.is_total:  # It is seldom run, and may be written out many times.
            added = rewrite(
                added, None, lambda n: [replace(n, mode=ROLLED) if n.op == "loop" else n]
            )
        return [Node.let(x.name, term), *self._if_inside(node, place, added)]

    def _send(self, node: Node, kept: Sequence[Expr]) -> list[Node]:
        code, place = send(self._layouts[node.name], self._subgroup), variable(next(self._names))
        at, _ = self._accumulator(node, place)
        return self._if_inside(node, place, self._inlined(code, [at, place, *kept]))

    def _if_inside(self, node: Node, place: Expr, body: Body) -> list[Node]:
        inside = Node.if_then(apply("ne", place, NOWHERE), body)
        return [Node.let(place.name, self._place(node)), inside]

    def _accumulator(self, node: Node, place: Expr) -> tuple[Expr, Expr]:
        """The first word of this thread's copy, and the distance between its words."""
        of, (start, cells, copies) = self._layouts[node.name], self._sizes[node.name]
        along_x = apply("div", GIDS[0], self._subgroup) if of.is_total else GIDS[0]
        thread = apply("add", apply("add", along_x, GIDS[1]), GIDS[2])
        copy = apply("bitand", thread, apply("sub", copies, 1))
        if of.is_total:
            cell = apply("add", apply("mul", self._slot(node), copies), copy)
            return apply("add", start, apply("mul", cell, of.pitch)), number(1)
        cell = apply("add", apply("mul", apply("mul", copy, of.words), cells), place)
        return apply("add", start, cell), cells

    def _atomic(self, node: Node, x: Expr) -> list[Node]:
        op, index = node.op.partition("_")[2] or "add", self._index(node)
        combine = Node.atomic(op, node.name, index, x)
        if op == "add":
            return [combine]
        # Most values change nothing, and a look is quicker than an atomic that many wait for.
        seen = variable(next(self._names), x.dtype)
        old, new = (typed("bitcast", x.dtype.unsigned, (v,)) for v in (seen, apply(op, seen, x)))
        look = Node.atomic("load", node.name, index, result=seen.name)
        return [look, Node.if_then(apply("ne", old, new), [combine])]

    def _slot(self, node: Node) -> Expr:
        """A total's accumulator. Indices that turn out to be equal share one."""
        slots: dict[Expr, Expr] = {}
        taken, wanted = number(0), self._place(node)
        for place in self._totals[node.name]:
            slot, is_new = taken, all_of(apply("ne", place, other) for other in slots)
            for other, its in slots.items():
                slot = apply("select", apply("eq", place, other), its, slot)
            slots[place], taken = slot, apply("add", taken, cast(is_new, U32))
        return slots[wanted]

    def _inlined(self, code: Program, arguments: Sequence[Expr]) -> Body:
        prefix = f"{next(self._names)}."
        body = renamed(code.body, {code.buffers[0].name: self._words.name}, prefix, scalars="")
        given = (scalar(each.name, each.dtype) for each in code.scalars)
        return substituted(body, dict(zip(given, arguments, strict=True)))
