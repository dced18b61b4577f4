"""The result of an extraction, which stays on the device until it is asked about."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

import vyre_core as vy
from vyre_algorithms._integers import checked_integer
from vyre_algorithms.egraph.costs import total_of
from vyre_algorithms.egraph.host_protocol import Host
from vyre_algorithms.egraph.terms import Dag, reachable, s_expression


class Extraction:
    """The cheapest term of every class, from `ResidentEGraph.extract`. It outlives the e-graph.

    `costs` (f64) and `nodes` (i32) are device arrays with an entry for each class number, merged
    or not. A node is a row of `host`: the upload, or a download if the e-graph has grown. A class
    with no term has the cost infinity and the node -1. The totals are for the classes in `roots`.
    """

    def __init__(
        self,
        host: Host,
        roots: list[int],
        costs: vy.Array,
        nodes: vy.Array,
        row_costs: NDArray[np.float64],
        is_dag: bool,
    ) -> None:
        self._row_costs, self._is_dag = row_costs, is_dag
        self.roots = roots
        self.costs = costs
        self.nodes = nodes
        self.host = host

    def __repr__(self) -> str:
        return f"<Extraction of {len(self.costs)} classes on {self.costs.backend.name}>"

    @cached_property
    def tree_cost(self) -> float:
        """The tree costs of the roots' terms, summed as listed, or infinity if one has none."""
        if self._is_dag and -1 not in (tops := self._nodes[self.roots].tolist()):
            totals: dict[int, float] = {}
            for node, children in self._dag(tops).items():
                totals[node] = total_of(
                    [float(self._row_costs[node]), *map(totals.__getitem__, children)]
                )
            return total_of([totals[top] for top in tops])
        return total_of(self.costs.numpy()[self.roots].tolist())

    @cached_property
    def dag_cost(self) -> float:
        """The cost of the roots' terms with each node counted once, or infinity if one has none."""
        tops = self._nodes[self.roots].tolist()
        if -1 in tops:
            return math.inf
        return total_of(self._row_costs[sorted(self._dag(tops))].tolist())

    def term(self, eclass: int | str) -> str:
        """A class's cheapest term as an s-expression, such as `(let* (($0 (f x))) (+ $0 $0))`."""
        top, ops = self._top(eclass), self.host.columns.ops
        return s_expression(top, self._dag([top]), lambda node: self.host.operators[ops[node]])

    def expression(self, eclass: int | str) -> Any:
        """A class's term as an expression of egglog's, if the e-graph is `from_egglog`."""
        host, top = self.host, self._top(eclass)
        if host._egglog is None:
            raise vy.InvalidInput(
                "The e-graph did not come from egglog.", "use term(), or HostEGraph.from_egglog."
            )
        ops = host.columns.ops
        return host._egglog.expression(top, self._dag([top]), ops.item, host.operators)

    def _top(self, eclass: int | str) -> int:
        host = self.host
        number = host.eclass(eclass) if isinstance(eclass, str) else eclass
        eclass = checked_integer("eclass", number, 0, len(host.class_ids) - 1)
        top = int(self._nodes[eclass])
        if top == -1:
            raise vy.InvalidInput(
                f"The class {host.class_ids[eclass]!r} has no finite term.",
                "give it a node that is not subsumed, and whose children all have terms.",
            )
        return top

    @cached_property
    def _nodes(self) -> NDArray[np.int32]:
        return self.nodes.numpy()

    def _dag(self, tops: list[int]) -> Dag:
        children_of = self.host.columns.children_of
        return reachable(tops, lambda node: self._nodes[children_of(node)].tolist())
