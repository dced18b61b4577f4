"""The device memory of a resident object or of one query."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from numpy.typing import NDArray

import vyre_core as vy


class Memory:
    """Arrays that are freed together."""

    def __init__(self, backend: vy.Backend) -> None:
        self._backend = backend
        self._arrays: list[vy.Array] = []

    def zeros(self, length: int, dtype: vy.DataType | type) -> vy.Array:
        """A new array, which `free` will free."""
        self._arrays.append(self._backend.zeros(length, dtype))
        return self._arrays[-1]

    def array(self, values: NDArray[Any]) -> vy.Array:
        """A copy of the values, which `free` will free."""
        self._arrays.append(self._backend.array(values))
        return self._arrays[-1]

    def free(self) -> None:
        """Free every array now."""
        while self._arrays:
            self._arrays.pop().free()

    @contextmanager
    def freed_on_error(self) -> Iterator[None]:
        """Free at once if the block fails: the traceback would keep the arrays alive."""
        with ExitStack() as cleanup:
            cleanup.callback(self.free)
            yield
            cleanup.pop_all()
