"""Plain sequential e-graphs, and the ways in which tests compare a resident one with them."""

import json
import math
import os
import random
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vyre_algorithms.egraph import HostEGraph

BESIDE = Path(__file__).resolve().parents[3] / "shared" / "data"
REAL_FILES = Path(os.environ.get("VYRE_DATA") or BESIDE) / "egraphs"


class Row(NamedTuple):
    eclass: int
    op: str
    children: tuple = ()
    cost: float = 1.0
    subsumed: bool = False
    type: str | None = None


def build(rows, roots=()):
    operators = {op: number for number, op in enumerate(dict.fromkeys(row.op for row in rows))}
    return HostEGraph.from_arrays(
        [row.eclass for row in rows],
        [operators[row.op] for row in rows],
        np.cumsum([0, *(len(row.children) for row in rows)]),
        [child for row in rows for child in row.children],
        [row.cost for row in rows],
        subsumed=[row.subsumed for row in rows],
        roots=roots,
        operators=operators,
    )


def rows_of(host):
    columns = host.columns
    return [
        Row(int(eclass), host.operators[op], tuple(columns.children_of(row)), cost, subsumed)
        for row, (eclass, op, cost, subsumed) in enumerate(
            zip(columns.classes, columns.ops, columns.costs, columns.subsumed, strict=True)
        )
    ]


def rows_in_file(path):
    """A file's rows, read without the code under test."""
    document = json.loads(path.read_text("utf-8"))
    nodes, class_data = document["nodes"], document.get("class_data", {})
    ids = sorted(sorted({node["eclass"] for node in nodes.values()}), key=len)
    numbers = {name: number for number, name in enumerate(ids)}
    return [
        Row(
            numbers[node["eclass"]],
            node["op"],
            tuple(numbers[nodes[child]["eclass"]] for child in node.get("children", ())),
            node.get("cost", 1.0),
            node.get("subsumed", False),
            class_data.get(node["eclass"], {}).get("type"),
        )
        for node in nodes.values()
    ]


def random_rows(seed, classes, extra, costs=(0, 1, 2, 3)):
    """Few operators and small costs, so that there are many merges, ties and cycles."""
    rng = random.Random(seed)
    rows = []
    for eclass in [*range(classes), *rng.choices(range(classes), k=extra)]:
        near = range(max(0, eclass - 6), min(classes, eclass + 2))
        children = tuple(rng.choices(near, k=rng.choice((0, 1, 1, 1, 2, 2, 3))))
        op = rng.choice("fg") if children else f"x{rng.randrange(classes)}"
        rows.append(Row(eclass, op, children, rng.choice(costs), rng.random() < 0.1))
    rng.shuffle(rows)
    return rows


def rebuild(rows, pairs):
    """Each class's leader, and the rows that stay, by their numbers."""
    members = {eclass: [eclass] for eclass in range(1 + max(row.eclass for row in rows))}
    leaders, users = list(members), defaultdict(list)
    for row in rows:
        for child in row.children:
            users[child].append(row)

    def canonical(row):
        children = tuple(leaders[child] for child in row.children)
        return row._replace(eclass=leaders[row.eclass], children=children)

    def key(row):
        return row.type, row.op, canonical(row).children

    pending, unseen, seen = list(pairs), list(rows), {}
    while pending or unseen:
        if unseen:
            row = canonical(unseen.pop())
            pending.append((row.eclass, seen.setdefault(key(row), row.eclass)))
        low, high = sorted(leaders[eclass] for eclass in pending.pop())
        for member in members.pop(high) if low != high else ():
            leaders[member] = low
            members[low].append(member)
            unseen += users[member]

    keepers = {}
    for number in sorted(range(len(rows)), key=lambda k: (rows[k].subsumed, rows[k].cost)):
        keepers.setdefault(key(rows[number]), number)
    return leaders, {number: canonical(rows[number]) for number in sorted(keepers.values())}


def extract(rows):
    """Each class's least cost, and the first row of its shallowest term with that cost.

    `rows` maps numbers to rows, and has no negative cycle.
    """
    usable = {number: row for number, row in rows.items() if not row.subsumed}
    costs, is_busy = {}, True

    def total(row):
        cost = row.cost
        for child in row.children:
            cost += costs.get(child, math.inf)
        return cost

    while is_busy:
        is_busy = False
        for row in usable.values():
            if total(row) < costs.get(row.eclass, math.inf):
                costs[row.eclass], is_busy = total(row), True

    tight = {number: row for number, row in usable.items() if total(row) == costs.get(row.eclass)}
    chosen = {}
    while tight:
        ready = [k for k, row in tight.items() if all(child in chosen for child in row.children)]
        for number in ready:
            chosen.setdefault(rows[number].eclass, number)
        tight = {number: row for number, row in tight.items() if row.eclass not in chosen}
    return costs, chosen


def assert_rebuilt(egraph, leaders, kept):
    assert egraph.find(range(len(leaders))).numpy().tolist() == leaders
    assert rows_of(egraph.download()) == [row._replace(type=None) for row in kept.values()]

    view, image, groups = egraph.view, egraph.image, defaultdict(list)
    for place, row in enumerate(kept.values()):
        groups[row.eclass].append(place)
    assert image.origins[: view.row_count].numpy().tolist() == list(kept)
    offsets = image.group_offsets[: view.eclass_group_count + 1].numpy()
    grouped = image.group_rows[: view.row_count].numpy()
    classes = image.group_classes[: view.eclass_group_count].numpy()
    assert (offsets[0], offsets[-1]) == (0, len(kept))
    found = zip(classes, map(list, np.split(grouped, offsets[1:-1])), strict=True)
    assert list(found) == sorted(groups.items())


def assert_extracted(egraph, leaders, kept):
    costs, chosen = extract(kept)
    best = egraph.extract(roots=[])
    assert best.costs.numpy().tolist() == [costs.get(leader, math.inf) for leader in leaders]
    assert best.nodes.numpy().tolist() == [chosen.get(leader, -1) for leader in leaders]


def assert_agrees(egraph, rows, pairs):
    """Merge, rebuild and extract on both sides."""
    egraph.union(pairs)
    egraph.rebuild()
    leaders, kept = rebuild(rows, pairs)
    assert_rebuilt(egraph, leaders, kept)
    assert_extracted(egraph, leaders, kept)
    return leaders, kept


def greedy_dag_cost(rows, roots):
    """The usual sequential greedy DAG: a class takes any row whose set of nodes is cheaper."""
    users, best = defaultdict(list), {}
    usable = [row for row in rows if not row.subsumed]
    for row in usable:
        for child in set(row.children):
            users[child].append(row)
    queue = [row for row in usable if not row.children]
    for row in queue:
        if all(child in best for child in row.children):
            members = {k: cost for child in row.children for k, cost in best[child][1].items()}
            total = sum(members.values()) + row.cost
            if row.eclass not in members and total < best.get(row.eclass, (math.inf,))[0]:
                best[row.eclass] = total, {**members, row.eclass: row.cost}, row
                queue += users[row.eclass]
    under = list(dict.fromkeys(roots))
    for eclass in under:
        under += [child for child in set(best[eclass][2].children) if child not in under]
    return sum(best[eclass][2].cost for eclass in under)
