"""The chain rule: walks values and effects backwards, and adds those that carry the adjoints."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator
from typing import Protocol

from vyre_autodiff.kernels.effects import Buffer, Carried, Effect, Loop, Read, Write
from vyre_autodiff.kernels.library import KNOWN_CALLS, partials_of
from vyre_autodiff.kernels.trace import Scalars, Tracer
from vyre_autodiff.kernels.values import Graph, Index, Region, Value, operands_first


class Adjoints(Protocol):
    """Where the adjoints of memory and of scalars are kept."""

    def take(self, write: Write, index: Index, when: Value, region: Region) -> Value | None:
        """The adjoint of what was written, if it has one. An overwritten element's becomes 0."""

    def give(self, source: Value | Buffer, index: Index, term: Value, region: Region) -> None:
        """Add to the adjoint of a load or a scalar, or of what was read from a buffer."""

    def index_of(self, value: Value) -> Index:
        """The element that a load or a scalar stands for."""


class Reverser:
    """Reverses the effects of a region, into the region `target`.

    A loop's body has a reverser of its own, inside that of the region around it.
    """

    def __init__(
        self,
        graph: Graph,
        adjoints: Adjoints,
        region: Region,
        target: Region,
        around: Reverser | None = None,
    ) -> None:
        self._graph, self._adjoints, self._around = graph, adjoints, around
        self._region, self._target = region, target
        self._terms: dict[Value, Value] = {}
        self._waiting: list[tuple[int, Value]] = []
        self._recomputed: dict[Value, Value] = {}

    def run(self, effects: list[Effect]) -> None:
        """Afterwards only roots, and the values of outer regions, have adjoints left."""
        for effect in reversed(effects):
            self._pass_on(effect.serial)
            if isinstance(effect, Loop):
                self._loop(effect)
            elif isinstance(effect, Read):
                if term := self._terms.pop(effect.result, None):
                    self._adjoints.give(
                        effect.buffer, self._index(effect.index), term, self._target
                    )
            else:
                index, when = self._index(effect.index), self._primal(effect.when)
                self._add(effect.value, self._adjoints.take(effect, index, when, self._target))
        self._pass_on(-1)

    def _primal(self, value: Value) -> Value:
        """A forward value where the reverse needs it. A loop computes it again from its roots."""
        if self._around is None:
            return value
        done = self._recomputed
        for each in operands_first([value], done):
            if each.region is not self._region:
                done[each] = self._around._primal(each)
            elif each.op == "root":
                done[each] = self._graph.root(each.dtype, self._target)
                self._target.loop.popped[done[each]] = each
            else:
                done[each] = self._graph.with_operands(each, tuple([done[a] for a in each.args]))
        return done[value]

    def _index(self, index: Index) -> Index:
        return tuple(map(self._primal, index))

    def _add(self, value: Value, term: Value | None) -> None:
        if term is None or not value.is_varied:
            return
        if value in self._terms:
            term = self._joined(self._terms[value], term)
        elif value.region is self._region and value.op != "root":
            heapq.heappush(self._waiting, (-value.serial, value))
        self._terms[value] = term

    def _joined(self, total: Value, term: Value) -> Value:
        """Their sum. The shares of an adjoint that two arms of a branch got make it whole again."""
        earlier, latest = total.args if total.op == "add" else (None, total)
        if latest.op == term.op == "select" and latest.args[0] is term.args[0]:
            zero = self._graph.number(0, term.dtype)
            if zero in (arms := latest.args[1:]) and arms == term.args[:0:-1]:
                whole = arms[arms[0] is zero]
                return self._joined(earlier, whole) if earlier else whole
        return self._graph.apply("add", total, term)

    def _pass_on(self, serial: int) -> None:
        """Hand the adjoints of all later values to their operands."""
        while self._waiting and -self._waiting[0][0] > serial:
            _, value = heapq.heappop(self._waiting)
            adjoint = self._terms.pop(value)
            if value.op in ("load", "scalar"):
                index = self._index(self._adjoints.index_of(value))
                self._adjoints.give(value, index, adjoint, self._target)
            else:
                for operand, term in zip(value.args, self._shares(value, adjoint), strict=True):
                    self._add(operand, term)

    def _shares(self, value: Value, adjoint: Value) -> Iterator[Value | None]:
        """What each operand gets."""
        graph, apply, args = self._graph, self._graph.apply, self._index(value.args)
        if value.op == "cast":
            yield graph.cast(adjoint, args[0].dtype)
        elif value.op == "select":
            yield from (
                None,
                apply("select", args[0], adjoint, 0),
                apply("select", args[0], 0, adjoint),
            )
        elif value.op in ("min", "max"):
            wins, half = "lt" if value.op == "min" else "gt", apply("mul", adjoint, 0.5)
            for own, other in (args, args[::-1]):
                share = apply("select", apply(wins, own, other), adjoint, half)
                yield apply("select", apply(wins, other, own), 0, share)
        else:
            name = value.name.rpartition("_")[0] if value.op == "call" else value.op
            program = partials_of(name, value.dtype, len(args))
            given = Scalars(program, args)
            Tracer(graph, program, given, KNOWN_CALLS, self._target, graph.true).run()
            yield from (self._scaled(adjoint, partial) for partial in given.stored)

    def _scaled(self, adjoint: Value, partial: Value) -> Value | None:
        apply = self._graph.apply
        factor = (
            float(partial.dtype.from_bits(partial.bits)) if partial.op == "literal" else math.nan
        )
        if factor in (0, 1, -1):
            return None if factor == 0 else adjoint if factor == 1 else apply("neg", adjoint)
        product = apply("mul", adjoint, partial)
        # What the result does not depend on may be anything, as it may in an untaken branch.
        return (
            product
            if math.isfinite(factor)
            else apply("select", apply("eq", adjoint, 0), 0, product)
        )

    def _loop(self, forward: Loop) -> None:
        graph, body = self._graph, Region(self._target.depth + 1)
        trips, counter = self._primal(forward.trips), graph.root(forward.counter.dtype, body)
        loop = body.loop = Loop(self._target, body, counter, trips, reverses=forward)
        inner = Reverser(graph, self._adjoints, forward.body, body, self)
        loop.countdown = graph.apply("sub", graph.apply("sub", trips, 1), counter)
        inner._recomputed[forward.counter] = loop.countdown
        varied = {c: graph.root(c.last.dtype, body) for c in forward.carried if c.last.is_varied}
        for carried, adjoint in varied.items():
            inner._add(carried.next, adjoint)
        inner.run(forward.body.effects)

        def carry(receiver: Value, first: Value | None, inside: Value, then: Value | None) -> None:
            zero, last = graph.number(0, inside.dtype), graph.root(inside.dtype, self._target)
            loop.carried.append(Carried(first or zero, inside, then or zero, last))
            self._add(receiver, first if then is inside else last)

        for each, adjoint in varied.items():
            before = self._terms.pop(each.last, None)
            carry(each.first, before, adjoint, inner._terms.pop(each.inside, None))
        for outer, term in inner._terms.items():
            total = graph.root(term.dtype, body)
            carry(outer, None, total, graph.apply("add", total, term))
        self._target.effects.append(loop)
