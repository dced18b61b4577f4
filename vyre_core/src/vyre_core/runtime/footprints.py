"""The memory that each step of a call may read and may write."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from vyre_core.ir.types import DataType
from vyre_core.plan.plan import Loop, PlanStep, View
from vyre_core.runtime.bind import Binder
from vyre_core.runtime.driver import MemoryDriver
from vyre_core.runtime.memory.heap import Heap
from vyre_core.runtime.reads import read_region
from vyre_core.runtime.resolve import Resolver
from vyre_core.runtime.steps import Copy, Fill, Readable, Step


class Footprint(NamedTuple):
    """Ranges of bytes, at addresses that mean something only beside others of the same call.

    A buffer keeps what no lane writes, so what a program writes is among its `reads` too. Only
    `fill` and `copy` are known to replace every byte.
    """

    reads: tuple[range, ...]
    writes: tuple[range, ...]


def footprints(
    driver: MemoryDriver, heap: Heap, steps: Sequence[Step], reads: Sequence[Readable]
) -> list[Footprint]:
    """One footprint for each step, and a last one for the reads."""
    resolver = Resolver(heap)
    try:
        binder, found = Binder(resolver, driver), []
        for place, step in enumerate(steps):
            uses = list(_uses(binder.bind([step], first=place)))
            replaces = isinstance(step, Fill | Copy)
            read = _ranges(view for view, written in uses if not (written and replaces))
            found.append(Footprint(read, _ranges(view for view, written in uses if written)))
        wanted = (resolver.view(read_region(resolver, read), DataType.U8) for read in reads)
        return [*found, Footprint(_ranges(wanted), ())]
    finally:
        heap.dropped.extend(each for each in resolver.allocations if each.is_scratch)


def _uses(steps: Iterable[PlanStep]) -> Iterator[tuple[View, bool]]:
    """Each view, and whether it is written."""
    for step in steps:
        if isinstance(step, Loop):
            yield from ((word, True) for word in (step.flag, step.rounds) if word)
            yield from _uses(step.body)
            continue
        if step.limit:
            yield step.limit, False
        for buffer, view in zip(step.program.bound_buffers, step.views, strict=True):
            yield view, buffer.name in step.program.written


def _ranges(views: Iterable[View]) -> tuple[range, ...]:
    return tuple(dict.fromkeys(range(b.address, b.address + b.nbytes) for b in views if b.length))
