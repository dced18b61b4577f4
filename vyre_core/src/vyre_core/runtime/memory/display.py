"""An array's values as text, for a prompt or a notebook."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyre_core.runtime.memory.layout import Layout


def values_text(layout: Layout, read: Callable[[Layout], NDArray[Any]]) -> str:
    """What NumPy would print, under its print options. Only the elements in it are `read`."""
    options = np.get_printoptions()
    if layout.size <= options["threshold"]:
        return np.array2string(read(layout))
    edge = max(options["edgeitems"], 1)
    # A long axis becomes two: which end, and the place in that end.
    axes: list[tuple[int, int]] = []
    for length, stride in zip(layout.shape, layout.strides, strict=True):
        is_long = length > 2 * edge
        axes += [(2, (length - edge) * stride), (edge, stride)] if is_long else [(length, stride)]
    ends = read(Layout(layout.start, tuple(n for n, _ in axes), tuple(s for _, s in axes)))
    ends = ends.reshape([min(length, 2 * edge) for length in layout.shape])
    for axis, length in enumerate(layout.shape):
        if length > 2 * edge:
            ends = np.insert(ends, edge, 0, axis)  # NumPy puts its dots in place of this.
    return np.array2string(ends, threshold=0, edgeitems=edge)
