"""What saturation says of itself, as it goes and at its end."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Literal, NamedTuple

from rich.console import Console

StopReason = Literal["saturated", "iterations", "node_limit", "time_limit"]


class IterationReport(NamedTuple):
    """The `nodes` and `classes` after an iteration, and the `seconds` so far.

    `matches` counts those with a new node, before their repeated variables are compared.
    """

    nodes: int
    classes: int
    matches: int
    seconds: float


@dataclass(frozen=True)
class SaturationReport:
    """Why `saturate` stopped, the `nodes` and `classes` that it left, and each iteration's counts.

    `stop_reason` is "saturated", or else the name of the limit that was reached.
    """

    stop_reason: StopReason
    nodes: int
    classes: int
    seconds: float
    iterations: tuple[IterationReport, ...]

    @property
    def saturated(self) -> bool:
        """Whether the rules can add nothing more."""
        return self.stop_reason == "saturated"


Reporter = Callable[[IterationReport], object]
Progress = bool | Reporter


@contextmanager
def reporter(progress: Progress) -> Iterator[Reporter]:
    """The caller's function, or else one that keeps a line up to date on a terminal."""
    if callable(progress):
        yield progress
    elif progress and ((console := Console(stderr=True)).is_terminal or console.is_jupyter):
        numbers = count(1)
        with console.status("Saturating") as status:
            yield lambda done: status.update(
                f"Iteration {next(numbers)}: {done.nodes:,} nodes, {done.classes:,} classes, "
                f"{done.seconds:.1f} s"
            )
    else:
        yield lambda _: None
