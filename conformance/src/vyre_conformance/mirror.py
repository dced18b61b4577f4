"""Device arrays with NumPy twins, to check a sequence against a model of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from vyre_conformance.compare import expect_bits
from vyre_conformance.values import Values, hashed
from vyre_core import Array, Backend, DataType, Step

# A backend may run a sequence one way at first sight, record it at the second, and replay it after.
CALLS = 3


class Mirror:
    """Checks every byte of every array, so a write outside a slice shows too."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._pairs: dict[str, tuple[Array, Values]] = {}
        self._calls = 0

    def array(self, name: str, count: int, dtype: DataType = DataType.U32) -> tuple[Array, Values]:
        """A device array, and the twin for a model to change in place."""
        self._pairs[name] = self._backend.zeros(count, dtype), np.zeros(count, dtype.storage)
        return self._pairs[name]

    def check(
        self,
        steps: Sequence[Step],
        model: Callable[[], None],
        what: str = "",
        calls: int = CALLS,
    ) -> None:
        """Run the steps and the model side by side, each call from fresh data."""
        for _ in range(calls):
            self.check_call(lambda: self._backend.run(steps), model, what)

    def check_call(
        self, call: Callable[[], object], model: Callable[[], None], what: str = ""
    ) -> None:
        """Give all arrays fresh data, make one call, and compare with what the model leaves."""
        self._calls += 1
        for name, (array, twin) in self._pairs.items():
            twin[:] = hashed(array.dtype, array.size, name, self._calls)
            self._backend.upload_resident(array, twin)
        before = {f"{name} before": twin.copy() for name, (_, twin) in self._pairs.items()}
        call()
        model()
        results = self._backend.run([], read=[array.handle for array, _ in self._pairs.values()])
        for (name, (_, twin)), result in zip(self._pairs.items(), results, strict=True):
            label = f"{name} after call {self._calls} {what}".strip()
            expect_bits(label, result.view(twin.dtype), twin, before)
