"""Spells values and effects as the statements of a program."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count

from vyre_autodiff.kernels.effects import Buffer, Carried, Effect, Loop, Read
from vyre_autodiff.kernels.liveness import Item
from vyre_autodiff.kernels.stack import Stack
from vyre_autodiff.kernels.values import Graph, Region, Value, operands_first
from vyre_core import DataType, Expr, Node

# An integer expression with more parts gets a variable. Smaller ones stay whole for analysis.
_MOST_PARTS = 24


class Writer:
    """Writes the effects that are `live`. `places` are the lane's along x, y and z, as u32.

    `pushes` has the values that each loop puts on the `stack`.
    """

    def __init__(
        self,
        graph: Graph,
        live: set[Item],
        places: Sequence[Expr],
        stack: Stack,
        pushes: Mapping[Loop, Sequence[Value]],
    ) -> None:
        self._live, self._places, self._stack, self._pushes = live, places, stack, pushes
        self._blocks: dict[Region, list[Node]] = {graph.top: []}
        self._exprs: dict[Value, Expr] = {}
        self._parts: dict[Value, int] = {}
        self._names = (f"v{serial}" for serial in count())
        self._top = graph.top
        self.scalars: dict[str, DataType] = {}
        self.loaded: set[str] = set()
        self.written: dict[str, Buffer] = {}
        self.calls: dict[str, None] = {}

    def body(self, effects: Sequence[Effect]) -> list[Node]:
        """The statements of a kernel's effects."""
        self._effects(effects, self._top)
        return self._blocks[self._top]

    def _effects(self, effects: Sequence[Effect], region: Region) -> None:
        # A store that was only remembered comes late, and the loads of all such come before them.
        late = [e for e in effects if e in self._live and not isinstance(e, Loop | Read)]
        for store in late if not any(isinstance(e, Loop | Read) for e in effects) else ():
            for value in (*store.index, store.value, store.when):
                self._expr(value)
        for effect in filter(self._live.__contains__, effects):
            if isinstance(effect, Loop):
                self._loop(effect)
                continue
            name, index = effect.buffer.name, tuple(map(self._expr, effect.index))
            if isinstance(effect, Read):
                self.loaded.add(name)
                self._let(effect.result, Expr.literal(0, effect.result.dtype))
                node = Node.assign(self._exprs[effect.result].name, Expr.load(name, index))
            else:
                self.written[name] = effect.buffer
                node = Node(effect.op, name, (*index, self._expr(effect.value)))
            is_sure = effect.when.constant == 1
            node = node if is_sure else Node.if_then(self._expr(effect.when), [node])
            self._blocks[region].append(node)

    def _let(self, value: Value, expr: Expr) -> None:
        name = next(self._names)
        self._blocks[value.region].append(Node.let(name, expr))
        self._exprs[value] = Expr.var(name)

    def _expr(self, root: Value) -> Expr:
        """Any statements that it needs go to the ends of their own regions so far."""
        for value in operands_first([root], self._exprs):
            args = tuple([self._exprs[arg] for arg in value.args])
            parts = 1 + sum(self._parts.get(arg, 1) for arg in value.args)
            if value.op == "call":
                self.calls[value.name], name = None, next(self._names)
                self._blocks[value.region].append(Node("call", value.name, args, result=name))
                self._exprs[value] = Expr.var(name)
            elif args and (value.dtype.is_float or value.op == "load" or parts > _MOST_PARTS):
                self._let(value, self._spelled(value, args))
            else:
                self._exprs[value], self._parts[value] = self._spelled(value, args), parts
        return self._exprs[root]

    def _spelled(self, value: Value, args: tuple[Expr, ...]) -> Expr:
        if value.op == "literal":
            return replace(Expr.literal(0, value.dtype), bits=value.bits)
        if value.op == "place":
            return Expr.cast(self._places["xyz".index(value.name)], value.dtype)
        if value.op in ("cast", "bitcast"):
            made: Expr = getattr(Expr, value.op)(*args, value.dtype)
            return made
        if value.op == "scalar":
            self.scalars[value.name] = value.dtype
        elif value.op == "load":
            self.loaded.add(value.name)
        return Expr(value.op, args, value.name)

    def _loop(self, loop: Loop) -> None:
        outer, body = self._blocks[loop.outer], self._blocks.setdefault(loop.body, [])
        carried = [each for each in loop.carried if each in self._live]
        if loop.goes_on:
            carried.append(loop.goes_on)
        names = {each: self._declared(each, outer) for each in carried}
        counter, dtype = next(self._names), loop.counter.dtype
        trips = Expr.var(counter) if loop.goes_on else self._expr(loop.trips)
        self._exprs[loop.counter] = Expr.var(counter)
        if loop.reverses in self._pushes:
            roots = [root for root in loop.popped if root in self._live]
            for root in reversed(roots):
                self._let(root, self._stack.pop(root.dtype, body))
        self._effects(loop.body.effects, loop.body)
        for value in self._pushes.get(loop, ()):
            self._stack.push(partial(self._expr, value), value.dtype, body)
        ends = [Node.assign(names[each], self._expr(each.next)) for each in carried]
        if loop.goes_on:
            ends.append(Node.assign(counter, Expr.add(trips, Expr.literal(1, dtype))))
            outer.append(Node.let(counter, Expr.literal(0, dtype)))
            # The ends may be written in terms of the counter, which so changes last.
            outer.append(Node.while_(Expr.var(names[loop.goes_on]), [*body, *ends]))
            self._exprs[loop.trips] = trips
        else:
            outer.append(Node.loop(counter, Expr.literal(0, dtype), trips, [*body, *ends]))
        self._exprs |= {e.last: Expr.var(names[e]) for e in carried if e is not loop.goes_on}

    def _declared(self, carried: Carried, outer: list[Node]) -> str:
        first, name = self._expr(carried.first), next(self._names)
        outer.append(Node.let(name, first))
        self._let(carried.inside, Expr.var(name))
        return name
