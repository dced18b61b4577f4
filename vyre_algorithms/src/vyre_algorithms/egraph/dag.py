"""Greedy extraction of terms whose shared nodes are paid for once. It runs on the host.

The least such cost is NP-hard to find. This takes two choices of rows, the cheapest trees and the
greedy DAGs, improves each a class at a time, and keeps the better.
"""

from __future__ import annotations

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from vyre_algorithms.egraph.columns import Columns
from vyre_algorithms.egraph.costs import total_of
from vyre_algorithms.egraph.terms import reachable

Choice = list[int]  # each class's row, or -1. No class leads back to itself.

# A trial can visit a whole DAG, so on a deep chain the trials need a bound. It is in visits to a
# class, for each row and child. Real e-graphs settle within a tenth of it.
MOST_VISITS = 100


def cheaper_dag(columns: Columns, tree: NDArray[np.int32], roots: list[int]) -> Choice:
    """A choice whose DAG under the roots costs no more than the `tree` choice's."""
    choices: list[Choice] = [tree.tolist()]
    roots = [root for root in dict.fromkeys(roots) if tree[root] != -1]
    graph = _Graph(columns, tree != -1)
    choices += [list(choices[0]), _greedy(graph, choices[0], roots)]
    for choice in choices[1:]:
        _improve(graph, choice, roots)
    return min(choices, key=lambda choice: graph.dag_cost(choice, roots))


class _Graph:
    """The rows that a term can use, as Python's lists, made as they are needed."""

    def __init__(self, columns: Columns, has_term: NDArray[np.bool_]) -> None:
        lacking = np.append(0, np.cumsum(~has_term[columns.children]))[columns.child_offsets]
        rows = np.flatnonzero(~columns.subsumed & (np.diff(lacking) == 0))
        rows = rows[np.argsort(columns.classes[rows], kind="stable")]
        starts = np.searchsorted(columns.classes[rows], np.arange(len(has_term) + 1))
        children, offsets = columns.children.tolist(), columns.child_offsets.tolist()
        self.size = len(offsets) + len(children)
        self.costs: list[float] = columns.costs.tolist()
        self.classes: list[int] = columns.classes.tolist()
        self.children = [tuple(children[start:stop]) for start, stop in pairwise(offsets)]
        self.rows_of: Callable[[int], list[int]] = cache(
            lambda eclass: rows[starts[eclass] : starts[eclass + 1]].tolist()
        )

    def dag(self, choice: Choice, tops: Iterable[int]) -> list[int]:
        """The classes under some, each after its children."""
        return list(reachable(tops, lambda eclass: self.children[choice[eclass]]))

    def dag_cost(self, choice: Choice, roots: list[int]) -> float:
        """The cost of the roots' terms, summed as an `Extraction` sums it."""
        rows = sorted(choice[eclass] for eclass in self.dag(choice, roots))
        return total_of([self.costs[row] for row in rows])


def _greedy(graph: _Graph, tree: Choice, roots: list[int]) -> Choice:
    """Settle classes from the cheapest up, each with the row whose whole DAG costs least.

    A row is queued at a bound, which is its cost above its dearest child's. It is priced only if
    it comes up before its class is settled.
    """
    costs, children, classes = graph.costs, graph.children, graph.classes
    users: dict[int, list[int]] = defaultdict(list)
    waiting: dict[int, int] = {}
    under, seen = list(roots), set(roots)
    for eclass in under:
        for row in graph.rows_of(eclass):
            waiting[row] = len(children[row])
            for child in children[row]:
                users[child].append(row)
                if child not in seen:
                    seen.add(child)
                    under.append(child)

    choice, unsettled_roots = list(tree), set(roots)
    totals: dict[int, float] = {}
    members: dict[int, set[int]] = {}  # a settled class's DAG, while some row may yet use it
    uses = {eclass: len(rows) for eclass, rows in users.items()}
    queue = [(costs[row], True, row) for row, count in waiting.items() if not count]
    heapq.heapify(queue)

    def release(row: int) -> None:
        for child in children[row]:
            uses[child] -= 1
            if not uses[child]:
                del members[child]

    while unsettled_roots:
        total, is_bound, row = heapq.heappop(queue)
        eclass = classes[row]
        if eclass in totals:
            release(row)
            continue
        dag: set[int] = set()
        if children[row]:
            largest = max(children[row], key=lambda child: len(members[child]))
            others = (members[child] - members[largest] for child in set(children[row]) - {largest})
            rest = sorted(dag.union(*others))
            if is_bound:
                total = total_of([costs[row], totals[largest], *(costs[choice[k]] for k in rest)])
                heapq.heappush(queue, (total, False, row))
                continue
            is_last_use = uses[largest] == children[row].count(largest)
            dag = members[largest] if is_last_use else members[largest].copy()
            dag.update(rest)
        dag.add(eclass)
        release(row)
        choice[eclass], totals[eclass], members[eclass] = row, total, dag
        unsettled_roots.discard(eclass)
        for user in users[eclass]:
            waiting[user] -= 1
            if not waiting[user]:
                bound = costs[user] + max(map(totals.__getitem__, children[user]))
                heapq.heappush(queue, (math.inf if math.isnan(bound) else bound, True, user))
    return choice


def _improve(graph: _Graph, choice: Choice, roots: list[int]) -> None:
    """Give a class of the DAG another row wherever that adds less than it frees."""
    references: Counter[int] = Counter()
    visits_left = MOST_VISITS * graph.size

    def refer(tops: Iterable[int], change: int) -> float:
        """Add or drop a reference to each class, and give the cost of what comes or goes."""
        nonlocal visits_left
        total, visited = 0.0, list(tops)
        for eclass in visited:
            references[eclass] += change
            if references[eclass] == (change > 0):
                total += graph.costs[choice[eclass]]
                visited += graph.children[choice[eclass]]
        visits_left -= 1 + len(visited)
        return total

    def take_if_cheaper(eclass: int, row: int) -> bool:
        nonlocal visits_left
        new, old = graph.children[row], graph.children[choice[eclass]]
        if graph.costs[row] + refer(new, 1) < graph.costs[choice[eclass]] + refer(old, -1):
            below = graph.dag(choice, new)
            visits_left -= len(below)
            if eclass not in below:
                choice[eclass] = row
                return True
        refer(old, 1)
        refer(new, -1)
        return False

    refer(roots, 1)
    has_gained = True
    while has_gained and visits_left > 0:
        classes, has_gained = graph.dag(choice, roots), False
        visits_left -= len(classes)
        for eclass in classes:
            for row in graph.rows_of(eclass) if references[eclass] else ():
                if row != choice[eclass] and visits_left > 0:
                    has_gained |= take_if_cheaper(eclass, row)
