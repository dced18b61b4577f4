"""The reference that a backend is compared with."""

from __future__ import annotations

from functools import cache

from vyre_core import Backend, open_backend


def reference_for(backend: Backend) -> Backend:
    """A reference with the backend's own subgroup size. It is shared: do not close it."""
    return _reference(backend.device.subgroup_size)


@cache
def _reference(subgroup_size: int) -> Backend:
    return open_backend("reference", subgroup_size=subgroup_size)
