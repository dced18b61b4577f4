"""What neighbouring lanes along x have in common, if they run their loops in step."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from vyre_core.analysis.uniformity import sources
from vyre_core.analysis.windows import operands
from vyre_core.ir.expr import LOADS, Expr, walk
from vyre_core.ir.node import LOOPS, Node, declared_names, indices, statements
from vyre_core.ir.program import Program
from vyre_core.ir.terms import TRUE

# Away from the edges, each of these gives one of its operands, or its first.
_CHOICES, _WRAPS = ("min", "max", "select"), ("floor_mod", "rem", "bitand")


def has_loops(node: Node) -> bool:
    """Whether a statement is a loop, or holds one."""
    return any(each.op in LOOPS for each in statements([node]))


class Lockstep:
    """Answers for a lane's body, which has no jumps, and whose place along x is `lane`.

    A value is shared if every lane that is still running has the same. A branch without a loop
    is taken by each lane for itself, so what it assigns is never shared. The exception is the note
    that a lane has failed a check: results are unspecified from then on, so all may leave with it.
    """

    def __init__(self, program: Program, body: Sequence[Node], lane: Expr) -> None:
        self._lane = lane
        aliased = {*program.buffers_by_name} - {*program._assumed.unaliased}
        self.changing_buffers = program.written | aliased
        self._assigned = {node.name for node in statements(body) if node.op == "assign"}
        self._reads = _reads(body)
        self._varying = {lane.name}
        # The counters of loops over a window, which move with the lane.
        self._sliding = {lane.name}
        while True:
            known = len(self._varying)
            self._survey(body, set())
            if len(self._varying) == known:
                break

    def _survey(self, nodes: Sequence[Node], shareable: set[str]) -> None:
        """`shareable` variables were declared under the same conditions as these statements."""
        for place, node in enumerate(nodes):
            if (
                place
                and nodes[place - 1].op == "record"
                and (node.op, node.args) == ("assign", (TRUE,))
            ):
                continue
            is_shared = all(map(self.is_shared, node.args))
            if node.op == "assign":
                if not is_shared or node.name not in shareable:
                    self._varying.add(node.name)
            elif node.result is not None or (node.op == "let" and not is_shared):
                self._varying.update(declared_names(node))
            elif node.op == "loop" and not self.is_shared(node.args[0]):
                self._varying.add(node.name)
                self._sliding.update([node.name] if self.window(node) else [])
            shareable.update(declared_names(node))
            inner = shareable if is_shared and node.blocks and has_loops(node) else set()
            if node.op == "while" and not is_shared:
                # A lane that has left the loop cannot tell how the others go on counting.
                inside, beside = _reads([node]), (n.name for n in nodes[:place] if n.op == "let")
                inner = {name for name in beside if inside[name] == self._reads[name]}
            for block in node.blocks:
                self._survey(block, set(inner))

    def varies(self, name: str) -> bool:
        """Whether lanes may have different values in a variable."""
        return name in self._varying

    def is_shared(self, expr: Expr) -> bool:
        """Whether all lanes have the same value."""
        return not any(
            part.name in (self._varying if part.op == "var" else self.changing_buffers)
            for part in walk([expr])
            if part.op == "var" or part.op in LOADS
        )

    def is_stable(self, expr: Expr) -> bool:
        """Whether a lane can compute the value again from its place and from shared constants."""
        found = sources(expr)
        return found is not None and all(
            each.op != "var"
            or each is self._lane
            or not (each.name in self._varying or each.name in self._assigned)
            for each in found
        )

    def window(self, loop: Node) -> tuple[Expr, Expr] | None:
        """A counted loop's bounds without their clamps, if both are the lane's place plus an
        offset, as in `range(max(x - r, 0), x + r + 1)`."""
        if loop.args[0].dtype.bits != 32 or not all(map(self.is_stable, loop.args)):
            return None
        firsts, ends = (
            [each for each in operands(op, bound) if not self.is_shared(each)]
            for op, bound in zip(("max", "min"), loop.args, strict=True)
        )
        is_window = len(firsts) == len(ends) == 1 and all(
            self._follows_the_lane(each, is_exact=True) for each in firsts + ends
        )
        return (firsts[0], ends[0]) if is_window else None

    def is_in_a_row(self, access: Node | Expr) -> bool:
        """Whether lanes use one element, or away from the edges neighbouring ones."""
        *leading, last = indices(access)
        return all(map(self.is_shared, leading)) and (
            self.is_shared(last) or (last.size < 100 and self._follows_the_lane(last, False))
        )

    def _follows_the_lane(self, expr: Expr, is_exact: bool) -> bool:
        """Whether the value is the lane's place plus a shared offset."""
        if expr.op == "var":
            return expr is self._lane or (not is_exact and expr.name in self._sliding)
        if not expr.dtype.is_integer or (is_exact and expr.dtype.bits != 32):
            return False
        args = expr.args[1:] if expr.op == "select" else expr.args
        moving = [arg for arg in args if not self.is_shared(arg)]
        if not moving or not all(self._follows_the_lane(arg, is_exact) for arg in moving):
            return False
        if expr.op in ("add", "cast") or (expr.op == "sub" and moving[0] is args[0]):
            return len(moving) == 1
        return not is_exact and (expr.op in _CHOICES or (expr.op in _WRAPS and moving == [args[0]]))


def _reads(body: Sequence[Node]) -> Counter[str]:
    """How many statements read each variable."""
    return Counter(e.name for node in statements(body) for e in walk(node.args) if e.op == "var")
