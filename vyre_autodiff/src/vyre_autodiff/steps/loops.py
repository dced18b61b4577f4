"""Runs a repeat backwards, stage by stage, from checkpoints."""

from __future__ import annotations

from collections.abc import Iterator, Set

import vyre_core as vy
from vyre_autodiff.kernels.setting import LAST, round_name
from vyre_autodiff.steps.blocks import Block
from vyre_autodiff.steps.context import Call, Context, Snapshot, size_of
from vyre_autodiff.steps.replays import own_param, replayed
from vyre_autodiff.steps.revolve import Action, revolve
from vyre_autodiff.steps.stages import COUNT, Stage
from vyre_autodiff.steps.tree import Repeat
from vyre_core.plugin import Param


class Loop:
    """A `Part` for a repeat, whose rounds run in stages with checkpoints between."""

    def __init__(
        self, context: Context, repeat: Repeat, stage: Stage, lost: Set[Block], depth: int
    ) -> None:
        self._context, self._repeat, self._first = context, repeat, own_param(round_name(depth))
        reads, self._written = context.reads(repeat.body), context.writes(repeat.body)
        lost = lost | context.blocks.under(repeat.writes)
        self._state, self._inputs = reads & self._written, reads & lost - self._written
        self._body = replayed(repeat.body, depth + 1, depth, True)
        self._stage = stage
        self._trial = set() if repeat.flag is None else self._written
        self._fixed = size_of(self._inputs) + size_of(self._trial)
        self.least = (
            self._fixed + self._stage.least + size_of(self._state) * self._stage.needs_state
        )
        self.loops, self.stack_words = 1, self._stage.stack_words

    def allot(self, memory: int) -> None:
        """See `Part`."""
        context, repeat, backend = self._context, self._repeat, self._context.backend
        self._memory, self._checkpoints = memory - self._fixed, list[Snapshot]()
        self._entry, self._before = Snapshot(backend, self._inputs), Snapshot(backend, self._trial)
        self._calls: dict[str, Call] = {}
        self._rounds = backend.zeros(1, vy.u32)
        if repeat.flag is not None:
            trial = vy.repeat(self._body, repeat.times, repeat.flag, self._rounds, may_run_out=True)
            self._calls["trial"] = Call(context, [trial])
        if repeat.rounds is not None:
            self._calls["rounds"] = Call(context, [vy.fill(repeat.rounds, COUNT)])

    def _counted(self) -> int:
        """The rounds that the repeat is about to make."""
        times, params = self._repeat.times, self._context.params
        if self._repeat.flag is None:
            return int(params[times.name] if isinstance(times, Param) else times)
        self._before.save()
        params[self._first.name] = 0
        self._calls["trial"]()
        self._before.restore()
        return int(self._rounds)

    def forward(self) -> None:
        """See `Part`."""
        self._entry.save()
        self._count, state = self._counted(), size_of(self._state)
        spare = self._stage.fit(self._count, self._memory, state)
        stages = -(-self._count // self._stage.length)
        checkpoints = min(spare // state if state else stages, stages)
        del self._checkpoints[checkpoints:]  # Before the stage makes a longer tape.
        self._actions: Iterator[Action] = revolve(stages, checkpoints)
        self._pending = self._until_reversal()
        if self._repeat.rounds is not None:
            self._context.params[COUNT.name] = self._count
            self._calls["rounds"]()

    def backward(self) -> None:
        """See `Part`."""
        self._entry.restore()
        while self._pending is not None:
            self._set_rounds(self._pending, self._pending + 1)
            self._stage.backward()
            self._pending = self._until_reversal()

    def _until_reversal(self) -> int | None:
        """Go on until a stage has been run for its adjoint, and give that stage."""
        for kind, at, to in self._actions:
            if kind == "reverse":
                self._set_rounds(at, at + 1)
                self._stage.forward()
                return at
            if kind == "advance":
                self._set_rounds(at, to)
                if "advance" not in self._calls:
                    self._calls["advance"] = Call(self._context, [vy.repeat(self._body, COUNT)])
                self._calls["advance"]()
            elif kind == "restore":
                self._checkpoints[at].restore()
            else:
                if at == len(self._checkpoints):
                    self._checkpoints.append(Snapshot(self._context.backend, self._state))
                self._checkpoints[at].save()
        return None

    def _set_rounds(self, start: int, stop: int) -> None:
        first, params = start * self._stage.length, self._context.params
        count = min(stop * self._stage.length, self._count) - first
        params |= {self._first.name: first, COUNT.name: count, own_param(LAST).name: count - 1}
