"""The optimiser's last pass, for CPUs: lanes become loops, and a small repeat one launch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from vyre_core.errors import InvalidProgram
from vyre_core.ir.operators import ATOMICS
from vyre_core.ir.types import Triple
from vyre_core.optimise.combine import fused_steps, repeated_while
from vyre_core.optimise.ledger import Ledger
from vyre_core.optimise.rows import in_rows
from vyre_core.optimise.specialise import aliased, merge_twins
from vyre_core.plan.plan import Dispatch, Loop, PlanStep
from vyre_core.runtime.driver import DeviceInfo

_ONE = (1, 1, 1)
# A thread's lanes. Those that go round a loop together should stay in the nearest cache.
_LANES, _LOOPING_LANES = 1 << 14, 1 << 10
_THREADS_A_CORE = 4
# Waking the other cores takes as long as some millions of vectorised nodes. The more cores would
# stand idle, the smaller a step must be to stay on one.
_SOLO_COST, _LEAST_SOLO_COST = 1 << 26, 1 << 22
_ATOMIC_WEIGHT = 32
# Each step's code is repeated in the one launch, and compile time grows faster than its size.
_SOLO_STEPS, _SOLO_NODES = 16, 2000


class ForCpu:
    """Rewrites the steps of one plan."""

    def __init__(self, device: DeviceInfo, ledger: Ledger) -> None:
        self._device = device
        self._ledger = ledger

    def sequence(self, steps: Sequence[PlanStep]) -> tuple[PlanStep, ...]:
        """Steps with the same effects."""
        return tuple([self._step(step) for step in steps])

    def _step(self, step: PlanStep) -> PlanStep:
        if isinstance(step, Loop):
            return self._solo_loop(step) or replace(step, body=self.sequence(step.body))
        return self._shared(step, self._threads(step)) or step

    def _threads(self, step: Dispatch) -> Triple:
        """How many parts to cut each axis into. Rows stay whole if they can."""
        each = _LOOPING_LANES if step.program.has_loops else _LANES
        wanted = max(math.prod(step.lanes) // each, self._device.cpu_cores * _THREADS_A_CORE)
        parts = [1, 1, 1]
        for axis in (2, 1, 0):
            parts[axis] = min(wanted, step.lanes[axis], self._device.limits.max_grid[axis])
            wanted = -(-wanted // parts[axis])
        return parts[0], parts[1], parts[2]

    def _shared(self, step: Dispatch, threads: Triple) -> Dispatch | None:
        """The step's lanes as loops in so many threads."""
        axes = 3 if step.lanes[2] > 1 else 2 if step.lanes[1] > 1 else 1
        limit = (step.limit,) if step.limit else ()
        program = in_rows(step.program, axes, bool(limit), bool(aliased(step)))
        if step.native or program is None:
            return None
        offsets = step.scalar_offsets + self._ledger.constants(*step.lanes[:axes])
        label = f"loops over the {math.prod(step.lanes):,} lanes of [{step.label}]"
        made = Dispatch(program, step.bindings + limit, threads, offsets, None, label)
        return self._ledger.costing(made, self._work(step) // math.prod(threads))

    def _work(self, step: Dispatch) -> int:
        return self._ledger.cost(step) * math.prod(step.lanes)

    def _solo(self, step: PlanStep) -> Dispatch | None:
        """A small step as one lane."""
        made = self._solo_loop(step) if isinstance(step, Loop) else self._shared(step, _ONE)
        if not isinstance(made, Dispatch):
            return None
        weight = _ATOMIC_WEIGHT if made.program.ops & ATOMICS.keys() else 1
        most = max(_SOLO_COST // self._device.cpu_cores, _LEAST_SOLO_COST)
        return made if weight * self._work(made) <= most else None

    def _solo_loop(self, loop: Loop) -> PlanStep | None:
        """A repeat of small steps as one lane, which needs no launch and no wait between them."""
        if not 1 <= len(loop.body) <= _SOLO_STEPS:
            return None
        # The host tells from the flag whether to go on, so the count must not land on it.
        if loop.flag and loop.rounds and loop.flag.overlaps(loop.rounds):
            return None
        steps = [solo for step in loop.body if (solo := self._solo(step))]
        if len(steps) == len(loop.body) and sum(s.program.size for s in steps) <= _SOLO_NODES:
            with suppress(InvalidProgram):  # Together they pass one of a program's limits.
                return self._looped(loop, fused_steps(steps, _ONE), sum(map(self._work, steps)))
        return None

    def _looped(self, loop: Loop, body: Dispatch, cost: int) -> PlanStep:
        rounds = min(loop.times, max(1, self._ledger.slice_cost // (cost or 1)))
        is_sliced = rounds < loop.times
        constants = self._ledger.constants(loop.times, rounds, rounds if is_sliced else 0)
        launch = replace(
            body,
            program=repeated_while(body.program, bool(loop.flag), bool(loop.rounds)),
            bindings=(*body.bindings, *filter(None, (loop.flag, loop.rounds))),
            scalar_offsets=body.scalar_offsets + constants,
            label=f"up to {rounds:,} rounds on one core of [{body.label}]",
        )
        launch = self._ledger.costing(merge_twins(launch), rounds * cost)
        if not is_sliced:
            return launch
        return replace(loop, body=(launch,), times=-(-loop.times // rounds), rounds=None)
