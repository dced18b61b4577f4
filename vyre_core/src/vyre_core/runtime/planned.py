"""A call's steps, checked, optimised and compiled for any arrays of their structure."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import TypeAlias

from vyre_core.errors import CompileFailed, driver_failures
from vyre_core.lower.passes import lower
from vyre_core.plan.plan import Plan
from vyre_core.runtime.bind import Binder
from vyre_core.runtime.driver import Executable, MemoryDriver, Slot, Stats
from vyre_core.runtime.memory.borrowed import check_overlaps
from vyre_core.runtime.memory.heap import Heap
from vyre_core.runtime.overwrites import overwrites
from vyre_core.runtime.reads import Readout, pack, read_region
from vyre_core.runtime.resolve import Resolver
from vyre_core.runtime.steps import Readable, Step, check_steps
from vyre_core.schedule.sequence import optimise

Preparer: TypeAlias = Callable[[Plan, Stats], Callable[[Sequence[Slot]], Executable]]

# How often a prepared sequence is taken to run.
PREPARED_RUNS = 100


@dataclass(frozen=True)
class Target:
    """All that a call runs on. It is optimised for the number of `runs`."""

    driver: MemoryDriver
    prepare: Preparer
    heap: Heap
    stats: Stats
    optimize: bool
    is_prepared: bool = False
    runs: int = 1

    @property
    def is_lowered(self) -> bool:
        """Whether the driver's programs are to be lowered."""
        return not getattr(self.driver, "takes_programs_as_written", False)


class Planned:
    """It names no allocation: `bind` takes those, in the order of the resolver's slots.

    The last slots are scratch of `scratch_sizes`. After `runs_left` more runs, it would pay to
    plan again for `next_runs`.
    """

    def __init__(
        self, target: Target, resolver: Resolver, steps: tuple[Step, ...], reads: Sequence[Readable]
    ) -> None:
        self.size = 1 + len(reads) + sum(step._size for step in check_steps(steps))
        binder, device = Binder(resolver, target.driver), target.driver.device
        bound = binder.bind(steps)
        regions = [read_region(resolver, read) for read in reads]
        check_overlaps((loan.source, loan.is_written) for loan in resolver.loans.values())
        regions += [loan.region for loan in resolver.loans.values() if loan.is_written]
        ranges, extents = pack(resolver, regions)
        self.params = binder.params
        self.overwrites = cache(partial(overwrites, bound))
        self.scratch_sizes = [each.nbytes for each in resolver.allocations if each.is_scratch]
        self.returned = extents[len(reads) :]
        self.only_waits = bool(reads) and not ranges

        plan = Plan(bound, ranges, binder.scalar_bytes, target.optimize, target.is_prepared)
        self.runs_left = math.inf
        if target.optimize:
            plan, payback = optimise(plan, device, target.runs)
            self.runs_left = max(payback, 2 * target.runs)
        self.next_runs = self.runs_left
        self.scheduled = plan
        self.read_bytes = plan.read_bytes
        self.readout = Readout(reads, extents[: len(reads)], self.read_bytes)
        lowered = lower(plan, device, target.runs) if target.is_lowered else plan

        def prepare() -> Callable[[Sequence[Slot]], Executable]:
            with driver_failures(CompileFailed, "preparing a sequence"):
                return target.prepare(lowered, target.stats)

        self.bind = target.heap.with_room(prepare)
