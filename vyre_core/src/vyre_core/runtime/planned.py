"""A call's steps, checked, optimised and compiled for any arrays of their structure."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

from vyre_core.checks.plans import Watch
from vyre_core.checks.updates import check_updates
from vyre_core.errors import CompileFailed, OutOfMemory, driver_failures
from vyre_core.ir.node import SUMS
from vyre_core.ir.types import DataType
from vyre_core.lower.accumulators import with_scratch
from vyre_core.lower.passes import lower
from vyre_core.plan.device import grid_for
from vyre_core.plan.log import HEADER_BYTES
from vyre_core.plan.plan import Plan, View, dispatches, with_dispatches
from vyre_core.runtime.bind import Binder
from vyre_core.runtime.driver import Executable, MemoryDriver, Preparer, Slot, Stats
from vyre_core.runtime.geometry import check_grid
from vyre_core.runtime.log import Log
from vyre_core.runtime.memory.borrowed import check_overlaps
from vyre_core.runtime.memory.heap import Allocation, Heap
from vyre_core.runtime.overwrites import overwrites
from vyre_core.runtime.reads import Readout, pack, read_region
from vyre_core.runtime.resolve import Resolver
from vyre_core.runtime.steps import Readable, Step, check_steps
from vyre_core.schedule.additions import with_cheapest_sums, with_plain_additions
from vyre_core.schedule.device_scalars import loading_scalars
from vyre_core.schedule.sequence import optimise
from vyre_core.schedule.swaps import without_swaps
from vyre_core.tiling.repeats import tiled

# How often a prepared sequence is taken to run.
PREPARED_RUNS = 100


@dataclass(frozen=True)
class Target:
    """All that a call runs on. It is optimised for the number of `runs`."""

    driver: MemoryDriver
    prepare: Preparer
    heap: Heap
    stats: Stats
    log: Log
    optimize: bool
    is_prepared: bool = False
    runs: int = 1
    tile: bool = False

    @property
    def is_lowered(self) -> bool:
        """Whether the driver's programs are to be lowered."""
        return not getattr(self.driver, "takes_programs_as_written", False)


class Planned:
    """It names no allocation: `bind` takes those, in the order of the resolver's slots.

    The last slots are scratch of `scratch_sizes`, among them any `sums_slot`. After `runs_left`
    more runs, it would pay to plan again for `next_runs`.

    `named` has the steps that may leave something in the log, whose slots `bind` adds. If there are
    any, the plan's reads end with the log's header.
    """

    def __init__(
        self, target: Target, resolver: Resolver, steps: tuple[Step, ...], reads: Sequence[Readable]
    ) -> None:
        steps = check_steps(steps)
        self.size = 1 + len(reads) + sum(step._size for step in steps)
        binder, device = Binder(resolver, target.driver), target.driver.device
        bound = binder.bind(steps)
        check_updates(dispatches(bound))
        regions = [read_region(resolver, read) for read in reads]
        check_overlaps((loan.source, loan.is_written) for loan in resolver.loans.values())
        regions += [loan.region for loan in resolver.loans.values() if loan.is_written]
        ranges, extents = pack(resolver, regions)
        self.params = binder.operands.params
        self.overwrites = cache(partial(overwrites, bound))
        self.returned = extents[len(reads) :]
        self.only_waits = bool(reads) and not ranges

        self.waits = bool(reads or ranges)
        self._target = target
        self._log_slots: dict[Allocation, int] = {}
        self._slots = len(resolver.allocations)
        log, lines = (partial(self._view, name) for name in ("words", "lines"))
        watch = Watch(device, log, lines, ranges, target.is_lowered, target.optimize)
        watched = watch.watched(with_plain_additions(bound) if target.is_lowered else bound)
        watched = with_cheapest_sums(watched, device) if target.is_lowered else watched
        self.named, self.prints = watch.named, watch.prints

        scalar_bytes = binder.operands.scalar_bytes
        plan = Plan(watched, ranges, scalar_bytes, target.optimize, target.is_prepared)
        tile = partial(
            tiled, device=device, runs=target.runs, scratch=partial(self._spare, resolver)
        )
        tiles = target.tile and target.optimize and target.is_lowered
        # A GPU swaps tiles in its registers, but a CPU needs the swaps gone.
        plan = tile(plan) if tiles and not device.cpu_cores else plan
        if target.optimize or target.is_lowered:
            plan = without_swaps(plan)
        plan = tile(plan) if tiles and device.cpu_cores else plan
        self.runs_left = math.inf
        if target.optimize:
            plan, payback = optimise(plan, device, target.runs)
            self.runs_left = max(payback, 2 * target.runs)
        self.next_runs = self.runs_left
        self.sums_slot = None
        if target.is_lowered and any(SUMS & step.program.ops for step in dispatches(plan.steps)):
            summing, nbytes = with_scratch(plan.steps, device, self._slots)
            plan, self.sums_slot = replace(plan, steps=summing), len(resolver.allocations)
            self._scratch(resolver, nbytes)
        self.scratch_sizes = [each.nbytes for each in resolver.allocations if each.is_scratch]
        self.scheduled = plan
        self.read_bytes = plan.read_bytes
        self.readout = Readout(reads, extents[: len(reads)], self.read_bytes)
        self._lowered = (
            lower(plan, device, target.runs)
            if target.is_lowered
            else replace(plan, steps=with_dispatches(plan.steps, loading_scalars))
        )
        for step in dispatches(self._lowered.steps) if device.cpu_cores else ():
            check_grid(grid_for(step.lanes, step.program.workgroup), device, f"In {step.label}: ")
        self.bind = self.bind_with_header if self.named else self._binder(self._lowered)

    @cached_property
    def bind_with_header(self) -> Callable[[Sequence[Slot]], Executable]:
        """As `bind`, but any reads end with the log's header."""
        plan, log = self._lowered, self._view("words")
        header = log._replace(shape=(HEADER_BYTES,), dtype=DataType.U8)
        bind = self._binder(replace(plan, reads=(*plan.reads, header)) if plan.reads else plan)
        return partial(_with_log, bind, self._log_slots)

    def _scratch(self, resolver: Resolver, nbytes: int) -> View:
        """Memory in the next slot of this plan."""
        view = resolver.view(resolver.scratch(nbytes), DataType.U8)._replace(slot=self._slots)
        self._slots += 1
        return view

    def _spare(self, resolver: Resolver, nbytes: int) -> View | None:
        """The same, if there is room."""
        try:
            return self._scratch(resolver, nbytes)
        except OutOfMemory:
            return None

    def _view(self, name: str) -> View:
        """The log's "words" or its "lines", in a slot of this plan."""
        memory: Allocation = getattr(self._target.log, name)
        if (slot := self._log_slots.setdefault(memory, self._slots)) == self._slots:
            self._slots += 1
        return View(slot, 0, (memory.nbytes // 4,), DataType.U32, memory.address)

    def _binder(self, plan: Plan) -> Callable[[Sequence[Slot]], Executable]:
        def prepare() -> Callable[[Sequence[Slot]], Executable]:
            with driver_failures(CompileFailed, "preparing a sequence"):
                return self._target.prepare(plan, self._target.stats)

        return self._target.heap.with_room(prepare)


def _with_log(
    bind: Callable[[Sequence[Slot]], Executable],
    log_slots: Mapping[Allocation, int],
    slots: Sequence[Slot],
) -> Executable:
    every = list(slots)
    for memory, slot in log_slots.items():
        every.insert(slot, memory)
    return bind(every)
