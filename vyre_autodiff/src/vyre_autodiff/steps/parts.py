"""The parts of a sequence. Each runs forwards once, and later backwards once.

The host drives them, but the rounds of an innermost repeat run on the device, many in a call.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set
from itertools import groupby
from typing import Protocol

import vyre_core as vy
from vyre_autodiff.kernels.setting import LAST, round_name
from vyre_autodiff.steps.blocks import Block
from vyre_autodiff.steps.context import Call, Context, Snapshot, size_of
from vyre_autodiff.steps.replays import own_param, replayed
from vyre_autodiff.steps.revolve import Action, revolve
from vyre_autodiff.steps.tape import Tape
from vyre_autodiff.steps.tree import Repeat, Tree, When, nodes
from vyre_core.plugin import Param

_COUNT = own_param("count")


class Part(Protocol):
    """It needs at `least` so many bytes, and so many of the `loops` in it could use more."""

    least: int
    loops: int
    stack_words: int

    def allot(self, memory: int) -> None:
        """Give it its memory, before it first runs."""

    def forward(self) -> None:
        """Leave the arrays as the steps would."""

    def backward(self) -> None:
        """Take the adjoints from after the steps to before them."""


class Series:
    """Steps within `depth` repeats. `lost` is overwritten between `forward` and `backward`."""

    def __init__(
        self, context: Context, trees: Sequence[Tree], lost: Set[Block], depth: int
    ) -> None:
        self._parts: list[Part] = []
        later = set(lost)
        for has_loop, run in reversed([(k, list(run)) for k, run in groupby(trees, _has_repeat)]):
            for group in [[each] for each in reversed(run)] if has_loop else [run]:
                self._parts.insert(0, _part(context, group, frozenset(later), depth))
                later |= context.writes(group)
        self.least = sum(part.least for part in self._parts)
        self.loops = sum(part.loops for part in self._parts)
        self.stack_words = max((part.stack_words for part in self._parts), default=0)

    def allot(self, memory: int) -> None:
        """See `Part`."""
        for part in self._parts:
            part.allot(part.least + (memory - self.least) * part.loops // max(self.loops, 1))

    def forward(self) -> None:
        """See `Part`."""
        for part in self._parts:
            part.forward()

    def backward(self) -> None:
        """See `Part`."""
        for part in reversed(self._parts):
            part.backward()


def _has_repeat(tree: Tree) -> bool:
    return any(isinstance(node, Repeat) for node in nodes([tree]))


def _part(context: Context, trees: list[Tree], lost: Set[Block], depth: int) -> Part:
    if context.writes(trees).isdisjoint(context.adjoints):
        return _Constant(context, trees, depth)
    if isinstance(trees[0], Repeat):
        return _Loop(context, trees[0], lost, depth)
    if isinstance(trees[0], When) and _has_repeat(trees[0]):
        return _Condition(context, trees[0], lost, depth)
    return _Straight(context, Tape(context, trees, lost, depth, has_slots=False))


class _Constant:
    """Steps that write nothing with an adjoint."""

    least = loops = stack_words = 0

    def __init__(self, context: Context, trees: Sequence[Tree], depth: int) -> None:
        self.forward = Call(context, replayed(trees, depth, depth, False))

    def allot(self, memory: int) -> None:
        pass

    def backward(self) -> None:
        pass


class _Straight:
    loops = 0

    def __init__(self, context: Context, tape: Tape) -> None:
        self._context, self._tape = context, tape
        self.least, self.stack_words = tape.slot_bytes, tape.stack_words

    def allot(self, memory: int) -> None:
        self.forward, self.backward = (Call(self._context, each) for each in self._tape.steps())


class _Condition(Series):
    def __init__(self, context: Context, when: When, lost: Set[Block], depth: int) -> None:
        super().__init__(context, when.body, lost, depth)
        self._flag, self._is_taken = when.reads[0], False

    def forward(self) -> None:
        self._is_taken = bool(self._flag)
        if self._is_taken:
            super().forward()

    def backward(self) -> None:
        if self._is_taken:
            super().backward()


class _Loop:
    """A repeat, in stages of so many rounds as its tape has slots, with checkpoints between.

    With a repeat inside, a stage is one round.
    """

    def __init__(self, context: Context, repeat: Repeat, lost: Set[Block], depth: int) -> None:
        self._context, self._repeat, self._first = context, repeat, own_param(round_name(depth))
        reads, self._written = context.reads(repeat.body), context.writes(repeat.body)
        self._state, self._inputs = reads & self._written, reads & lost - self._written
        self._body = replayed(repeat.body, depth + 1, depth, True)
        self._stage: _Rounds | _Round
        if any(map(_has_repeat, repeat.body)):
            self._stage = _Round(Series(context, repeat.body, self._written, depth + 1))
        else:
            tape = Tape(context, repeat.body, self._written, depth + 1, has_slots=True)
            is_fixed = repeat.flag is None and not isinstance(repeat.times, Param | vy.Array)
            self._stage = _Rounds(context, tape, is_fixed)
        self._trial = set() if repeat.flag is None else self._written
        self._fixed = size_of(self._inputs) + size_of(self._trial)
        self.least = (
            self._fixed + self._stage.least + size_of(self._state) * self._stage.needs_state
        )
        self.loops, self.stack_words = 1, self._stage.stack_words

    def allot(self, memory: int) -> None:
        context, repeat, backend = self._context, self._repeat, self._context.backend
        self._memory, self._checkpoints = memory - self._fixed, list[Snapshot]()
        self._entry, self._before = Snapshot(backend, self._inputs), Snapshot(backend, self._trial)
        self._calls: dict[str, Call] = {}
        self._rounds = backend.zeros(1, vy.u32)
        if repeat.flag is not None:
            trial = vy.repeat(self._body, repeat.times, repeat.flag, self._rounds, may_run_out=True)
            self._calls["trial"] = Call(context, [trial])
        if repeat.rounds is not None:
            self._calls["rounds"] = Call(context, [vy.fill(repeat.rounds, _COUNT)])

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
        self._entry.save()
        self._count, state = self._counted(), size_of(self._state)
        spare = self._stage.fit(self._count, self._memory, state)
        stages = -(-self._count // self._stage.length)
        checkpoints = min(spare // state if state else stages, stages)
        del self._checkpoints[checkpoints:]
        self._actions: Iterator[Action] = revolve(stages, checkpoints)
        self._pending = self._until_reversal()
        if self._repeat.rounds is not None:
            self._context.params[_COUNT.name] = self._count
            self._calls["rounds"]()

    def backward(self) -> None:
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
                    self._calls["advance"] = Call(self._context, [vy.repeat(self._body, _COUNT)])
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
        params |= {self._first.name: first, _COUNT.name: count, own_param(LAST).name: count - 1}


class _Round:
    """A stage of one round, whose parts get half of the spare memory."""

    length, needs_state = 1, True

    def __init__(self, body: Series) -> None:
        self._body, self._memory = body, 0
        self.least, self.stack_words = body.least, body.stack_words
        self.forward, self.backward = body.forward, body.backward

    def fit(self, rounds: int, memory: int, state: int) -> int:
        """Get ready for a repeat, and give the memory that is left for checkpoints of its state."""
        if not self._memory:
            spare = memory - self.least - state
            self._memory = self.least + max(spare // 2, spare - (rounds - 2) * state, 0)
            self._memory = min(self._memory, memory - state)
            self._body.allot(self._memory)
        return memory - self._memory


class _Rounds:
    """A stage of as many rounds as a tape has slots."""

    def __init__(self, context: Context, tape: Tape, is_fixed: bool) -> None:
        self._context, self._tape, self._is_fixed = context, tape, is_fixed
        self.least, self.stack_words, self.length = tape.slot_bytes, tape.stack_words, 0
        self.needs_state = tape.slot_bytes > 0
        self._steps: tuple[list[vy.Step], ...] = ()
        self._calls: dict[tuple[int, int], Call] = {}

    def fit(self, rounds: int, memory: int, state: int) -> int:
        """As that of `_Round`. If not all the rounds fit, the tape takes half of the memory."""
        slot = self._tape.slot_bytes
        most = min(memory // slot, self._tape.most_slots) if slot else 1 << 32
        if rounds > most:
            length = max(1, min(memory // 2, memory - state) // slot)
            length = min(length, most)
        else:
            length = max(
                rounds if self._is_fixed else min(1 << rounds.bit_length(), most), self.length, 1
            )
        if length != self.length:
            self._steps, self._calls, self.length = (), {}, length
            self._steps = self._tape.steps(length)
        return memory - slot * length

    def _run(self, way: int) -> None:
        # A count that is fixed is the quickest, and such a repeat has at most two.
        count = self._context.params[_COUNT.name] if self._is_fixed else 0
        if (way, count) not in self._calls:
            steps = [vy.repeat(self._steps[way], count or _COUNT)]
            self._calls[way, count] = Call(self._context, steps)
        self._calls[way, count]()

    def forward(self) -> None:
        self._run(0)

    def backward(self) -> None:
        self._run(1)
