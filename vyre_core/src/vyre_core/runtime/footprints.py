"""The memory that each step of a call may read and may write."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from vyre_core.ir.types import DataType
from vyre_core.plan.plan import View, uses
from vyre_core.runtime.bind import Binder
from vyre_core.runtime.driver import MemoryDriver
from vyre_core.runtime.memory.array import StridedArray
from vyre_core.runtime.memory.heap import Heap
from vyre_core.runtime.moves import Copy, Fill
from vyre_core.runtime.reads import read_region
from vyre_core.runtime.resolve import Resolver
from vyre_core.runtime.steps import Readable, Steps, check_steps


class Footprint(NamedTuple):
    """Ranges of bytes, at addresses that mean something only beside others of the same call.

    A buffer keeps what no lane writes, so what a program writes is among its `reads` too. Only
    `fill` and `copy` are known to replace every byte.
    """

    reads: tuple[range, ...]
    writes: tuple[range, ...]


def footprints(
    driver: MemoryDriver, heap: Heap, steps: Sequence[Steps], reads: Sequence[Readable]
) -> list[Footprint]:
    """One footprint for each step or list of steps, and a last one for the reads."""
    resolver = Resolver(heap)
    try:
        binder, found, first = Binder(resolver, driver), [], 0
        for entry in steps:
            read, written = list[View](), list[View]()
            for step in check_steps([entry]):
                replaces = isinstance(step, Fill | Copy)
                for view, is_written in uses(binder.bind([step], first=first)):
                    read += [] if is_written and replaces else [view]
                    written += [view] if is_written else []
                first += 1
            found.append(Footprint(_ranges(read), _ranges(written)))
        spans = [r._whole[r._layout.span] if isinstance(r, StridedArray) else r for r in reads]
        wanted = (resolver.view(read_region(resolver, span), DataType.U8) for span in spans)
        return [*found, Footprint(_ranges(wanted), ())]
    finally:
        heap.dropped.extend(each for each in resolver.allocations if each.is_scratch)


def _ranges(views: Iterable[View]) -> tuple[range, ...]:
    return tuple(dict.fromkeys(range(b.address, b.address + b.nbytes) for b in views if b.length))
