"""How many cores this process may keep busy."""

from __future__ import annotations

import math
import os
from contextlib import suppress
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")
# In each version of cgroups, the files that hold a container's quota of time and its period.
_QUOTAS = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))


def usable_cores() -> int:
    """Those of the process's affinity, or its container's quota if that is lower."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    for names in _QUOTAS:
        with suppress(OSError, ValueError):  # No quota is written as "max", or as -1.
            quota, period = map(int, " ".join((_CGROUP / n).read_text() for n in names).split())
            cores = min(cores, math.ceil(quota / period)) if quota > 0 else cores
    return cores
