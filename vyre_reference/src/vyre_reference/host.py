"""How much memory this process can have."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from pathlib import Path

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_capacity() -> int:
    """The bytes of physical memory, or the container's limit if that is lower."""
    capacity = sys.maxsize
    # Windows has no sysconf, but it refuses an allocation that it cannot back.
    with suppress(AttributeError, OSError, ValueError):
        capacity = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # No limit is written as "max".
            capacity = min(capacity, int(Path(path).read_text()))
    return capacity
