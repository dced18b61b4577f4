"""The parts of a sequence. Each runs forwards once, and later backwards once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from vyre_autodiff.steps.context import Call, Context
from vyre_autodiff.steps.replays import replayed
from vyre_autodiff.steps.tape import Tape
from vyre_autodiff.steps.tree import Tree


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


class Constant:
    """Steps that write nothing with an adjoint."""

    least = loops = stack_words = 0

    def __init__(self, context: Context, trees: Sequence[Tree], depth: int) -> None:
        self.forward = Call(context, replayed(trees, depth, depth, False))

    def allot(self, memory: int) -> None:
        """See `Part`."""

    def backward(self) -> None:
        """See `Part`."""


class Straight:
    """Steps without a repeat among them."""

    loops = 0

    def __init__(self, context: Context, tape: Tape) -> None:
        self._context, self._tape = context, tape
        self.least, self.stack_words = tape.slot_bytes, tape.stack_words

    def allot(self, memory: int) -> None:
        """See `Part`."""
        self.forward, self.backward = (Call(self._context, each) for each in self._tape.steps())
