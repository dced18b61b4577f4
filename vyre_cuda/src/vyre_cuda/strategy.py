"""Chooses, by size, how steps that could not be fused will wait for each other.

| Strategy | Between steps                 | Suits                                           |
|----------|-------------------------------|-------------------------------------------------|
| block    | a barrier in one block        | work that one multiprocessor finishes quickly   |
| grid     | a barrier across all blocks   | middling loops that test a flag or have a limit |
| graph    | the end of a kernel           | all the rest                                    |
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, TypeAlias

from vyre_core.plugin import (
    Dispatch,
    Loop,
    can_join_a_team,
    may_be_slow,
    needs_a_workgroup,
    suits_one_workgroup,
    threads_of,
)

Strategy: TypeAlias = Literal["auto", "block", "grid", "graph"]

# What one kernel can hold, and can be compiled quickly.
_MAX_STEPS = 32
_MAX_NODES = 4000
_MAX_LOWERED_NODES = 30_000
_MAX_ARGUMENTS = 480
_MAX_SHARED_BYTES = 40 << 10
_MAX_THREADS = 1 << 30

# Past this a step lasts so long that the kernels' better occupancy outweighs the gap.
_GRID_THREADS = 1 << 18

# So many light steps take a slow GPU some tens of milliseconds.
_BRIEF_STEPS = 2048


class Team(NamedTuple):
    """The shape of a persistent kernel: up to `threads`, in blocks of `block` if it is set."""

    is_grid: bool
    threads: int
    block: int | None

    def block_size(self, processors: int) -> int:
        """The threads of a block. There are few sizes, since the code is compiled for each."""
        if self.is_grid:
            # The fewer blocks meet at a barrier the quicker it is, once every processor has one.
            return self.block or (256 if self.threads <= 256 * processors else 512)
        return self.block or min(1024, max(128, 1 << (self.threads - 1).bit_length()))


def choose_team(
    steps: Sequence[Dispatch | Loop], strategy: Strategy, may_use_grid: bool
) -> Team | None:
    """The persistent kernel that should run these steps, if one should."""
    if strategy == "graph":
        return None
    launches, loops = [], []
    for step in _flattened(steps):
        if isinstance(step, Loop):
            loops.append(step)
        else:
            launches.append(step)
        if len(launches) + len(loops) > _MAX_STEPS or not all(map(can_join_a_team, launches[-1:])):
            return None
    blocks = {math.prod(s.program.workgroup) for s in launches if needs_a_workgroup(s.program)}
    if len(blocks) > 1 or any(size % 32 for size in blocks) or not _fits_one_kernel(launches):
        return None
    block, threads = next(iter(blocks), None), {step: threads_of(step) for step in launches}
    most = max(threads.values(), default=1)
    if most > _MAX_THREADS:
        return None
    if strategy == "auto":
        # One subgroup rounds a total, and does so much sooner in a kernel of its own.
        has_totals = any(step.origin and "total" in step.origin.program.ops for step in launches)
        is_tested = any(loop.flag or loop.limit for loop in loops) and not has_totals
        if all(suits_one_workgroup(step, count) for step, count in threads.items()):
            strategy = "block"
        elif (is_tested or any(step.limit for step in launches)) and all(
            step.limit or count <= _GRID_THREADS for step, count in threads.items()
        ):
            strategy = "grid"
    if strategy == "block" or (strategy == "grid" and may_use_grid):
        return Team(strategy == "grid", most, block)
    return None


def is_small(step: Dispatch | Loop) -> bool:
    """Whether a step is a launch that one block would run as soon."""
    if isinstance(step, Loop) or step.native or step.limit:
        return False
    return suits_one_workgroup(step, threads_of(step))


def is_brief(steps: Sequence[Dispatch | Loop]) -> bool:
    """Whether one kernel for the steps would surely end before a display's watchdog struck."""
    return _most_launches(steps) <= _BRIEF_STEPS and all(
        not may_be_slow(step) and suits_one_workgroup(step, threads_of(step))
        for step in _flattened(steps)
        if isinstance(step, Dispatch)
    )


def _most_launches(steps: Sequence[Dispatch | Loop]) -> int:
    return sum(
        step.times * max(1, _most_launches(step.body)) if isinstance(step, Loop) else 1
        for step in steps
    )


def _flattened(steps: Sequence[Dispatch | Loop]) -> Iterator[Dispatch | Loop]:
    for step in steps:
        yield step
        if isinstance(step, Loop):
            yield from _flattened(step.body)


def _fits_one_kernel(launches: Sequence[Dispatch]) -> bool:
    programs = [step.program for step in launches]
    arguments = sum(2 * len(p.bound_buffers) + len(p.scalars) + 4 for p in programs)
    return (
        sum((step.origin or step).program.size for step in launches) <= _MAX_NODES
        and sum(program.size for program in programs) <= _MAX_LOWERED_NODES
        and sum(program.workgroup_bytes for program in programs) <= _MAX_SHARED_BYTES
        and arguments + 3 * _MAX_STEPS <= _MAX_ARGUMENTS
    )
