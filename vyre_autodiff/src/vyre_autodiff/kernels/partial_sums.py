"""The adjoint of an element that many lanes load, as in a matrix product or a sum over all pairs.

A scatter would pay for every term. Here a thread adds up the terms of many lanes for one element,
and scatters only that sum. Which terms it takes depends on shapes alone, so the bits do too.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from vyre_autodiff.kernels.effects import Buffer, Carried, Effect, Loop, Write, all_effects
from vyre_autodiff.kernels.programs import Generated, Lanes
from vyre_autodiff.kernels.replay import Replay
from vyre_autodiff.kernels.values import I32, Index, Region, Value, operands_first

# The terms that a thread adds up.
_FEWEST_TERMS, _MOST_TERMS = 8, 128
# Lanes along x fill a processor's vector from this many on. Every device has room for these on y.
_WIDE, _MOST_ROWS = 16, 1 << 15


class _Term(NamedTuple):
    """A `value` for an element, as a function of axes: a lane's places and its loops' counters."""

    buffer: Buffer
    element: Index
    value: Value


class _Plan(NamedTuple):
    """A thread goes `along` one of the `axes`. The first of them lies along x."""

    axes: Index
    along: Value


class PartialSums:
    """Takes sums from a reversed kernel. That must then make the `stores`, before the launches."""

    def __init__(self, replay: Replay) -> None:
        self._replay, self._graph = replay, replay.graph
        self._regions = dict(all_effects(replay.graph.top))
        self._places = tuple([each for each in replay.places if not each.is_uniform])
        self._counters: dict[Loop, Value] = {}
        self._resolved: dict[Value, Value] = {}
        self._staged: dict[Value, Value] = {}
        self._terms: dict[_Plan, list[_Term]] = defaultdict(list)
        self.stores: list[Write] = []

    def takes(self, write: Write) -> bool:
        """Whether it will make this sum."""
        graph, loops = self._graph, _loops_around(self._regions[write])
        # A thread goes through every lane, so each must run the whole of each loop.
        if any(not 0 < (each.trips.constant or 0) < 1 << 30 for each in loops):
            return False
        counters, value = [*map(self._counter, loops)], write.value
        if write.when is not graph.apply("ne", value, 0):
            value = graph.apply("select", write.when, value, 0)
        value, *index = (graph.rebuilt(each, self._resolved) for each in (value, *write.index))
        inner = {each for each in _roots([value]) if each.region is not graph.top}
        plan = _planned((*self._places, *counters), index)
        if plan is None or not inner | _roots(index) <= set(counters):
            return False
        self._stage(value)
        self._terms[plan].append(_Term(write.buffer, tuple(index), value))
        return True

    def _counter(self, loop: Loop) -> Value:
        """The axis of a reversed loop. Its variables that never change are resolved on the way."""
        if loop not in self._counters:
            graph = self._graph
            counter = self._counters[loop] = graph.counter(loop.trips.high, loop.body)
            assert loop.countdown is not None
            self._resolved[loop.countdown] = graph.cast(counter, loop.countdown.dtype)
            for each in (each for each in loop.carried if each.next is each.inside):
                self._resolved[each.inside] = graph.rebuilt(each.first, self._resolved)
        return self._counters[loop]

    def _stage(self, term: Value) -> None:
        """Have each lane store what the term cannot compute again, or would for every iteration."""
        graph, top, replay = self._graph, self._graph.top, self._replay
        outer = {a for v in operands_first([term]) if v.region is not top for a in v.args}
        wanted = [v for v in operands_first([term]) if v in outer and v.region is top]
        wanted = [v for v in wanted if not v.is_uniform and _is_computed(v)]
        wanted += (v for v in operands_first([term], wanted) if v.op == "root" and v.region is top)
        for value in (each for each in wanted if each not in self._staged):
            buffer = Buffer("staged", len(self._staged), replay.setting.lanes[::-1], value.dtype)
            self._staged[value] = replay.programs.load(buffer, replay.places[::-1])
            self.stores.append(Write(0, "store", buffer, replay.places[::-1], value, graph.true))

    def launches(self, name: str) -> list[Generated]:
        """Those that make the sums that it has taken."""
        return [self._launch(name, plan, terms) for plan, terms in self._terms.items()]

    def _launch(self, name: str, plan: _Plan, terms: Sequence[_Term]) -> Generated:
        graph, apply, length = self._graph, self._graph.apply, plan.along.high + 1
        lanes, at, is_needed = self._threads(plan)
        shares, body = _threads_along(plan.along, plan.along), Region(1)
        trips = -(-length // shares)
        loop = body.loop = Loop(
            graph.top, body, graph.counter(trips, body), graph.number(trips, I32)
        )
        at[plan.along] = apply("add", apply("mul", loop.counter, shares), at[plan.along])
        is_inside, done = apply("lt", at[plan.along], length), dict(at)
        done |= {value: graph.rebuilt(load, at) for value, load in self._staged.items()}
        values: dict[tuple[Buffer, Index], Value] = {}
        for buffer, index, term in terms:
            key, value = (buffer, index), graph.rebuilt(term, done)
            values[key] = apply("add", values[key], value) if key in values else value
        effects: list[Effect] = [loop]
        for (buffer, index), value in values.items():
            inside, last = (graph.root(value.dtype, each) for each in (body, graph.top))
            total = apply("add", inside, apply("select", is_inside, value, 0))
            loop.carried.append(Carried(graph.number(0, value.dtype), inside, total, last))
            element = tuple([graph.rebuilt(each, at) for each in index])
            when = apply("and_", is_needed, apply("ne", last, 0))
            effects.append(Write(0, "sum", buffer, element, last, when))
        return self._replay.programs.of_own_effects(name, lanes, effects)

    def _threads(self, plan: _Plan) -> tuple[Lanes, dict[Value, Value], Value]:
        """Their numbers, a thread's place on each axis, and whether it has one."""
        graph, apply = self._graph, self._graph.apply
        first, *others = (_threads_along(axis, plan.along) for axis in plan.axes)
        rows = math.prod(others)
        layers = -(-rows // _MOST_ROWS)
        lanes = first, -(-rows // layers), layers
        x, y, z = (graph.place(*each) for each in enumerate(lanes))
        row = apply("add", apply("mul", z, lanes[1]), y)
        at, is_needed = {plan.axes[0]: x}, apply("lt", row, rows)
        for axis, count in zip(plan.axes[1:], others, strict=True):
            at[axis], row = apply("rem", row, count), apply("div", row, count)
        return lanes, at, is_needed


def _planned(axes: Index, index: Sequence[Value]) -> _Plan | None:
    """There is one if the index stays the same along an axis that is long enough."""
    moving = [each for at in reversed(index) for each in operands_first([at]) if each in axes]
    still = [each for each in axes if each not in moving and each.high + 1 >= _FEWEST_TERMS]
    if not still:
        return None
    along = max(reversed(still), key=lambda axis: min(axis.high + 1, _MOST_TERMS))
    first = max([*moving, *axes], key=lambda axis: min(_threads_along(axis, along), _WIDE))
    others = [each for each in axes if each is not first]
    rows = math.prod(_threads_along(each, along) for each in others)
    fits = rows < 1 << 30 and all(each.high < 1 << 30 for each in axes)
    return _Plan((first, *others), along) if fits else None


def _threads_along(axis: Value, summed: Value) -> int:
    return -(-(axis.high + 1) // (_MOST_TERMS if axis is summed else 1))


def _loops_around(region: Region) -> list[Loop]:
    """The outermost first."""
    return [*_loops_around(region.loop.outer), region.loop] if region.loop else []


def _roots(values: Iterable[Value]) -> set[Value]:
    return {each for each in operands_first(values) if each.op == "root"}


def _is_computed(value: Value) -> bool:
    """Whether it takes more than loads and their indices."""
    parts = operands_first([value])
    return any(v.op == "root" or (v.dtype.is_float and v.args and v.op != "load") for v in parts)
