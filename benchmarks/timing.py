"""Times rivals side by side, and checks what each of them computes."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Mapping

WARM_UP = 3


def race(
    rivals: Mapping[str, Callable[[], object]],
    rounds: int,
    calls: int = 1,
    before: Callable[[], object] = lambda: None,
) -> dict[str, float]:
    """The median wall time of one call of each rival, in seconds.

    Each call must wait for its own work. Rivals take turns, `calls` at a time, so that a
    machine that speeds up or slows down treats all alike. The first turns are not counted.
    `before` runs ahead of every turn, and is not timed.
    """
    samples: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(WARM_UP + rounds):
        for name, rival in rivals.items():
            before()
            start = time.perf_counter()
            for _ in range(calls):
                rival()
            samples[name].append((time.perf_counter() - start) / calls)
    return {name: statistics.median(times[WARM_UP:]) for name, times in samples.items()}


def require(is_right: object, what: str) -> None:
    """End the run if an output is wrong: its time would mean nothing."""
    if not is_right:
        raise SystemExit(f"Wrong output: {what}.")
