"""The kernels through CuPy's RawKernel."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import cupy
import numpy as np

from suite.bench import Launch, Rival
from suite.peers.cuda_c import BLOCK, SOURCES


def bind(launches: Sequence[Launch]) -> list[Rival]:
    """Calls that queue the launches on the current stream."""
    calls: list[Rival] = []
    for launch in launches:
        kernel = cupy.RawKernel(SOURCES[launch.kernel], launch.kernel)
        kernel.compile()
        arrays = [buffer.theirs for buffer in launch.buffers]
        scalars = [np.int32(value) for value in (*launch.scalars, launch.lanes)]
        grid = (launch.lanes + BLOCK - 1) // BLOCK
        calls.append(partial(kernel, (grid,), (BLOCK,), (*arrays, *scalars)))
    return calls
