"""Remembers calls by their structure, so that a sequence seen before is not checked again."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial

from vyre_core.runtime.call import Call

_MAX_CALLS = 512
_MAX_TOTAL_SIZE = 200_000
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
        scratch = call.scratch_bytes
        if call.size > _MAX_TOTAL_SIZE or scratch > _MAX_SCRATCH_BYTES:
            return False
        while (
            len(self._calls) >= _MAX_CALLS
            or self._size + call.size > _MAX_TOTAL_SIZE
            or self._scratch + scratch > _MAX_TOTAL_SCRATCH_BYTES
        ):
            next(iter(self._calls.values())).release()
        # Ctrl-C strikes only at calls, so none comes between an entry and its share of the totals.
        call.on_release = partial(self._forget, key, call, scratch)
        self._calls[key] = call
        self._size += call.size
        self._scratch += scratch
        return True

    def clear(self) -> None:
        """Release every call."""
        for call in tuple(self._calls.values()):
            call.release()

    def _forget(self, key: Hashable, call: Call, scratch: int) -> None:
        if self._calls.get(key) is call:
            del self._calls[key]
            self._size -= call.size
            self._scratch -= scratch
