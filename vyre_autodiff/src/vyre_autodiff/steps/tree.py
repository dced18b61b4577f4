"""The user's steps in one form: launches, swaps, repeats and conditions, on device arrays."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, TypeAlias

import vyre_core as vy
from vyre_core import plugin

Scalar: TypeAlias = Any


@dataclass(eq=False)
class Launch:
    """A `step`, and the same as a `program` on `arrays` of its buffers' types and shapes.

    One that only moves data that is not floats has no program.
    """

    step: vy.Step
    reads: list[vy.Array]
    writes: list[vy.Array]
    program: vy.Program | None = None
    arrays: Sequence[vy.Array] = ()
    scalars: Sequence[Scalar] = ()
    lanes: tuple[int, int, int] = (1, 1, 1)
    limit: vy.Array | None = None


@dataclass(eq=False)
class Swap:
    """It reads and writes both arrays."""

    reads: list[vy.Array]
    writes: list[vy.Array]


@dataclass(eq=False)
class When:
    """It `reads` its flag."""

    body: list[Tree]
    reads: list[vy.Array]
    writes: list[vy.Array] = field(default_factory=list)


@dataclass(eq=False)
class Repeat:
    """Its body starts by clearing any `flag`, so a known count can stand for the test."""

    body: list[Tree]
    times: Scalar
    flag: vy.Array | None
    rounds: vy.Array | None

    @property
    def is_fixed(self) -> bool:
        """Whether it always makes as many rounds."""
        return self.flag is None and not isinstance(self.times, plugin.Param | vy.Array)

    @property
    def reads(self) -> list[vy.Array]:
        """Its own, and not those of its body."""
        return [each for each in (self.times, self.flag) if isinstance(each, vy.Array)]

    @property
    def writes(self) -> list[vy.Array]:
        """The same."""
        return [] if self.rounds is None else [self.rounds]


Tree: TypeAlias = Launch | Swap | When | Repeat


def arrays_of(trees: Sequence[Tree]) -> Iterator[vy.Array]:
    """All that the steps are given, whether they use them or not."""
    for node in nodes(trees):
        yield from (*node.reads, *node.writes, *(node.arrays if isinstance(node, Launch) else ()))


def constants_of(trees: Sequence[Tree]) -> dict[vy.Program, tuple[int | None, ...]]:
    """For each scalar of each program, any integer that all its launches are given."""
    found: dict[vy.Program, tuple[int | None, ...]] = {}
    for node in nodes(trees):
        if isinstance(node, Launch) and node.program:
            given = tuple(
                int(value) if each.dtype.is_integer and isinstance(value, Integral) else None
                for each, value in zip(node.program.scalars, node.scalars, strict=False)
            )
            pairs = zip(given, found.get(node.program, given), strict=True)
            found[node.program] = tuple([a if a == b else None for a, b in pairs])
    return found


def nodes(trees: Sequence[Tree]) -> Iterator[Tree]:
    """Each one, and all within it."""
    for tree in trees:
        yield tree
        yield from nodes(tree.body) if isinstance(tree, When | Repeat) else ()
