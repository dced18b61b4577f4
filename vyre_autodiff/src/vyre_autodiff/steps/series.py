"""Cuts a sequence into parts, which the host runs one after another."""

from __future__ import annotations

from collections.abc import Sequence, Set
from itertools import groupby

from vyre_autodiff.steps.blocks import Block
from vyre_autodiff.steps.context import Context
from vyre_autodiff.steps.loops import Loop
from vyre_autodiff.steps.parts import Constant, Part, Straight
from vyre_autodiff.steps.stages import Round, Rounds, Stage
from vyre_autodiff.steps.tape import Tape
from vyre_autodiff.steps.tree import Repeat, Tree, When, nodes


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


def _has_repeat(tree: Tree) -> bool:
    return any(isinstance(node, Repeat) for node in nodes([tree]))


def _part(context: Context, trees: list[Tree], lost: Set[Block], depth: int) -> Part:
    if context.writes(trees).isdisjoint(context.adjoints):
        return Constant(context, trees, depth)
    if isinstance(trees[0], Repeat):
        return Loop(context, trees[0], _stage(context, trees[0], depth + 1), lost, depth)
    if isinstance(trees[0], When) and _has_repeat(trees[0]):
        return _Condition(context, trees[0], lost, depth)
    return Straight(context, Tape(context, trees, lost, depth, has_slots=False))


def _stage(context: Context, repeat: Repeat, depth: int) -> Stage:
    written = context.writes(repeat.body)
    if any(map(_has_repeat, repeat.body)):
        return Round(Series(context, repeat.body, written, depth))
    tape = Tape(context, repeat.body, written, depth, has_slots=True)
    return Rounds(context, tape, repeat.is_fixed)
