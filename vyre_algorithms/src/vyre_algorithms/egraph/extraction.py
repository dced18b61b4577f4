"""The result of an extraction, which stays on the device until it is asked about."""

from __future__ import annotations

import math
from functools import cached_property, reduce
from operator import add

import numpy as np
from numpy.typing import NDArray

import vyre_core as vy
from vyre_algorithms._integers import checked_integer
from vyre_algorithms.egraph.host_protocol import Host
from vyre_algorithms.egraph.terms import Dag, reachable, s_expression


class Extraction:
    """The cheapest term of every class, from `ResidentEGraph.extract`. It outlives the e-graph.

    `costs` (f64) and `nodes` (i32) are device arrays with an entry for each class number, merged
    or not. A node is a row of the `HostEGraph` that was uploaded. A class with no term has the
    cost infinity and the node -1. `roots` lists the classes that the totals are for.
    """

    def __init__(self, host: Host, roots: list[int], costs: vy.Array, nodes: vy.Array) -> None:
        self.roots = roots
        self.costs = costs
        self.nodes = nodes
        self._host = host

    def __repr__(self) -> str:
        return f"<Extraction of {len(self.costs)} classes on {self.costs.backend.name}>"

    @cached_property
    def tree_cost(self) -> float:
        """The roots' costs, summed as listed. It is infinity if one has no term."""
        return _total(self.costs.numpy()[self.roots].tolist())

    @cached_property
    def dag_cost(self) -> float:
        """The cost of the roots' terms with each node counted once, or infinity if one has none."""
        tops = self._nodes[self.roots].tolist()
        if -1 in tops:
            return math.inf
        return _total(self._host.columns.costs[sorted(self._dag(tops))].tolist())

    def term(self, eclass: int | str) -> str:
        """A class's cheapest term as an s-expression, such as `(let* (($0 (f x))) (+ $0 $0))`."""
        host = self._host
        number = host.eclass(eclass) if isinstance(eclass, str) else eclass
        eclass = checked_integer("eclass", number, 0, len(host.class_ids) - 1)
        top = int(self._nodes[eclass])
        if top == -1:
            raise vy.InvalidInput(
                f"The class {host.class_ids[eclass]!r} has no finite term.",
                "give it a node that is not subsumed, and whose children all have terms.",
            )
        ops = host.columns.ops
        return s_expression(top, self._dag([top]), lambda node: host.operators[ops[node]])

    @cached_property
    def _nodes(self) -> NDArray[np.int32]:
        return self.nodes.numpy()

    def _dag(self, tops: list[int]) -> Dag:
        children_of = self._host.columns.children_of
        return reachable(tops, lambda node: self._nodes[children_of(node)].tolist())


def _total(costs: list[float]) -> float:
    """The sum as the kernels take it. Python's own `sum` rounds differently in each version."""
    total = reduce(add, costs, 0.0)
    return math.inf if math.isnan(total) else total
