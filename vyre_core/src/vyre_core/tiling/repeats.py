"""Replaces the repeats of a plan that gain from it with launches of several rounds each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from vyre_core.plan.device import DeviceInfo, axes_of
from vyre_core.plan.plan import Dispatch, Loop, Plan, PlanStep, View
from vyre_core.schedule.costs import expected_rounds
from vyre_core.tiling.channels import with_channels_joined
from vyre_core.tiling.pairs import Scratch, in_pairs
from vyre_core.tiling.receivers import with_receivers_apart
from vyre_core.tiling.rounds import read_round
from vyre_core.tiling.stencil import HERE, Untiled, reads
from vyre_core.tiling.waves import in_waves, is_large

_LEAST_ROUNDS = 4
# Each takes far longer to compile than its steps do.
_MOST_REPEATS = 8


def tiled(plan: Plan, device: DeviceInfo, runs: int, scratch: Scratch) -> Plan:
    """A plan with the same effects, for so many `runs`. Notes say why a repeat is left."""
    tiling = _Tiling(device, scratch)
    steps = tuple(tiling.sequence(plan.steps, runs))
    return replace(plan, steps=steps, notes=(*plan.notes, *tiling.notes))


class _Tiling:
    def __init__(self, device: DeviceInfo, scratch: Scratch) -> None:
        self._device, self._allocate = device, scratch
        self._memory: View | None = None
        self._repeats = 0
        self.notes: list[str] = []

    def sequence(self, steps: Sequence[PlanStep], runs: int) -> Iterator[PlanStep]:
        for step in steps:
            if isinstance(step, Dispatch):
                yield step
                continue
            try:
                made = self._loop(step, runs)
            except Untiled as reason:
                self.notes.append(f"{step.label} is not tiled in time: {reason}.")
                made = []
            self._repeats += bool(made)
            body = self.sequence(step.body, runs * expected_rounds(step))
            yield from made or [replace(step, body=tuple(body))]

    def _loop(self, loop: Loop, runs: int) -> list[PlanStep]:
        """The steps for a repeat, or none if it has plainly nothing to gain."""
        if loop.times < _LEAST_ROUNDS or not loop.body:
            return []
        if self._device.cpu_cores and not is_large(loop):
            if any(isinstance(step, Dispatch) and axes_of(step.lanes) > 1 for step in loop.body):
                raise Untiled("its arrays are small enough to stay in the cache")
            return []
        # On a CPU, swaps are gone by now. With a flag, they have left a when.
        if self._device.cpu_cores and loop.flag and any(isinstance(s, Loop) for s in loop.body):
            raise Untiled("it has while_set, and holds a swap, a repeat or a when")
        if self._repeats == _MOST_REPEATS:
            raise Untiled("its call has many others")
        try:
            return self._tiled(loop := with_channels_joined(loop), runs)
        except Untiled:
            if len((apart := with_receivers_apart(loop)).body) == len(loop.body):
                raise
        return self._tiled(apart, runs)

    def _tiled(self, loop: Loop, runs: int) -> list[PlanStep]:
        found, device = read_round(loop), self._device
        if all(at == HERE for stage in found.stencil.stages for _, at in reads(stage)):
            return []
        if device.cpu_cores:
            return [*in_waves(loop, found, device)]
        return [*in_pairs(loop, found, device, runs, self._scratch)]

    def _scratch(self, nbytes: int) -> View | None:
        """Repeats run one after another, and so can share it."""
        if self._memory is None or self._memory.nbytes < nbytes:
            self._memory = self._allocate(nbytes)
        return self._memory
