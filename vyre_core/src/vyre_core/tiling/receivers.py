"""Splits a step that records several places of a grid into a step for each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

from vyre_core.analysis.normal_form import normal_form
from vyre_core.ir.expr import Expr, walk
from vyre_core.ir.node import Node, indices, memory_accesses
from vyre_core.ir.program import Program, changed, per_program
from vyre_core.ir.terms import constant, lane_value
from vyre_core.plan.plan import Dispatch, Loop, PlanStep
from vyre_core.schedule.aliases import aliased
from vyre_core.tiling.stages import without_stores


def with_receivers_apart(loop: Loop) -> Loop:
    """A repeat with the same effects."""
    return replace(loop, body=tuple([part for step in loop.body for part in _parts(step)]))


def _parts(step: PlanStep) -> Iterator[PlanStep]:
    if isinstance(step, Dispatch) and not step.native and not aliased(step):
        for place, program in enumerate(_programs(step.program)):
            yield replace(step, program=program, log=None if place else step.log)
    else:
        yield step


@per_program
def _programs(program: Program) -> tuple[Program, ...]:
    """One for each element, if all are of records that it does not read. The first has checks."""
    if (normal := normal_form(program)) is None:
        return (program,)
    uses = [use for use in memory_accesses(normal.body) if use.name in normal.written]
    stores = [use for use in uses if isinstance(use, Node) and use.op == "store"]
    if (
        not 1 < len(stores) == len(uses)
        or any(lane_value("round_index") not in walk(indices(store)) for store in stores)
        or not all(_are_apart(*pair) for pair in combinations(stores, 2))
    ):
        return (program,)
    elements = defaultdict[object, set[Node]](set)
    for store in stores:
        elements[store.name, indices(store)[: normal.buffers_by_name[store.name].axes]].add(store)
    bodies = (without_stores(normal.body, {*stores} - e, stores[0] in e) for e in elements.values())
    return tuple([changed(normal, body=body) for body in bodies])


def _are_apart(one: Node | Expr, other: Node | Expr) -> bool:
    pairs = zip(map(constant, indices(one)), map(constant, indices(other)), strict=False)
    return one.name != other.name or any(None not in (a, b) and a != b for a, b in pairs)
