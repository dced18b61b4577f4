"""Which statements a launch can reach, from the range of each integer that it computes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import count

from vyre_core.analysis.polynomials import Interval
from vyre_core.analysis.ranges import Ranges, bounds, hull
from vyre_core.ir.expr import Expr
from vyre_core.ir.node import Node, statements
from vyre_core.ir.terms import variable

# A loop that is nested deeper is not searched for the ranges that its variables keep.
_DEEPEST = 3


def reachable(body: Sequence[Node], given: Mapping[Expr, Interval], op: str) -> frozenset[str]:
    """The names of the statements of an `op` that can be the first which a lane reaches.

    No two of the body's variables share a name. `given` has the ranges of sizes and lane values.
    """
    walker = _Walker(body, given, op)
    walker.block(body)
    return frozenset(walker.reached)


class _Walker:
    def __init__(self, body: Sequence[Node], given: Mapping[Expr, Interval], op: str) -> None:
        changing = frozenset(node.name for node in statements(body) if node.op == "assign")
        self._ranges = Ranges(given, changing)
        self._op = op
        # For each enclosing loop, the ranges of the variables that it changes: where an iteration
        # starts, and at a break.
        self._loops: list[dict[str, dict[Expr, Interval]]] = []
        self.reached: set[str] = set()

    def block(self, nodes: Sequence[Node]) -> bool:
        return all(self._statement(node) for node in nodes)

    def _statement(self, node: Node) -> bool:
        ranges = self._ranges
        match node.op:
            case self._op:
                self.reached.add(node.name)
                return False
            case "let" | "assign" if not (value := node.args[0]).dtype.is_float:
                ranges.assign(variable(node.name, value.dtype), ranges.of(value))
            case "if":
                return ranges.either(
                    partial(self._arm, node, True), partial(self._arm, node, False)
                )
            case "loop" | "while":
                self._loop(node)
            case "break" | "continue":
                return self._end_iteration(node.op)
        return node.op != "return"

    def _arm(self, node: Node, holds: bool) -> bool:
        return self._ranges.assume(node.args[0], holds) and self.block(node.blocks[not holds])

    def _loop(self, loop: Node) -> None:
        """Widen the range of each variable that an iteration takes beyond it, until none does.

        The ranges that then come out are narrower, and hold too.
        """
        ranges, counter = self._ranges, None
        if loop.op == "loop":
            counter = ranges.of(loop.args[0])[0], ranges.of(loop.args[1])[1] - 1
        assigned = (node for node in statements(loop.blocks[0]) if node.op == "assign")
        changed = {variable(node.name, node.args[0].dtype): None for node in assigned}
        entry = {each: ranges.known[each] for each in changed if each in ranges.known}
        is_deep = len(self._loops) >= _DEEPEST
        assumed = {each: bounds(each) if is_deep else found for each, found in entry.items()}
        reached = set(self.reached)

        def iterate(starts: Mapping[Expr, Interval]) -> dict[str, dict[Expr, Interval]]:
            for each, found in starts.items():
                ranges.assign(each, found)
            self._loops.append({"continue": dict(entry), "break": dict(entry)})
            ranges.branch(partial(self._iteration, loop, counter))
            return self._loops.pop()

        for attempt in count():
            starts = (ends := iterate(assumed))["continue"]
            if all(hull(found, starts[each]) == found for each, found in assumed.items()):
                break
            for each, (low, high) in assumed.items():
                (least, most), (start, end) = bounds(each), starts[each]
                widened = least if start < low else low, most if end > high else high
                assumed[each] = widened if attempt < 2 else (least, most)
        if starts != assumed and not is_deep:
            self.reached = reached
            ends = iterate(starts)
        for each, found in starts.items():
            ranges.assign(each, hull(found, ends["break"][each]))

    def _iteration(self, loop: Node, counter: Interval | None) -> bool:
        if counter is None:
            runs = self._ranges.assume(loop.args[0], True)
        elif runs := counter[0] <= counter[1]:
            self._ranges.assign(variable(loop.name, loop.args[0].dtype), counter)
        return runs and self.block(loop.blocks[0]) and self._end_iteration("continue")

    def _end_iteration(self, jump: str) -> bool:
        ends = self._loops[-1][jump]
        for each, found in ends.items():
            ends[each] = hull(found, self._ranges.known[each])
        return False
