"""1 GiB to the GPU from an ordinary NumPy array, and back into a fresh one."""

from __future__ import annotations

import numpy as np

from suite.bench import Bench, contest
from suite.expected import everywhere
from suite.results import VYRE, Result


def upload(bench: Bench, result: Result) -> None:
    """From the host."""
    host = bench.host_words
    x = bench.buffer(len(host))

    def vyre() -> None:
        x.ours.upload(host)
        bench.backend.synchronize()

    def peer() -> None:
        x.theirs.set(host)
        bench.stream.synchronize()

    def is_right(*_: object) -> bool:
        return everywhere(x.theirs == bench.words)

    entries = {VYRE: lambda: vyre, "ndarray.set": lambda: peer}
    contest(result, entries, lambda: x.theirs.fill(0), is_right, rounds=3)


def download(bench: Bench, result: Result) -> None:
    """To the host."""
    host = bench.host_words
    x = bench.buffer(len(host))
    x.theirs[:] = bench.words
    entries = {VYRE: lambda: x.ours.numpy, "ndarray.get": lambda: x.theirs.get}
    contest(result, entries, lambda: None, lambda _, got: np.array_equal(got, host), rounds=3)
