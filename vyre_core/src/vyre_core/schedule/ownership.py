"""What the analysis of accesses says about a launch, once its sizes are known."""

from __future__ import annotations

from vyre_core.analysis.accesses import LONG, SHORT, Placement, accesses, placements
from vyre_core.analysis.uniformity import LANE_COUNTS
from vyre_core.ir import terms
from vyre_core.ir.expr import Expr
from vyre_core.plan.plan import Dispatch


def longest(step: Dispatch) -> int:
    """A bound on every axis of the launch and of its buffers. It takes only two values."""
    sizes = [*step.lanes, *(size for view in step.views for size in view.shape)]
    return SHORT if max(sizes) <= SHORT else LONG


def known_values(step: Dispatch) -> dict[Expr, int]:
    """The sizes and the scalars that the plan fixes."""
    program, values = step.program, dict(zip(LANE_COUNTS, step.lanes, strict=True))
    if step.limit:
        del values[LANE_COUNTS[0]]
    for buffer, view in zip(program.bound_buffers, step.views, strict=True):
        values.update(zip(terms.sizes(buffer), view.shape, strict=True))
    for declared, bits in zip(program.scalars, step.scalars, strict=True):
        if isinstance(bits, int) and declared.dtype.is_integer:
            value = terms.constant(terms.number(bits, declared.dtype))
            values[terms.scalar(declared.name, declared.dtype)] = value or 0
    return values


def placements_of(step: Dispatch, names: frozenset[str]) -> dict[str, frozenset[Placement]]:
    """The placements of some buffers of a launch whose program is in normal form."""
    values, found = known_values(step), accesses(step.program, longest(step))
    return {
        name: placements(uses, step.lanes, values) for name, uses in found.items() if name in names
    }
