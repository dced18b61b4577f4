"""A process that compiles kernels and checks their results. cache_folder.py starts it.

Its arguments are the backend, the number of kernels and, if the disk is to be full, the most bytes
in a file. It prints a line when it is ready, and starts when its input ends.
"""

from __future__ import annotations

import resource
import sys
from collections.abc import Callable, Iterable
from unittest.mock import patch

import numpy as np

import vyre_core as vy
from vyre_core.plugin import DiskCache


def multiplier(factor: int) -> vy.Kernel:
    """A kernel whose source differs for each factor."""

    @vy.kernel
    def multiply(x: vy.ReadWrite[vy.u32]) -> None:
        x[vy.index()] *= factor

    return multiply


def fill_the_disk(most_bytes: int) -> None:
    """Have the system refuse the cache's writes, but not a compiler's, which go elsewhere."""
    fetch = DiskCache.fetch
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fetch_when_full(cache: DiskCache, key: Iterable[str], build: Callable[[], bytes]) -> bytes:
        def build_and_fill() -> bytes:
            built = build()
            resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, limits[1]))
            return built

        try:
            return fetch(cache, key, build_and_fill)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    patch.object(DiskCache, "fetch", fetch_when_full).start()


def main(name: str, kernels: str, most_bytes: str = "") -> None:
    """Run each kernel once."""
    if most_bytes:
        fill_the_disk(int(most_bytes))
    host = np.arange(1000, dtype=np.uint32)
    with vy.open_backend(name) as backend:
        print("ready", flush=True)
        sys.stdin.read()
        for factor in range(3, 3 + int(kernels)):
            x = backend.array(host)
            multiplier(factor)(x)
            if not np.array_equal(x.numpy(), host * factor):
                raise SystemExit(f"Wrong result of multiplying by {factor}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
