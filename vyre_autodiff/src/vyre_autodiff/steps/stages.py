"""The rounds of a repeat that lie between two checkpoints."""

from __future__ import annotations

from typing import TypeAlias

import vyre_core as vy
from vyre_autodiff.steps.context import Call, Context
from vyre_autodiff.steps.parts import Part
from vyre_autodiff.steps.replays import own_param
from vyre_autodiff.steps.tape import Tape

COUNT = own_param("count")
"""The rounds that a call is to make."""


class Round:
    """One round with a repeat inside, whose parts get half of the spare memory."""

    length, needs_state = 1, True

    def __init__(self, body: Part) -> None:
        self._body = body
        self._memory: int | None = None
        self.least, self.stack_words = body.least, body.stack_words
        self.forward, self.backward = body.forward, body.backward

    def fit(self, rounds: int, memory: int, state: int) -> int:
        """Get ready for a repeat, and give the memory that is left for checkpoints of its state."""
        if self._memory is None:
            spare = memory - self.least - state
            self._memory = self.least + max(spare // 2, spare - (rounds - 2) * state, 0)
            self._memory = min(self._memory, memory - state)
            self._body.allot(self._memory)
        return memory - self._memory


class Rounds:
    """As many rounds as a tape has slots, which run on the device in one call."""

    def __init__(self, context: Context, tape: Tape, is_fixed: bool) -> None:
        self._context, self._tape, self._is_fixed = context, tape, is_fixed
        self.least, self.stack_words, self.length = tape.slot_bytes, tape.stack_words, 0
        self.needs_state = tape.slot_bytes > 0
        self._steps: tuple[list[vy.Step], ...] = ()
        self._calls: dict[tuple[int, int], Call] = {}

    def fit(self, rounds: int, memory: int, state: int) -> int:
        """As that of `Round`. If not all the rounds fit, the tape takes half of the memory."""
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
        return memory - slot * length

    def _run(self, way: int) -> None:
        # A count that is fixed is the quickest, and such a repeat has at most two.
        count = self._context.params[COUNT.name] if self._is_fixed else 0
        if (way, count) not in self._calls:
            self._steps = self._steps or self._tape.steps(self.length)
            steps = [vy.repeat(self._steps[way], count or COUNT)]
            self._calls[way, count] = Call(self._context, steps)
        self._calls[way, count]()

    def forward(self) -> None:
        """Run the rounds, and fill the tape."""
        self._run(0)

    def backward(self) -> None:
        """Run their adjoints."""
        self._run(1)


Stage: TypeAlias = Round | Rounds
