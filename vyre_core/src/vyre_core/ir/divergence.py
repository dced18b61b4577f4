"""Refuses the plain way to miss a barrier: a `return` that depends on the lane, before one.

Only certain dependence counts, so that no correct program is refused for a variable that is
reused. The reference catches every other missed barrier as it runs.
"""

from __future__ import annotations

from collections.abc import Sequence

from vyre_core.ir.expr import walk
from vyre_core.ir.node import Node, refusal, statements
from vyre_core.ir.types import Triple


def check_barriers(body: Sequence[Node], workgroup: Triple) -> None:
    """Raise `InvalidProgram` if some lanes of a workgroup plainly return before a barrier."""
    _Divergence(body, workgroup).block(body, diverged=False, pending=None)


class _Divergence:
    def __init__(self, body: Sequence[Node], workgroup: Triple) -> None:
        self._reassigned = {node.name for node in statements(body) if node.op == "assign"}
        self._varying_names: set[str] = set()
        wide = [axis for axis, size in zip("xyz", workgroup, strict=True) if size > 1]
        self._varying_ops = {f"{value}_{axis}" for value in ("gid", "local_id") for axis in wide}
        if wide:
            self._varying_ops.add("subgroup_lane")

    def block(self, nodes: Sequence[Node], diverged: bool, pending: Node | None) -> Node | None:
        """The lane-dependent return that may have run by the end of the block, if any."""
        for node in nodes:
            varies = self._varies(node)
            if node.op in ("let", "loop"):
                self._declare(node.name, varies)
            elif node.result is not None:
                self._declare(node.result, varies=False)
            if node.op == "return":
                # If every lane that is left returns here, none goes on to a barrier this way.
                return (pending or node) if diverged else None
            if node.op == "barrier" and pending:
                raise refusal(
                    pending,
                    "Some lanes return here, and so never reach the barrier"
                    + (f" at {node.location}." if node.location else " that follows."),
                    "guard the work with an if instead, and let every lane reach the barrier.",
                )
            before = pending
            for nested in node.blocks:
                pending = self.block(nested, diverged or varies, before) or pending
        return pending

    def _varies(self, node: Node) -> bool:
        return any(
            expr.op in self._varying_ops or (expr.op == "var" and expr.name in self._varying_names)
            for expr in walk(node.args)
        )

    def _declare(self, name: str, varies: bool) -> None:
        if varies and name not in self._reassigned:
            self._varying_names.add(name)
        else:
            self._varying_names.discard(name)
