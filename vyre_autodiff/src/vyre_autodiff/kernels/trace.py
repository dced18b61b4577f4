"""Reads a program's statements into values and effects."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Protocol

from vyre_autodiff.kernels.effects import Carried, Loop
from vyre_autodiff.kernels.values import U32, U64, Graph, Index, Region, Value
from vyre_core import Expr, Node, Program
from vyre_core.plugin import indices, statements, walk

# A loop of constant length is written out if it is this short, and holds this few nodes in all.
_MOST_TRIPS, _MOST_NODES = 32, 1500
# Variables that say whether the lane has jumped. No program can have these names.
_RETURN, _BREAK, _CONTINUE = ("return",), ("break",), ("continue",)

_Variables = dict[str | tuple[str], Value]


class Surroundings(Protocol):
    """What lies outside a body."""

    def leaf(self, expr: Expr) -> Value:
        """A scalar, a size or a lane value."""

    def load(self, name: str, index: Index, when: Value, region: Region) -> Value:
        """An element of a buffer."""

    def write(self, node: Node, index: Index, value: Value, when: Value, region: Region) -> None:
        """A store, a sum or an atomic."""


class Scalars:
    """The surroundings of a function: its arguments, and a list of what it stores."""

    def __init__(self, program: Program, arguments: Sequence[Value]) -> None:
        self._values = dict(zip((each.name for each in program.scalars), arguments, strict=False))
        self.stored: list[Value] = []

    def leaf(self, expr: Expr) -> Value:
        """See `Surroundings`."""
        return self._values[expr.name]

    def load(self, name: str, index: Index, when: Value, region: Region) -> Value:
        """A function has no memory."""
        raise KeyError(name)

    def write(self, node: Node, index: Index, value: Value, when: Value, region: Region) -> None:
        """See `Surroundings`."""
        self.stored.append(value)


class Tracer:
    """Traces a program into a `region`, for the lanes on a `path`.

    Calls of the functions that are `kept` stay calls. Checks and prints are left out.
    """

    def __init__(
        self,
        graph: Graph,
        program: Program,
        surroundings: Surroundings,
        kept: Container[str],
        region: Region,
        path: Value,
    ) -> None:
        self._graph, self._surroundings, self._kept = graph, surroundings, kept
        self._functions = {function.name: function for function in program.functions}
        self._region, self._path, self._copies = region, path, 1
        self._variables: _Variables = dict.fromkeys((_RETURN, _BREAK, _CONTINUE), graph.false)
        self._body = program.body

    def run(self) -> Mapping[str | tuple[str], Value]:
        """Trace the body, and give its variables as they end."""
        for node in self._body:
            self._statement(node)
        return self._variables

    @property
    def _has_jumped(self) -> Value:
        return self._graph.apply("or_", self._variables[_BREAK], self._variables[_CONTINUE])

    @property
    def _is_running(self) -> Value:
        graph = self._graph
        stopped = (self._has_jumped, self._variables[_RETURN])
        return graph.all_of([self._path, *(graph.apply("not_", each) for each in stopped)])

    def _values(self, exprs: Sequence[Expr]) -> Index:
        graph, done = self._graph, dict[Expr, Value]()
        for expr in walk(exprs):
            args = tuple([done[arg] for arg in expr.args])
            if expr.op == "literal":
                done[expr] = graph.literal(expr.bits, expr.dtype)
            elif expr.op == "var":
                done[expr] = self._variables[expr.name]
            elif expr.op == "load":
                done[expr] = self._surroundings.load(
                    expr.name, args, self._is_running, self._region
                )
            elif expr.op in ("cast", "bitcast"):
                done[expr] = graph.cast(args[0], expr.dtype, expr.op)
            else:
                done[expr] = graph.apply(expr.op, *args) if args else self._surroundings.leaf(expr)
        return tuple([done[expr] for expr in exprs])

    def _block(self, nodes: Sequence[Node]) -> None:
        outer = list(self._variables)
        for node in nodes:
            self._statement(node)
        self._variables = {name: self._variables[name] for name in outer}

    def _statement(self, node: Node) -> None:
        graph, variables = self._graph, self._variables
        if node.op in ("print", "fail", "fail_index"):
            return
        args = self._values(node.args)
        if node.op == "let":
            variables[node.name] = args[0]
        elif node.op == "assign":
            variables[node.name] = graph.apply(
                "select", self._has_jumped, variables[node.name], *args
            )
        elif node.op == "call":
            variables[str(node.result)] = self._call(self._functions[node.name], args)
        elif node.op in ("return", "break", "continue"):
            is_reached = graph.apply("not_", self._has_jumped)
            variables[node.op,] = graph.apply("or_", variables[node.op,], is_reached)
        elif node.op == "if":
            self._branch(args[0], *(partial(self._block, block) for block in node.blocks))
        elif node.op in ("loop", "while"):
            is_reached = graph.apply("not_", self._has_jumped)
            self._branch(is_reached, lambda: self._loop(node, args), lambda: None)
        elif (when := self._is_running) is not graph.false:
            index = args[: len(indices(node))]
            self._surroundings.write(node, index, args[-1], when, self._region)

    def _call(self, function: Program, args: Index) -> Value:
        if function.name in self._kept:
            return self._graph.call(function, args)
        given = Scalars(function, args)
        inner = Tracer(self._graph, function, given, (), self._region, self._is_running)
        return inner.run()[function.body[-1].name]

    def _branch(self, condition: Value, *arms: Callable[[], None]) -> None:
        graph, before, path, ends = self._graph, self._variables, self._path, []
        for arm, holds in zip(arms, (condition, graph.apply("not_", condition)), strict=True):
            self._variables, self._path = dict(before), graph.apply("and_", path, holds)
            if holds is not graph.false:
                arm()
            ends.append(self._variables)
        self._path, (then, otherwise) = path, ends
        self._variables = {
            n: graph.apply("select", condition, then[n], otherwise[n]) for n in before
        }

    def _loop(self, node: Node, args: Index) -> None:
        graph, (body,) = self._graph, node.blocks
        outer: _Variables = {name: self._variables[name] for name in (_BREAK, _CONTINUE)}
        self._variables |= dict.fromkeys(outer, graph.false)
        start, stop = (args[0].constant, args[1].constant) if node.op == "loop" else (None, None)
        if start is None or stop is None or not self._is_short(stop - start, body):
            self._rolled(node, args)
        else:
            copies = self._copies
            self._copies *= max(stop - start, 1)
            for counter in range(start, stop):
                self._variables[node.name] = graph.number(counter, args[0].dtype)
                self._block(body)
                self._variables[_CONTINUE] = graph.false
            self._copies = copies
        self._variables |= outer

    def _is_short(self, trips: int, body: Sequence[Node]) -> bool:
        nodes = sum(1 for _ in statements(body))
        return trips <= 1 or (trips <= _MOST_TRIPS and trips * nodes * self._copies <= _MOST_NODES)

    def _rolled(self, node: Node, args: Index) -> None:
        graph, (body,), outer = self._graph, node.blocks, self._region
        starts = graph.apply("lt", *args) if node.op == "loop" else args[0]
        starts = graph.apply("and_", self._is_running, starts)
        inner = Region(outer.depth + 1)
        is_counted = node.op == "loop" and not _may_end_early(body)
        counting = U32 if node.op == "loop" and args[0].dtype.bits <= 32 else U64
        trips = graph.root(counting, outer)
        if is_counted:
            span = graph.cast(graph.apply("sub", *args[::-1]), args[0].dtype.unsigned)
            trips = graph.apply("select", starts, graph.cast(span, counting), 0)
        loop = inner.loop = Loop(outer, inner, graph.root(counting, inner), trips)
        changed = {
            (n.op,) if n.op == "return" else n.op == "assign" and n.name for n in statements(body)
        }
        before = dict(self._variables)
        inside = {n: graph.root(v.dtype, inner, True) for n, v in before.items() if n in changed}
        with self._inside(inner):
            # No lane that has returned is here.
            self._variables |= inside | {_RETURN: graph.false}
            if node.op == "loop":
                counter = graph.apply("add", args[0], graph.cast(loop.counter, args[0].dtype))
                self._variables[node.name] = counter
            self._block(body)
            self._variables[_CONTINUE], ends = graph.false, self._variables
            if not is_counted:
                again = (
                    graph.apply("lt", graph.apply("add", counter, 1), args[1])
                    if node.op == "loop"
                    else self._values(node.args)[0]
                )
                again = graph.apply("and_", self._is_running, again)
                loop.goes_on = Carried(starts, graph.root(again.dtype, inner), again, starts)
        loop.serial = next(graph.serials)
        outer.effects.append(loop)
        self._variables = before
        for name, value in inside.items():
            last = graph.root(value.dtype, outer, True)
            loop.carried.append(Carried(before[name], value, ends[name], last))
            before[name] = last

    @contextmanager
    def _inside(self, region: Region) -> Iterator[None]:
        outer = self._region, self._path
        self._region, self._path = region, self._graph.true
        yield
        self._region, self._path = outer


def _may_end_early(body: Sequence[Node]) -> bool:
    def breaks(nodes: Sequence[Node]) -> bool:
        return any(n.op == "break" or (n.op == "if" and any(map(breaks, n.blocks))) for n in nodes)

    return breaks(body) or any(node.op == "return" for node in statements(body))
