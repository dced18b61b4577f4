"""Remembers calls by their arrays, and plans by their structure, so that neither is made twice."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from functools import partial

from vyre_core.runtime.call import Call
from vyre_core.runtime.memory.heap import Allocation
from vyre_core.runtime.memory.overlaps import overlapping
from vyre_core.runtime.planned import Planned
from vyre_core.runtime.steps import Key

_MAX_CALLS = 512
_MAX_TOTAL_SIZE = 200_000
_WIDEST_ACCESS = 16
_MAX_SCRATCH_BYTES = 1 << 20
_MAX_TOTAL_SCRATCH_BYTES = 16 << 20


class CallCache:
    """A bounded cache. The oldest call goes first, so that a hit costs one lookup and no more."""

    def __init__(self) -> None:
        self._calls: dict[Hashable, Call] = {}
        self._size = 0
        self._scratch = 0
        self.get = self._calls.get

    def offer(self, key: Hashable, call: Call) -> bool:
        """Keep a call, unless it would hold too much. Says whether it was kept."""
        size, scratch = call.planned.size, sum(call.planned.scratch_sizes)
        if size > _MAX_TOTAL_SIZE or scratch > _MAX_SCRATCH_BYTES:
            return False
        while (
            len(self._calls) >= _MAX_CALLS
            or self._size + size > _MAX_TOTAL_SIZE
            or self._scratch + scratch > _MAX_TOTAL_SCRATCH_BYTES
        ):
            next(iter(self._calls.values())).release()
        # Ctrl-C strikes only at calls, so none comes between an entry and its share of the totals.
        call.on_release = partial(self._forget, key, call, scratch)
        self._calls[key] = call
        self._size += size
        self._scratch += scratch
        return True

    def clear(self) -> None:
        """Release every call."""
        for call in tuple(self._calls.values()):
            call.release()

    def _forget(self, key: Hashable, call: Call, scratch: int) -> None:
        if self._calls.get(key) is call:
            del self._calls[key]
            self._size -= call.planned.size
            self._scratch -= scratch


class PlanCache:
    """Plans hold no memory of a call's. The one that has gone longest without use goes first."""

    def __init__(self) -> None:
        self._plans: dict[Hashable, Planned] = {}

    def get(self, structure: Hashable) -> Planned | None:
        """The plan for a structure, if there is one."""
        if (planned := self._plans.pop(structure, None)) is not None:
            self._plans[structure] = planned
        return planned

    def offer(self, structure: Hashable, planned: Planned) -> None:
        """Keep a plan, unless it is very large."""
        if planned.size <= _MAX_TOTAL_SIZE:
            self._plans[structure] = planned
            size = sum(each.size for each in self._plans.values())
            while size > _MAX_TOTAL_SIZE or len(self._plans) > _MAX_CALLS:
                size -= self._plans.pop(next(iter(self._plans))).size

    def clear(self) -> None:
        """Forget every plan."""
        self._plans.clear()


def structure_of(
    keys: Sequence[Key], live: Mapping[int, Allocation]
) -> tuple[Hashable | None, list[Allocation]]:
    """All of a call that its plan depends on, and the allocations for the plan's first slots.

    The structure is None if some memory is freed or another backend's, which planning refuses.
    """
    slots: dict[int, int] = {}
    allocations: list[Allocation] = []
    parts: list[Hashable] = []
    is_shared = False
    for form, serials in keys:
        parts.append(form)
        for serial in serials:
            if serial not in slots:
                if (new := live.get(serial)) is None:
                    return None, []
                slots[serial] = len(slots)
                allocations.append(new)
                parts.append((new.address % _WIDEST_ACCESS, new.is_writable))
                is_shared |= new.is_adopted
            parts.append(slots[serial])
    # Memory that another library owns may overlap any other.
    for first, *others in overlapping(allocations, Allocation.bounds) if is_shared else ():
        parts += [(slots[first.serial], slots[o.serial], o.address - first.address) for o in others]
    return tuple(parts), allocations
