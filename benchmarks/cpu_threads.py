"""The backend `cpu` on 1, 2, 4 and more threads, up to all the cores. All must give one result."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack

import numpy as np

import vyre_core as vy
from suite.grids.programs import ON_CPUS, Grid
from timing import race, require


def compare(title: str, grid: Grid, backends: dict[str, vy.Backend]) -> None:
    """Print the time on one thread, and the gain from each other number."""
    host = (2 * np.random.default_rng(0).random(grid.shape)).astype(grid.dtype.numpy)
    rivals: dict[str, Callable[[], object]] = {}
    ends = set()
    for name, backend in backends.items():
        arrays = [backend.array(host) for _ in range(grid.arrays)]
        rivals[name] = backend.prepare(grid.steps(arrays, arrays[0]))
        rivals[name]()
        ends.add(arrays[0].numpy().tobytes())
    require(len(ends) == 1, title)
    one, *others = race(rivals, 5).items()
    gains = "".join(f"  {name}: {one[1] / seconds:5.2f}x" for name, seconds in others)
    print(f"{title:<16}{one[1] * 1e3:8.2f} ms{gains}", flush=True)


def main() -> None:
    """Time every grid."""
    with ExitStack() as stack:
        device = stack.enter_context(vy.open_backend("cpu")).device
        print(device.name)
        counts = (1 << power for power in range(device.cpu_cores.bit_length()))
        backends = {str(n): stack.enter_context(vy.open_backend("cpu", threads=n)) for n in counts}
        for title, grid in ON_CPUS.items():
            compare(title, grid, backends)


if __name__ == "__main__":
    main()
