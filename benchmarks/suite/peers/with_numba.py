"""The kernels in numba-cuda, a lane a thread."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import cupy
import numpy as np
from numba import cuda

from suite.bench import Launch, Rival
from suite.peers.cuda_c import BLOCK

# numba-cuda looks this name up at its first compile, and NumPy 2.5 has dropped it.
vars(np).setdefault("row_stack", np.vstack)
# The small rows are small on purpose.
warnings.filterwarnings("ignore", message=".*Grid size")


def _mix(x: Any, y: Any) -> None:
    i = cuda.grid(1)
    if i < x.size:
        y[i] = ((x[i] + 7) * 3) ^ 0xA5A55A5A


def _turn(x: Any, y: Any) -> None:
    i = cuda.grid(1)
    if i < x.size:
        y[i] = cuda.brev(np.uint32(x[i] >> ((i + 33) & 31)))


def _remix(x: Any) -> None:
    i = cuda.grid(1)
    if i < x.size:
        x[i] = ((x[i] + 7) * 3) ^ 0xA5A55A5A


def _sweep(old: Any, new: Any) -> None:
    i = cuda.grid(1)
    if i < old.size:
        left = old[i - 1] if i > 0 else np.float32(0)
        right = old[i + 1] if i + 1 < old.size else np.float32(0)
        new[i] = np.float32(0.25) * (left + right) + np.float32(0.5) * old[i]


def _relax(old: Any, new: Any, moved: Any) -> None:
    i = cuda.grid(1)
    if i < old.size:
        left = old[i - 1] if i > 0 else np.float32(0)
        right = old[i + 1] if i + 1 < old.size else np.float32(0)
        here = old[i]
        value = np.float32(0.25) * (left + right) + np.float32(0.5) * here
        new[i] = value
        if abs(value - here) > np.float32(1e-5):
            moved[0] = 1


def _add(y: Any, x: Any, a: int) -> None:
    i = cuda.grid(1)
    if i < y.size:
        y[i] += a * x[i]


KERNELS = {
    kernel.__name__.removeprefix("_"): cuda.jit(kernel)
    for kernel in (_mix, _turn, _remix, _sweep, _relax, _add)
}


def bind(launches: Sequence[Launch]) -> list[Rival]:
    """Calls that queue the launches on the current stream."""
    stream = cuda.external_stream(cupy.cuda.get_current_stream().ptr)
    calls: list[Rival] = []
    for launch in launches:
        kernel = KERNELS[launch.kernel][(launch.lanes + BLOCK - 1) // BLOCK, BLOCK, stream]
        arrays = [cuda.as_cuda_array(buffer.theirs, sync=False) for buffer in launch.buffers]
        calls.append(partial(kernel, *arrays, *launch.scalars))
    return calls
