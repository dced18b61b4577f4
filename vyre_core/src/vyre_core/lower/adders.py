"""The statements that take a term to its accumulator, or to its element."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from vyre_core.analysis.normal_form import unused_name
from vyre_core.analysis.uniformity import GIDS
from vyre_core.ir.declarations import BufferDecl, ScalarDecl
from vyre_core.ir.expr import Expr, typed
from vyre_core.ir.node import ROLLED, TOTALS, Node, indices, statements
from vyre_core.ir.program import Program
from vyre_core.ir.rewrite import Body, renamed, rewrite, rewritten, substituted
from vyre_core.ir.terms import U32, all_of, apply, cast, number, scalar, variable
from vyre_core.ir.types import DataType
from vyre_core.lower.flatten import NOWHERE, checked_flat_index
from vyre_core.lower.private import THREAD, without_checks
from vyre_core.lower.totals import Combined, Exact
from vyre_core.sums.deposit import deposit, send
from vyre_core.sums.digits import Layout
from vyre_core.sums.private import private_deposit

_U64 = DataType.U64


class Scratch:
    """What a program gains for the accumulators that have these `layouts`.

    Those are the buffer of `words`, and for each summed buffer the `sizes` of its `Accumulators`.
    """

    def __init__(self, program: Program, layouts: Mapping[str, Layout], binding: int) -> None:
        self.program, self.layouts = program, layouts
        self.prefix = unused_name(program, "sum")
        self.words = BufferDecl.read_write(f"{self.prefix}s", binding, _U64)
        self.sizes = {
            name: [scalar(f"{self.prefix}.{name}.{size}") for size in ("start", "cells", "copies")]
            for name in layouts
        }

    @property
    def buffers(self) -> tuple[BufferDecl, ...]:
        """The further ones."""
        return (self.words,) if self.layouts else ()

    @property
    def scalars(self) -> list[ScalarDecl]:
        """The further ones."""
        return [ScalarDecl(size.name, U32) for sizes in self.sizes.values() for size in sizes]


class Adders:
    """For the sums of a body. A buffer's totals take the accumulators from its `first` on.

    If the threads of a `subgroup` of that size keep their totals, they do so from `start` to `end`.
    """

    def __init__(
        self,
        scratch: Scratch,
        body: Sequence[Node],
        names: Iterator[str],
        subgroup: int | None,
        first: Mapping[str, Expr] | None = None,
    ) -> None:
        self._program, self._layouts, self._sizes = scratch.program, scratch.layouts, scratch.sizes
        self._words, self._names, self._first = scratch.words, names, first or {}
        self._subgroup, nodes = subgroup or 1, list(statements(body))
        self._values = {node.name: node.args[0] for node in nodes if node.op == "let"}
        # For each buffer with totals, one of them at each flat index.
        self._totals: dict[str, dict[Expr, Node]] = {}
        for node in nodes:
            if node.op in TOTALS:
                self._totals.setdefault(node.name, {})[self._place(node)] = node
        totals = self._totals if subgroup else {}
        self._held = {(n, at): self._kept(node) for n in totals for at, node in totals[n].items()}

    def start(self) -> list[Node]:
        """Declare what a thread keeps."""
        return [node for each in self._held.values() for node in each.start()]

    def add(self, node: Node) -> list[Node]:
        """What stands for a sum or a total."""
        if node.op in TOTALS and self._held:
            return self._held[node.name, self._place(node)].add(node.args[-1])
        return self._flush(node, node.args[-1])

    def end(self) -> list[Node]:
        """Send what the threads have kept to memory. All those of a subgroup must get here."""
        return [node for each in self._held.values() for node in each.end()]

    def _index(self, node: Node) -> tuple[Expr, ...]:
        """A total's index is the same everywhere, and so can do without variables."""
        return self._resolved(indices(node)) if node.op in TOTALS else indices(node)

    def _resolved(self, roots: Sequence[Expr]) -> tuple[Expr, ...]:
        def on_expr(expr: Expr) -> Expr:
            is_known = expr.op == "var" and expr.name in self._values
            return self._resolved([self._values[expr.name]])[0] if is_known else expr

        return rewritten(roots, on_expr)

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
        code = private_deposit(of) if of.is_private else deposit(of, x.dtype)
        added = self._inlined(code, [at, stride, place, x])
        added = without_checks(added, self._words.name) if of.is_private else added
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
        if of.is_hashed:
            return start, cells
        along_x = apply("div", GIDS[0], self._subgroup) if of.is_total else GIDS[0]
        thread = apply("add", apply("add", along_x, GIDS[1]), GIDS[2])
        copy = THREAD if of.is_private else apply("bitand", thread, apply("sub", copies, 1))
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
        taken, wanted = self._first.get(node.name, number(0)), self._place(node)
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
