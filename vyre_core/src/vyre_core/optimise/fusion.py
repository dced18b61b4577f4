"""Decides which neighbouring launches may run as one.

Between two launches every lane waits for all the others. That wait can go if whatever one launch
writes, the other touches only in the same lane.
"""

from __future__ import annotations

from dataclasses import dataclass

from vyre_core.ir import limits
from vyre_core.ir.program import Program
from vyre_core.optimise.combine import fused_steps, nesting
from vyre_core.optimise.lanewise import lanewise
from vyre_core.optimise.specialise import aliased
from vyre_core.plan.plan import Dispatch
from vyre_core.runtime.driver import Binding

# Past these, compile time grows and little more is gained.
_MAX_PARTS = 32
_MAX_NODES = 2000

_WORKGROUP_VALUES = {
    "subgroup_lane",
    "local_id_x",
    "workgroup_id_x",
    "workgroup_size_x",
    "num_workgroups_x",
}


def obstacle(step: Dispatch) -> str | None:
    """Why a launch must stay as it is, if it must."""
    program = step.program
    if step.native:
        return "it is hand-written"
    if program.runs_whole_workgroups or program.workgroup_bytes:
        return "its lanes work together"
    if not lanewise(program):
        return "it has atomics, or uses what it writes at another index than the lane's own"
    if step.lanes[1:] != (1, 1) or program.workgroup[1:] != (1, 1):
        return "it has several axes"
    if aliased(step):
        return "its buffers overlap"
    if len(program.buffers) > len(program.bound_buffers):
        return "it has local arrays"
    if program.size > _MAX_NODES or nesting(program) >= limits.MAX_NESTING - 1:
        return "its program is too large"
    return None


@dataclass(frozen=True)
class _Use:
    """What some launches do with one binding."""

    binding: Binding
    is_written: bool
    crosses_lanes: bool


def _uses(step: Dispatch) -> list[_Use]:
    program, accesses = step.program, lanewise(step.program)
    assert accesses is not None
    crossing = accesses.gathered | accesses.flags
    return [
        _Use(binding, buffer.name in program.written, buffer.name in crossing)
        for buffer, binding in zip(program.bound_buffers, step.bindings, strict=True)
    ]


class Group:
    """Launches, none with an `obstacle`, that will run as one."""

    def __init__(self, step: Dispatch) -> None:
        self.steps: list[Dispatch] = []
        self._uses: dict[object, _Use] = {}
        self._nodes = self._scalars = 0
        self._shaped_by: Program | None = None
        self.add(step)

    def objection(self, step: Dispatch) -> str | None:
        """Why the next launch cannot join, if it cannot."""
        first, program = self.steps[0], step.program
        if step.lanes != first.lanes:
            return "they run different numbers of lanes"
        if (step.limit and step.limit.address) != (first.limit and first.limit.address):
            return "they have different limits"
        shaped = self._shaped_by
        if shaped and program.ops & _WORKGROUP_VALUES and program.workgroup != shaped.workgroup:
            return "they depend on workgroups of different sizes"
        for buffer, use in zip(program.bound_buffers, _uses(step), strict=True):
            for earlier in self._uses.values():
                if (use.is_written or earlier.is_written) and use.binding.overlaps(earlier.binding):
                    if use.binding._extent != earlier.binding._extent:
                        return f"{buffer.name!r} overlaps memory of another extent or type"
                    if use.crosses_lanes or earlier.crosses_lanes:
                        return f"{buffer.name!r} is written, and also used across lanes"
        extents = self._uses.keys() | {binding._extent for binding in step.bindings}
        if (
            len(self.steps) == _MAX_PARTS
            or self._nodes + program.size > _MAX_NODES
            or len(extents) > limits.MAX_BUFFERS
            or self._scalars + len(program.scalars) > limits.MAX_SCALARS
        ):
            return "the fused program would be too large"
        return None

    def add(self, step: Dispatch) -> None:
        """Take in a launch that met no `objection`."""
        self.steps.append(step)
        self._nodes += step.program.size
        self._scalars += len(step.program.scalars)
        if step.program.ops & _WORKGROUP_VALUES:
            self._shaped_by = step.program
        for use in _uses(step):
            earlier = self._uses.get(use.binding._extent, use)
            self._uses[use.binding._extent] = _Use(
                use.binding,
                use.is_written or earlier.is_written,
                use.crosses_lanes or earlier.crosses_lanes,
            )

    def launch(self) -> Dispatch:
        """The one launch that does it all. It writes everything that the separate ones wrote."""
        first = self.steps[0]
        if len(self.steps) == 1:
            return first
        return fused_steps(self.steps, (self._shaped_by or first.program).workgroup)
