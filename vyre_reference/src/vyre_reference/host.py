"""The host's memory: how much this process can have, and how its allocator behaves."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np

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


def warm_allocator() -> None:
    """Have the allocator keep one chunk's temporaries for the next.

    glibc gives freed memory back to the system beyond twice the largest block that it has seen
    freed, up to 32 MiB. Until it has seen a large one, every chunk pays for fresh pages.
    """
    np.empty(30 << 20, np.uint8)
