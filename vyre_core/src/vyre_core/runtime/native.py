"""What a plugin needs to run kernels of its own, not made from programs, on a backend's arrays."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from vyre_core.runtime.steps import ResidentDispatchStep, Signature, joined_key


class BackendAccess:
    """A plugin's way in to a backend. Use it as a call does: `with access.lock: access.enter()`.

    `enter()` raises if the backend is closed. `allocation_of(handle)` raises unless the handle is
    this backend's and alive, and its result has the driver's `memory`. If that `is_stale`, call
    `clear(allocation)` before using it, which queues the driver's own `clear`.
    """

    def __init__(self, backend: Any) -> None:
        engine = backend._engine
        self.backend = backend
        self.driver: object = engine.driver
        self.lock = engine.lock
        self.enter = engine.enter
        self.allocation_of = engine.heap.allocation_of
        self.clear = engine.heap.clear


@dataclass(frozen=True, eq=False)
class NativeStep(ResidentDispatchStep):
    """A launch that only `driver` can run. Its `Dispatch` carries `launch` as `native`.

    The program is never run. It declares the kernel's buffers and scalars, and has a store to
    each buffer that the kernel may write, so that the step is checked and bound like any other.
    """

    driver: object = field(kw_only=True)
    launch: Hashable = field(kw_only=True)

    @cached_property
    def _signature(self) -> Signature:
        key, scalars, size = super()._signature
        return Signature(joined_key(self.launch, [key]), scalars, size)
