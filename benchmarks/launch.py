"""The host time of one call of a small compiled kernel, beside Triton's and RawKernel's."""

from __future__ import annotations

from collections.abc import Callable

import cupy
import numpy as np
import torch
import triton
import triton.language as tl

import vyre_core as vy
from timing import WARM_UP, race, report, require

N, ROUNDS, CALLS = 1024, 30, 300
RAW = """extern "C" __global__ void add(int* y, const int* x, int a, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}"""


@vy.kernel
def add(y: vy.ReadWrite[vy.i32], x: vy.Read[vy.i32], a: vy.i32) -> None:
    i = vy.gid_x()
    y[i] += a * x[i]


@triton.jit  # type: ignore[untyped-decorator]
def triton_add(y: tl.tensor, x: tl.tensor, a: tl.tensor, n: tl.tensor) -> None:
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(y + i, tl.load(y + i, i < n) + a * tl.load(x + i, i < n), i < n)


def main() -> None:
    """Each rival queues its launches without waiting, so the time is the host's."""
    host = np.arange(N, dtype=np.int32)
    with vy.open_backend("cuda") as backend:
        x, y = backend.array(host), backend.zeros(N, vy.i32)
        torch_x, torch_y = (torch.from_numpy(values).cuda() for values in (host, 0 * host))
        cupy_x, cupy_y = cupy.asarray(host), cupy.zeros(N, np.int32)
        raw, three, count = cupy.RawKernel(RAW, "add"), np.int32(3), np.int32(N)
        rivals: dict[str, Callable[[], object]] = {
            "Triton": lambda: triton_add[(N // 256,)](torch_y, torch_x, 3, N),
            "RawKernel": lambda: raw((N // 256,), (256,), (cupy_y, cupy_x, three, count)),
            "Vyre": lambda: add(y, x, 3),
        }
        times = race(rivals, ROUNDS, CALLS)
        results = y.numpy(), torch_y.cpu().numpy(), cupy_y.get()
    expected = 3 * host * (ROUNDS + WARM_UP) * CALLS
    require(all(np.array_equal(result, expected) for result in results), "a sum of launches")
    report("One call of a small kernel, host time", times, "Triton")


if __name__ == "__main__":
    main()
