"""Chooses for each sum of a launch the cheapest statement that gives its bits."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter

from vyre_core.analysis.accesses import Placement, accesses, is_owned, kept_apart, placements
from vyre_core.analysis.cost import MOST_ITERATIONS
from vyre_core.analysis.normal_form import normal_form
from vyre_core.analysis.ranges import Ranges
from vyre_core.analysis.uniformity import GIDS
from vyre_core.ir.expr import Expr
from vyre_core.ir.node import LOOPS, SUMS, Node, indices, statements
from vyre_core.ir.program import Program, changed, per_program
from vyre_core.ir.rewrite import rewrite, substituted, with_values
from vyre_core.ir.sums import are_totals, by_buffer
from vyre_core.ir.terms import apply, cast, constant, load, number, signed, variable
from vyre_core.ir.types import DataType, Triple
from vyre_core.plan.device import DeviceInfo, grid_for
from vyre_core.plan.plan import Dispatch, PlanStep, with_dispatches
from vyre_core.schedule.aliases import aliased
from vyre_core.schedule.ownership import known_values, longest

_EXTREMES = {"atomic_min": "total_min", "atomic_max": "total_max"}
_COMBINING = frozenset({*SUMS, *_EXTREMES})
# The atomics of fewer lanes take less time than the launches that finish a sum take to compile.
_MANY_LANES = 1 << 18


def with_plain_additions(steps: Sequence[PlanStep]) -> tuple[PlanStep, ...]:
    """Steps with no sum into an array whose elements get one term each, at most.

    This goes before the checks, whose exits would hide the bounds of loops.
    """
    return _with_programs(steps, _plain)


def with_cheapest_sums(steps: Sequence[PlanStep], device: DeviceInfo) -> tuple[PlanStep, ...]:
    """Steps with the same effects. An atomic `min` or `max` of one element becomes a total too."""
    return _with_programs(steps, partial(_cheapest, device=device))


def _with_programs(
    steps: Sequence[PlanStep], choose: Callable[[Dispatch], Program]
) -> tuple[PlanStep, ...]:
    known: dict[object, Program] = {}

    def chosen(step: Dispatch) -> Dispatch:
        if _COMBINING.isdisjoint(step.program.ops):
            return step
        if (key := step.structure) not in known:
            known[key] = choose(step)
        return replace(step, program=known[key])

    return with_dispatches(steps, chosen)


def _plain(step: Dispatch) -> Program:
    if (normal := normal_form(step.program)) is None:
        return step.program
    summed = [name for name, (op, _) in _combined(normal).items() if op in SUMS]
    single = [name for name in summed if _gets_one_term(replace(step, program=normal), name)]
    return _with_ops(step.program, tuple([(name, "store") for name in single]))


def _cheapest(step: Dispatch, device: DeviceInfo) -> Program:
    # Short loops are unrolled in the normal form, so it has more indices that are fixed.
    normal = normal_form(step.program)
    program, chosen = normal or step.program, []
    for name, (op, is_fixed) in _combined(program).items():
        dtype = program.buffers_by_name[name].dtype
        if op in _EXTREMES:
            op = _EXTREMES[op] if is_fixed and name not in aliased(step) else op
        elif dtype.bits < 32:
            op = "sum"
        elif dtype is not DataType.F64:  # Its sums and its totals have different definitions.
            is_sum = dtype.is_float or (normal and _is_crowded(step, name, device))
            op = "total" if is_fixed or op == "total" else "sum" if is_sum else "atomic_add"
        chosen.append((name, op))
    needs_normal = any(op.startswith("total") for _, op in chosen)
    return _with_ops(program if needs_normal else step.program, tuple(chosen))


@per_program
def _combined(program: Program) -> dict[str, tuple[str, bool]]:
    """Each buffer that is only combined into: how, and whether its indices suit totals."""
    return {
        name: (uses[0].op, are_totals(map(indices, uses)))
        for name, uses in by_buffer(program.body).items()
        if uses[0].op in _COMBINING
        and program.buffers_by_name[name].is_bound
        and all(isinstance(u, Node) and u.op == uses[0].op and not u.result for u in uses)
    }


def _is_crowded(step: Dispatch, name: str, device: DeviceInfo) -> bool:
    """Whether a CPU's lanes so outnumber a buffer's elements that copies of it beat atomics."""
    view = step.views[[buffer.name for buffer in step.program.bound_buffers].index(name)]
    least = max(_MANY_LANES, view.length * device.cpu_cores)
    return bool(device.cpu_cores) and not step.limit and math.prod(step.lanes) >= least


def _gets_one_term(step: Dispatch, name: str) -> bool:
    """Whether no element of a buffer gets two terms. The launch's program is in normal form."""
    loops = [node for node in statements(step.program.body) if node.op in LOOPS]
    loops = [n for n in loops if any(s.op in SUMS and s.name == name for s in statements([n]))]
    values = known_values(step)
    if loops:
        if len(loops) > 1 or loops[0].op != "loop" or step.lanes[1] > 1:
            return False
        step = _with_iterations_along_y(step, loops[0], values)
    return all(
        _are_apart([placements([use], step.lanes, values) for use in uses], step.lanes)
        for uses in kept_apart(accesses(step.program, longest(step))[name], attrgetter("indices"))
    )


def _are_apart(found: Sequence[frozenset[Placement]], lanes: Triple) -> bool:
    """Whether no two accesses meet, of any lanes. Each has its placements in `found`."""
    if not all(is_owned(each, lanes) for each in found):
        return False
    if len(found) == 1:
        return True
    # On some axis, the offsets differ modulo every stride.
    for axis, strides, _ in found[0]:
        period = min(abs(stride) for stride in strides if stride)
        same = [p for each in found for p in each if p[:2] == (axis, strides)]
        offsets = [signed(placement.offset, 32) for placement in same]
        if (
            all(stride % period == 0 for stride in strides)
            and len(set(offsets)) == len(found)
            and max(offsets) - min(offsets) < period
        ):
            return True
    return False


def _with_iterations_along_y(step: Dispatch, loop: Node, values: Mapping[Expr, int]) -> Dispatch:
    """A launch with the same indices, and a lane for each value that a loop's counter can have."""
    known = {expr: (value, value) for expr, value in values.items()}
    ranges = Ranges(known | {GIDS[0]: (0, step.lanes[0] - 1)}, frozenset())
    (first, _), (_, stop) = map(ranges.of, loop.args)
    dtype = loop.args[0].dtype
    counter = apply("add", cast(GIDS[1], dtype), first)
    body = substituted(step.program.body, {GIDS[1]: number(0), variable(loop.name, dtype): counter})
    lanes = step.lanes[0], max(stop - first, 1), step.lanes[2]
    return replace(step, program=changed(step.program, body=body), lanes=lanes)


@per_program
def _with_ops(program: Program, chosen: tuple[tuple[str, str], ...]) -> Program:
    ops = dict(chosen)

    def on_node(node: Node) -> list[Node]:
        if node.op not in _COMBINING or (op := ops.get(node.name, node.op)) == node.op:
            return [node]
        *index, term = node.args
        if op == "store":
            term = apply("add", load(program.buffers_by_name[node.name], *index), term)
        return [replace(node, op=op, args=(*index, term))]

    body = rewrite(program.body, None, on_node)
    return program if body == program.body else changed(program, body=body)


def most_terms(step: Dispatch) -> int:
    """A bound on those of all the sums of a launch."""
    program, known = normal_form(step.program) or step.program, known_values(step)
    values = {expr: number(value, expr.dtype) for expr, value in known.items()}

    def count(body: Sequence[Node]) -> int:
        total = 0
        for node in body:
            inner, times = sum(map(count, node.blocks)), 1
            if inner and node.op in LOOPS:
                ends = [*map(constant, with_values(node.args, values))]
                is_known = node.op == "loop" and None not in ends
                times = max((ends[1] or 0) - (ends[0] or 0), 0) if is_known else MOST_ITERATIONS
            total += inner * times + (node.op in SUMS)
        return total

    workgroup = program.workgroup if program.runs_whole_workgroups else (1, 1, 1)
    return max(count(program.body), 1) * math.prod((*grid_for(step.lanes, workgroup), *workgroup))
