"""Writes out the checks that a launch can fail, and drops the rest.

A check that is kept becomes a `record` statement under an `if`. Its operands are a time, by which
the failures of a fused launch are ordered, and then the words of an entry in the log.
"""

from __future__ import annotations

from collections.abc import Callable, Container
from dataclasses import replace
from functools import lru_cache

from vyre_core.analysis.accesses import LONG
from vyre_core.analysis.normal_form import unused_name
from vyre_core.analysis.polynomials import Interval
from vyre_core.analysis.propagation import propagated
from vyre_core.analysis.reachability import reachable
from vyre_core.analysis.uniformity import GIDS
from vyre_core.checks.exits import with_exits
from vyre_core.ir.declarations import ScalarDecl
from vyre_core.ir.expr import Expr
from vyre_core.ir.node import FAILURES, Node, access_of, indices, statements
from vyre_core.ir.program import Program, changed, per_program
from vyre_core.ir.rewrite import Body, rewrite
from vyre_core.ir.terms import U32, all_of, apply, is_below, lane_value, likely, number, scalar
from vyre_core.plan.device import DeviceInfo, axes_of, grid_for
from vyre_core.plan.log import as_words
from vyre_core.plan.plan import Dispatch
from vyre_core.schedule.ownership import known_values, longest

_ROUND_INDEX = lane_value("round_index")


@per_program
def failures(program: Program) -> list[Node]:
    """The statements that can fail. An entry names one by its place here."""
    return [node for node in statements(program.body) if node.checked or node.op in FAILURES]


def shown_values(node: Node) -> tuple[Expr, ...]:
    """The values that a statement's entry holds."""
    return indices(access_of(node)) if node.checked else node.args


def entry(serial: Expr, place: int, when: Expr, axes: int, node: Node) -> list[Expr]:
    """The words of an entry, for a launch with so many axes."""
    gids = [gid if axis < axes else number(0) for axis, gid in enumerate(GIDS)]
    return [serial, number(place), when, *gids, *as_words(shown_values(node))]


def checked(step: Dispatch, device: DeviceInfo, rounds: int) -> Program:
    """The program for a launch in a repeat of so many rounds.

    If it has a `record`, it takes the step's serial number as a last scalar.
    """
    program = step.program
    kept = _reachable(program, tuple(_ranges(step, device, rounds).items()))
    if not kept:
        return unchecked(program)
    room = device.limits.max_workgroup_bytes - program.workgroup_bytes
    return _recording(program, kept, axes_of(step.lanes), rounds > 1, longest(step), room)


def _ranges(step: Dispatch, device: DeviceInfo, rounds: int) -> dict[Expr, Interval]:
    program, size = step.program, device.subgroup_size
    found = {"subgroup_size": (size, size), "subgroup_lane": (0, size - 1)}
    found["round_index"] = 0, rounds - 1
    grid = grid_for(step.lanes, program.workgroup)
    for axis, count, groups, each in zip("xyz", step.lanes, grid, program.workgroup, strict=True):
        is_limited = axis == "x" and step.limit is not None
        running = groups * each if program.runs_whole_workgroups else count
        found |= {
            f"gid_{axis}": (0, min(running - 1, LONG)),
            f"lanes_{axis}": (0 if is_limited else count, count),
            f"local_id_{axis}": (0, min(each, running) - 1),
            f"workgroup_id_{axis}": (0, groups - 1),
            f"workgroup_size_{axis}": (each, each),
            f"num_workgroups_{axis}": (0 if is_limited else groups, groups),
        }
    known = {expr: (value, value) for expr, value in known_values(step).items()}
    return known | {lane_value(name): each for name, each in found.items() if name in program.ops}


@lru_cache(4096)
def _reachable(program: Program, given: tuple[tuple[Expr, Interval], ...]) -> frozenset[int]:
    return frozenset(map(int, reachable(_with_every_check(program), dict(given), "record")))


@per_program
def _with_every_check(program: Program) -> Body:
    every = range(len(failures(program)))
    return propagated(_written_out(program, every, LONG, lambda at, _: Node("record", str(at))))


@per_program
def unchecked(program: Program) -> Program:
    """The program without its checks and failures."""
    if not program.can_fail:
        return program
    return changed(program, body=_written_out(program, (), LONG, lambda _, node: node))


@per_program
def _recording(
    program: Program, kept: frozenset[int], axes: int, has_rounds: bool, bound: int, room: int
) -> Program:
    serial, when = unused_name(program, "serial"), _ROUND_INDEX if has_rounds else number(0)

    def record(place: int, node: Node) -> Node:
        return Node("record", args=(number(0), *entry(scalar(serial), place, when, axes, node)))

    body = _written_out(program, kept, bound, record)
    scalars = (*program.scalars, ScalarDecl(serial, U32))
    return with_exits(changed(program, body=body, scalars=scalars), room)


def _written_out(
    program: Program, kept: Container[int], bound: int, record: Callable[[int, Node], Node]
) -> Body:
    """The body, with a record for each failure that is kept. No axis is longer than `bound`."""
    places = iter(range(len(failures(program))))

    def on_node(node: Node) -> list[Node]:
        if node.op in FAILURES:
            return [record(place, node)] if (place := next(places)) in kept else []
        if not node.checked:
            return [node]
        access, plain = access_of(node), replace(node, checked=False)
        if (place := next(places)) not in kept:
            return [plain]
        pairs = zip(indices(access), program._sizes(access.name), strict=True)
        inside = likely(all_of(is_below(*pair, bound) for pair in pairs))
        return [Node.if_then(apply("not_", inside), [record(place, node)]), plain]

    return rewrite(program.body, None, on_node)
