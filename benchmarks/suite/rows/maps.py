"""Maps over large arrays: alone, in chains, and repeated in place."""

from __future__ import annotations

from functools import partial

import cupy
import numpy as np

from suite import kernels
from suite.bench import Bench, Launch, Rival, contest
from suite.expected import everywhere, mixed, turned
from suite.results import Result
from suite.rivals import everyone

LARGE = 1 << 28


def one_map(bench: Bench, result: Result) -> None:
    """One map, also beside a copy of the same bytes, which is the ceiling."""
    x, y = bench.buffer(LARGE), bench.buffer(LARGE)
    x.theirs[:] = bench.words
    expected = mixed(bench.words)

    def copy() -> None:
        y.theirs.data.copy_from_device_async(x.theirs.data, x.theirs.nbytes, bench.stream)
        bench.stream.synchronize()

    def narrow() -> Rival:
        return bench.vyre([kernels.mix.step(x.ours, y.ours, workgroup=64)])

    def is_right(name: str, _: object) -> bool:
        return everywhere(y.theirs == (bench.words if name == "device copy" else expected))

    entries = {
        **everyone(bench, [Launch("mix", (x, y))]),
        "device copy": lambda: copy,
        "Vyre, group 64": narrow,
    }
    contest(result, entries, lambda: y.theirs.fill(0), is_right, rounds=20)


def two_maps(bench: Bench, result: Result) -> None:
    """Two maps in a chain, with both results kept."""
    x, middle, y = (bench.buffer(LARGE) for _ in range(3))
    x.theirs[:] = bench.words
    first = mixed(bench.words)
    second = turned(first, cupy.arange(LARGE, dtype=np.uint32))

    def reset() -> None:
        middle.theirs.fill(0)
        y.theirs.fill(0)

    def is_right(*_: object) -> bool:
        return everywhere(middle.theirs == first) and everywhere(y.theirs == second)

    launches = [Launch("mix", (x, middle)), Launch("turn", (middle, y))]
    contest(result, everyone(bench, launches), reset, is_right, rounds=20)


def in_place(bench: Bench, result: Result, count: int, chain: int = 1, times: int = 1) -> None:
    """A chain of maps in place, repeated."""
    x, start = bench.buffer(count), bench.words[:count]
    expected = mixed(start, chain * times)
    entries = everyone(bench, [Launch("remix", (x,)) for _ in range(chain)], times)
    reset = partial(cupy.copyto, x.theirs, start)
    # The first call after another rival's turn pays about 50 µs for the host's cold caches.
    contest(result, entries, reset, lambda *_: everywhere(x.theirs == expected), rounds=7, calls=5)
