"""Numbers that change from one call of a prepared sequence to the next.

They lie on the device, since a sequence with a `vy.param` is planned anew each time that it is
prepared, and planning would be most of a small saturation's time.
"""

from __future__ import annotations

from typing import Any

import numpy as np

import vyre_core as vy
from vyre_algorithms._memory import Memory


class Scalars:
    """A one-element array of each type, in `arrays`. Wider types must come first."""

    def __init__(self, memory: Memory, *types: Any) -> None:
        self._layout = np.dtype([("", each.numpy) for each in types])
        self._words = words = memory.zeros(self._layout.itemsize // 4, vy.u32)
        self.arrays: list[Any] = []
        for each in types:
            self.arrays.append(words[: each.itemsize // 4].view(each))
            words = words[each.itemsize // 4 :]

    def set(self, *values: int) -> None:
        """Give them all new values, in one upload."""
        self._words.upload(np.array([values], self._layout).view(np.uint32))
