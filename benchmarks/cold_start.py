"""Prints the seconds that the first run of some work takes, with its read. gpu.py starts this."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

import vyre_core as vy
from suite import kernels
from suite.expected import mixed, turned
from suite.grids.programs import between_two
from suite.peers.cuda_c import BLOCK, SOURCES
from timing import require

LANES = 2048
HOST = np.random.default_rng(0).integers(0, 1 << 32, LANES, np.uint32)


def time_once(run: Callable[[], NDArray[Any]]) -> None:
    """Print the time of a call, if its output is right."""
    start = time.perf_counter()
    got = run()
    seconds = time.perf_counter() - start
    expected = turned(mixed(HOST), np.arange(LANES, dtype=np.uint32))
    require(np.array_equal(got, expected), "the first run")
    print(seconds)


def vyre() -> None:
    """The backend is open, and its arrays are made, before the clock starts."""
    with vy.open_backend("cuda") as backend:
        x, middle, y = backend.array(HOST), *(backend.zeros(LANES, vy.u32) for _ in range(2))
        steps = [kernels.mix.step(x, middle), kernels.turn.step(middle, y)]
        backend.synchronize()
        time_once(lambda: backend.run(steps, read=[y])[0])


def raw_kernel() -> None:
    """NVRTC is loaded before the clock starts, as it is by opening Vyre's backend."""
    cupy.cuda.nvrtc.getVersion()

    def run() -> Any:
        for name, source, out in (("mix", x, middle), ("turn", middle, y)):
            kernel = cupy.RawKernel(SOURCES[name], name)
            kernel((LANES // BLOCK,), (BLOCK,), (source, out, np.int32(LANES)))
        return y.get()

    with cupy.cuda.Stream(non_blocking=True) as stream:
        x, middle, y = cupy.asarray(HOST), *(cupy.zeros(LANES, np.uint32) for _ in range(2))
        stream.synchronize()
        time_once(run)


def plate() -> None:
    """The README's kernel at 2048², which is tiled. Its bits are those of separate sweeps."""
    grid, ends = between_two("plate", 2048, 2, 480, settles=True), []
    host = np.random.default_rng(0).random(grid.shape, np.float32)
    for tile in (True, False):
        with vy.open_backend("cuda", tile=tile) as backend:
            arrays = [backend.array(host) for _ in range(2)]
            steps = grid.steps(arrays, backend.zeros(1, vy.u32))
            backend.synchronize()
            start = time.perf_counter()
            (end,) = backend.run(steps, read=arrays[:1])
            ends.append((time.perf_counter() - start, end.tobytes()))
    require(ends[0][1] == ends[1][1], "the plate")
    print(ends[0][0])


if __name__ == "__main__":
    runs = {"maps": {"Vyre": vyre, "RawKernel": raw_kernel}, "plate": {"Vyre": plate}}
    runs[sys.argv[1]][sys.argv[2]]()
