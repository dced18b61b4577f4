"""Puts the values of variables in their places, so that an index says by itself where it falls.

However an offset was spelled, in a variable, a helper, a branch or a short loop, it comes out as
one expression of the lane's place.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from vyre_core.analysis.cost import most_nodes
from vyre_core.analysis.dead_code import without_dead_code
from vyre_core.analysis.uniformity import sources
from vyre_core.analysis.windows import window
from vyre_core.ir import limits
from vyre_core.ir.expr import LOADS, Expr, walk
from vyre_core.ir.node import ACCESSES, LOOPS, Node, declared_names, indices, statements
from vyre_core.ir.rewrite import Body, fresh_name, rewritten, substituted, without_returns
from vyre_core.ir.terms import BOOL, FALSE, apply, cast, constant, number, variable

_JUMPS = ("break", "continue", "return")

_LARGEST_VALUE, _LARGEST_BOUND = 160, 40

# A loop whose counter is part of an index is unrolled within these bounds: on its iterations, on
# the nodes that it runs, and on those of all such loops together.
_MOST_ITERATIONS = 32
_MOST_NODES = 2500
_MOST_NODES_IN_ALL = 8000
_MOST_CONTINUES = 4


def propagated(body: Sequence[Node], unroll: bool = False) -> Body:
    """A body with the same effects, in which no two variables share a name.

    It may be a part of a larger body that has such names. To `unroll` its short loops, it must
    have no return.
    """
    return without_dead_code(_Propagation(body, _MOST_NODES_IN_ALL if unroll else 0).block(body))


class _Propagation:
    def __init__(self, body: Sequence[Node], room: int) -> None:
        self._room = room
        self._assigned = _assigned(body)
        self._declared = {name for node in statements(body) for name in declared_names(node)}
        self._taken: set[str] = set()
        # By a variable's old name: its new one, and its value where that is known.
        self._names: dict[str, str] = {}
        self._values: dict[str, Expr | None] = {}
        # The new names of the variables in scope that never change, in order of declaration.
        self._stable: dict[str, None] = {}

    def block(self, nodes: Sequence[Node]) -> Body:
        outer = len(self._stable)
        made = self._spliced(nodes)
        while len(self._stable) > outer:
            self._stable.popitem()
        return tuple(made)

    def _spliced(self, nodes: Sequence[Node]) -> list[Node]:
        made: list[Node] = []
        for node in nodes:
            made += self._statement(node)
            if made and made[-1].op in _JUMPS:
                break
        return made

    def _read(self, expr: Expr) -> Expr:
        if expr.op != "var" or expr.name not in self._values:
            return _rejoined(expr) if expr.op == "add" else expr
        value = self._values[expr.name]
        if value is not None and self._is_stable(value):
            return value
        return variable(self._names.get(expr.name, expr.name), expr.dtype)

    def _is_stable(self, value: Expr) -> bool:
        found = sources(value)
        return found is not None and all(s.op != "var" or s.name in self._stable for s in found)

    def _is_short_and_stable(self, value: Expr) -> bool:
        return value.size <= _LARGEST_BOUND and self._is_stable(value)

    def _worth_keeping(self, value: Expr) -> Expr | None:
        """The value, if it can be part of an index or a guard, and means the same later on."""
        dtype = value.dtype
        is_useful = not value.args or dtype is BOOL or (dtype.is_integer and dtype.bits >= 32)
        return (
            value if is_useful and value.size <= _LARGEST_VALUE and self._is_stable(value) else None
        )

    def _declare(self, name: str, new_name: str, value: Expr | None = None) -> None:
        self._names[name], self._values[name] = new_name, value
        if name not in self._assigned:
            self._stable[new_name] = None

    def _statement(self, node: Node) -> Sequence[Node]:
        if node.op == "while":
            self._forget(node)
        args = rewritten(node.args, self._read)
        name, result, blocks = node.name, node.result, node.blocks
        match node.op:
            case "let":
                name = fresh_name(name, self._taken)
                self._declare(node.name, name, self._worth_keeping(args[0]))
            case "assign":
                name, self._values[node.name] = (
                    self._names.get(name, name),
                    self._worth_keeping(args[0]),
                )
            case "if" if args[0].op == "literal":
                return self._spliced(blocks[args[0] is FALSE])
            case "if":
                blocks = self._branches(node, args[0])
            case "loop" if (unrolled := self._unrolled(node, *args)) is not None:
                return unrolled
            case "loop" | "while":
                self._forget(node)
                if node.op == "loop":
                    self._declare(name, name := fresh_name(name, self._taken))
                blocks = (self.block(blocks[0]),)
                self._stable.pop(name, None)
                self._forget(node)
        if result is not None:
            result = fresh_name(result, self._taken)
        made = Node(node.op, name, args, blocks, result, node.location, node.mode, node.width)
        if result is not None:
            for old, new in zip(declared_names(node), declared_names(made), strict=True):
                self._declare(old, new)
        return (made,)

    def _forget(self, loop: Node) -> None:
        self._values.update(dict.fromkeys(_assigned([loop])))

    def _branches(self, node: Node, condition: Expr) -> tuple[Body, Body]:
        before = {name: self._values.get(name) for name in _assigned([node])}
        then = self.block(node.blocks[0])
        after = {name: self._values.get(name) for name in before}
        self._values.update(before)
        otherwise = self.block(node.blocks[1])
        for name, first in after.items():
            second, self._values[name] = self._values[name], None
            if first is not None and second is not None and first.dtype is second.dtype:
                self._values[name] = self._worth_keeping(apply("select", condition, first, second))
        return then, otherwise

    def _unrolled(self, loop: Node, start: Expr, stop: Expr) -> list[Node] | None:
        is_fixed = self._room and all(map(self._is_short_and_stable, (start, stop)))
        found = window(start, stop) if is_fixed else None
        if found is None or found.length > _MOST_ITERATIONS:
            return None
        nodes = found.length * limits.count(loop.blocks[0])
        if nodes > self._room or not _indexes_by_counter(loop):
            return None
        if nodes > _MOST_NODES and found.length * _nodes_of_a_copy(loop) > _MOST_NODES:
            return None
        self._room -= nodes
        outer, made = len(self._stable), []
        runs = variable(fresh_name("runs", self._declared), BOOL)
        body = [Node.if_then(runs, self._without_continues(loop.blocks[0]))]
        for count in range(found.length):
            value = self._values[loop.name] = apply("add", found.first, count)
            self._values[runs.name] = found.includes(value)
            iteration = self._spliced(body)
            last = iteration.pop().op if iteration and iteration[-1].op in _JUMPS[:2] else ""
            if any(own_jumps(iteration)) or found.length * most_nodes(iteration) > _MOST_NODES:
                while len(self._stable) > outer:
                    self._stable.popitem()
                return None
            made += iteration
            if last == "break":
                break
        return made

    def _without_continues(self, body: Body) -> Body:
        """To one iteration, a `continue` is what a `return` is to a lane."""
        jumps = [node.op for node in own_jumps(body)]
        if set(jumps) != {"continue"} or len(jumps) > _MOST_CONTINUES:
            return body
        running = fresh_name("running", self._declared)
        self._assigned[running] = None
        return without_returns(_as_returns(body), running)


def _nodes_of_a_copy(loop: Node) -> int:
    """About those of an iteration that is unrolled, in which a look-up by the counter is gone."""
    dtype = loop.args[0].dtype
    return limits.count(substituted(loop.blocks[0], {variable(loop.name, dtype): number(1, dtype)}))


def _rejoined(total: Expr) -> Expr:
    """`a // n * n + a % n` is `a`. So is a workgroup's number times its size, plus a lane's."""
    for product, rest in (total.args, total.args[::-1]):
        part = rest.args[0] if rest.op == "cast" else rest
        is_kept = (
            part.dtype.is_integer and rest.dtype.is_integer and rest.dtype.bits <= part.dtype.bits
        )
        if (
            part.op == "rem"
            and product.op == "mul"
            and is_kept
            and (constant(part.args[1]) or 0) > 0
        ):
            factors = (apply("div", *part.args), part.args[1])
            if {*product.args} == {cast(factor, rest.dtype) for factor in factors}:
                return cast(part.args[0], rest.dtype)
    return total


def _as_returns(body: Body) -> Body:
    return tuple(
        [
            node
            if node.op in LOOPS
            else replace(node, op="return")
            if node.op == "continue"
            else replace(node, blocks=tuple(map(_as_returns, node.blocks)))
            for node in body
        ]
    )


def _assigned(body: Sequence[Node]) -> dict[str, None]:
    return dict.fromkeys(node.name for node in statements(body) if node.op == "assign")


def own_jumps(body: Sequence[Node]) -> Iterator[Node]:
    """The jumps that no loop of the body encloses."""
    for node in body:
        if node.op in _JUMPS:
            yield node
        elif node.op == "if":
            yield from own_jumps([*chain(*node.blocks)])


def _indexes_by_counter(loop: Node) -> bool:
    derived = {loop.name}

    def uses_counter(roots: Sequence[Expr]) -> bool:
        return any(expr.op == "var" and expr.name in derived for expr in walk(roots))

    for node in statements(loop.blocks[0]):
        loads = [expr for expr in walk(node.args) if expr.op in LOADS]
        accesses: list[Node | Expr] = [*loads, node] if node.op in ACCESSES else [*loads]
        if any(uses_counter(indices(access)) for access in accesses):
            return True
        if node.op in ("let", "assign") and uses_counter(node.args):
            derived.add(node.name)
    return False
