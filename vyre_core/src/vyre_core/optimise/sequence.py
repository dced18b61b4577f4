"""The sequence optimiser: one pass over a plan that fuses launches and folds repeats into them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from vyre_core.ir import limits
from vyre_core.ir.types import DataType
from vyre_core.optimise.combine import LOOP_SCALARS, repeated
from vyre_core.optimise.cpu import ForCpu
from vyre_core.optimise.fusion import Group, obstacle
from vyre_core.optimise.lanewise import lanewise
from vyre_core.optimise.ledger import Ledger
from vyre_core.optimise.specialise import merge_twins
from vyre_core.plan.builtins import fill_program
from vyre_core.plan.plan import Dispatch, Loop, Plan, PlanStep
from vyre_core.runtime.driver import DeviceInfo


def optimise(plan: Plan, device: DeviceInfo) -> tuple[Plan, bytes]:
    """A plan with the same effects, and the constants to put after the call's scalars."""
    ledger = Ledger(device, plan.scalar_bytes)
    optimiser = _Optimiser(ledger)
    steps = optimiser.sequence(plan.steps)
    if device.cpu_cores:
        steps = ForCpu(device, ledger).sequence(steps)
    scalar_bytes = plan.scalar_bytes + len(ledger.packed)
    notes = tuple(optimiser.notes)
    return replace(plan, steps=steps, scalar_bytes=scalar_bytes, notes=notes), bytes(ledger.packed)


class _Optimiser:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.notes: list[str] = []

    def sequence(self, steps: Sequence[PlanStep]) -> tuple[PlanStep, ...]:
        runs: list[Group | PlanStep] = []
        for given in steps:
            for step in self._loop(given) if isinstance(given, Loop) else [merge_twins(given)]:
                self._append(runs, step)
        return tuple([self._fused(run) if isinstance(run, Group) else run for run in runs])

    def _append(self, runs: list[Group | PlanStep], step: PlanStep) -> None:
        if isinstance(step, Loop):
            runs.append(step)
        elif reason := obstacle(step):
            self.notes.append(f"{step.label} is not fused: {reason}.")
            runs.append(step)
        elif not runs or not isinstance(group := runs[-1], Group):
            runs.append(Group(step))
        elif reason := group.objection(step):
            self.notes.append(f"{step.label} is not fused with {group.steps[-1].label}: {reason}.")
            runs.append(Group(step))
        else:
            group.add(step)

    def _fused(self, group: Group) -> Dispatch:
        return self._ledger.costing(group.launch(), sum(map(self._ledger.cost, group.steps)))

    def _loop(self, loop: Loop) -> list[PlanStep]:
        body = self.sequence(loop.body)
        if loop.flag:
            return [replace(loop, body=body)]
        steps = self._repeat(replace(loop, body=body, rounds=None)) if body else []
        if loop.rounds:
            program, value = fill_program(DataType.U32), self._ledger.constants(loop.times)
            steps.append(Dispatch(program, (loop.rounds,), (1, 1, 1), value, None, loop.label))
        return steps

    def _repeat(self, loop: Loop) -> list[PlanStep]:
        step, reason = loop.body[0], "its steps do not fuse into one"
        if len(loop.body) == 1 and isinstance(step, Dispatch):
            per_launch = self._ledger.rounds_in_a_slice(step)
            if not (reason := obstacle(step) or _loop_obstacle(step, per_launch) or ""):
                return self._in_registers(loop, step, per_launch)
        self.notes.append(f"{loop.label} does not run in registers: {reason}.")
        return [loop]

    def _in_registers(self, loop: Loop, step: Dispatch, per_launch: int) -> list[PlanStep]:
        def launch(rounds: int, first: int, stride: int) -> Dispatch:
            offsets = step.scalar_offsets + self._ledger.constants(rounds, first, stride)
            label = f"{rounds:,} rounds in registers of [{step.label}]"
            made = replace(
                step, program=repeated(step.program), scalar_offsets=offsets, label=label
            )
            return self._ledger.costing(made, rounds * self._ledger.cost(step))

        if loop.times <= per_launch:
            return [launch(loop.times, 0, 0)]
        slices, rest = divmod(loop.times, per_launch)
        sliced = replace(loop, body=(launch(per_launch, 0, per_launch),), times=slices)
        return [sliced, launch(rest, loop.times - rest, 0)] if rest else [sliced]


def _loop_obstacle(step: Dispatch, per_launch: int) -> str | None:
    accesses = lanewise(step.program)
    if accesses is None or accesses.flags:
        return "several lanes write one element, and must do so a round at a time"
    if per_launch < 2:
        return "one round takes too long, or has a loop of no constant length"
    if len(step.program.scalars) + len(LOOP_SCALARS) > limits.MAX_SCALARS:
        return "one round has too many scalars"
    return None
