"""A CuPy `RawKernel` program, and the same one on Vyre's typed launches. It needs a GPU.

    python examples/from_rawkernel.py

The CUDA source stays as it is. What changes is that a mistaken argument becomes an error.
"""

from __future__ import annotations

from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

import vyre_core as vy
from vyre_cuda import LaunchConfig, cuda_export

N, STEPS = 100_000, 100
SOURCE = """
extern "C" __global__ void saxpy(const float* x, float* y, float a, unsigned n) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = fmaf(a, x[i], y[i]);
}"""


def before(start: NDArray[np.float32]) -> NDArray[Any]:
    """With `0.5` in place of `np.float32(0.5)` this would run, and add nothing."""
    x, y = cupy.asarray(start), cupy.zeros(N, np.float32)
    kernel = cupy.RawKernel(SOURCE, "saxpy")
    for _ in range(STEPS):
        kernel(((N + 255) // 256,), (256,), (x, y, np.float32(0.5), np.uint32(N)))
    return np.asarray(y.get())


@cuda_export(SOURCE)
def saxpy(x: vy.Read[vy.f32], y: vy.ReadWrite[vy.f32], a: vy.f32, n: vy.u32) -> None:
    """The declaration, which `load` compares with the source."""


def after(backend: vy.Backend, start: NDArray[np.float32]) -> NDArray[Any]:
    """The same loop. Python's numbers are converted, and refused if they do not fit."""
    x, y = backend.array(start), backend.zeros(N, vy.f32)
    kernel, stream = saxpy.load(backend), backend.stream()
    for _ in range(STEPS):
        kernel.launch(stream, LaunchConfig.for_elements(N, 256), x, y, 0.5, N)
    return y.numpy()


def as_one_call(backend: vy.Backend, start: NDArray[np.float32]) -> NDArray[Any]:
    """Better still: the loop goes to the device."""
    x, y = backend.array(start), backend.zeros(N, vy.f32)
    step = saxpy.load(backend).step(LaunchConfig.for_elements(N, 256), x, y, 0.5, N)
    return backend.run([vy.repeat([step], STEPS)], read=[y])[0]


def main() -> None:
    """Run all three, and compare them."""
    start = np.arange(N, dtype=np.float32)
    with vy.open_backend("cuda") as backend:
        results = before(start), after(backend, start), as_one_call(backend, start)
    if not all(np.array_equal(result, start * (STEPS / 2)) for result in results):
        raise SystemExit("The results differ.")
    print(f"All three give y[-1] = {results[0][-1]}.")


if __name__ == "__main__":
    main()
