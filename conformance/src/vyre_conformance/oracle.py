"""The reference that a backend is compared with."""

from __future__ import annotations

from functools import cache

from vyre_core import Backend, open_backend


def reference_for(backend: Backend) -> Backend:
    """A reference with the backend's own subgroup size. It is shared: do not close it."""
    return reference_with(backend.device.subgroup_size)


@cache
def reference_with(subgroup_size: int) -> Backend:
    """The shared reference with this subgroup size."""
    return open_backend("reference", subgroup_size=subgroup_size)
