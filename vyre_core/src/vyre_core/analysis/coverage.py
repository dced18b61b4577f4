"""Whether a launch stores to every element of a buffer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from vyre_core.analysis.launches import as_launched
from vyre_core.analysis.polynomials import Polynomial
from vyre_core.analysis.positions import Position
from vyre_core.analysis.uniformity import GIDS
from vyre_core.ir.node import Node, indices
from vyre_core.ir.program import Program
from vyre_core.ir.types import Triple


def covers(
    program: Program, name: str, lanes: Triple, shapes: Mapping[str, tuple[int, ...]]
) -> bool:
    """Whether each element of a buffer has a lane that is sure to store to it."""
    shape = shapes[name]
    if any(count < size for count, size in zip(lanes, shape[::-1], strict=False)):
        return False
    if len(shape) > len(GIDS) or not (launched := as_launched(program, lanes, shapes, {})):
        return False
    body, positions = launched
    own = [Position(Polynomial.of(gid)) for gid in GIDS[: len(shape)]][::-1]

    def is_sure(nodes: Sequence[Node]) -> bool:
        return any(map(stores, nodes))

    def stores(node: Node) -> bool:
        if node.op == "if":
            arms = [is_sure(arm) for arm in node.blocks]
            is_taken = positions.decide(node.args[0], arms[0]) == (arms[0], ())
            return all(arms) or (any(arms) and is_taken)
        is_store = node.op == "store" and node.name == name
        return is_store and [positions.exact(index) for index in indices(node)] == own

    return is_sure(body)
