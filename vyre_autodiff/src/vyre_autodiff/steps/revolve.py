"""Binomial checkpointing, after Griewank and Walther's Revolve (ACM TOMS 26, 2000)."""

from __future__ import annotations

from collections.abc import Iterator
from math import comb
from typing import Literal, NamedTuple


class Action(NamedTuple):
    """Save or restore the checkpoint `at`; or advance from stage `at` to `to`; or reverse one."""

    kind: Literal["save", "restore", "advance", "reverse"]
    at: int
    to: int = 0


def revolve(stages: int, checkpoints: int) -> Iterator[Action]:
    """Reverses the stages, last first, with the fewest advances. Several need a checkpoint."""
    kept, at = list[int](), 0
    for last in reversed(range(stages)):
        if at > last:
            if kept[-1] > last:
                kept.pop()
            at = kept[-1]
            yield Action("restore", len(kept) - 1)
        while at < last:
            if not kept or kept[-1] != at:
                yield Action("save", len(kept))
                kept.append(at)
            to = at + _first_advance(last + 1 - at, checkpoints - len(kept) + 1)
            yield Action("advance", at, to)
            at = to
        yield Action("reverse", at)


def _first_advance(stages: int, checkpoints: int) -> int:
    """With c checkpoints and r repetitions of each stage, comb(c + r, c) stages can be reversed."""
    low, high = 0, 1
    while comb(checkpoints + high, high) < stages:
        low, high = high, 2 * high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if comb(checkpoints + middle, middle) < stages else (low, middle)
    return min(comb(checkpoints + low, low), stages - comb(checkpoints - 1 + low, low))
