"""What all rows share: the device, the input, and the way that rivals are checked and timed."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import cupy
import numpy as np
from numpy.typing import NDArray

import vyre_core as vy
from suite.results import Result
from timing import race

Rival: TypeAlias = Callable[[], Any]
# Rivals are made one at a time, so that one that cannot be made does not stop the others.
Entries: TypeAlias = Mapping[str, Callable[[], Rival]]


@dataclass(frozen=True, eq=False)
class Buffer:
    """One piece of device memory, as Vyre and CuPy see it. All rivals work on the same memory."""

    ours: vy.Array
    theirs: cupy.ndarray


class Launch(NamedTuple):
    """A kernel, by the name that it has in every library, with a lane for each element."""

    kernel: str
    buffers: tuple[Buffer, ...]
    scalars: tuple[int, ...] = ()

    @property
    def lanes(self) -> int:
        """The length of the first buffer."""
        return len(self.buffers[0].theirs)


@dataclass
class Bench:
    """An open backend, another with `tile=false`, and the peers' stream, which is current."""

    backend: vy.Backend
    untiled: vy.Backend
    stream: cupy.cuda.Stream
    all_peers: bool

    @cached_property
    def host_words(self) -> NDArray[np.uint32]:
        """1 GiB of random `u32`."""
        return np.random.default_rng(0).integers(0, 1 << 32, 1 << 28, np.uint32)

    @cached_property
    def words(self) -> cupy.ndarray:
        """The same on the device."""
        return cupy.asarray(self.host_words)

    def fractions(self, count: int) -> cupy.ndarray:
        """Random `f32` from 0 to 1."""
        return (self.words[:count] >> 8).astype(np.float32) * np.float32(2**-24)

    def buffer(self, count: int, dtype: Any = vy.u32) -> Buffer:
        """Zeros."""
        ours = self.backend.zeros(count, dtype)
        self.backend.synchronize()
        return Buffer(ours, cupy.from_dlpack(ours))

    def vyre(self, steps: list[vy.Step], backend: vy.Backend | None = None) -> Rival:
        """Run the steps, and wait."""
        backend = backend or self.backend

        def run() -> None:
            backend.run(steps)
            backend.synchronize()

        return run


def contest(
    result: Result,
    entries: Entries,
    reset: Callable[[], object],
    is_right: Callable[[str, Any], bool],
    rounds: int,
    calls: int = 1,
) -> None:
    """Time the rivals whose output is right, both before the race and after it.

    `reset` restores the inputs and spoils the outputs. `is_right` takes a rival's name and what
    one call of it returned.
    """
    wait = cupy.cuda.runtime.deviceSynchronize

    def start() -> None:
        wait()
        reset()
        wait()

    def check(name: str, rival: Rival) -> None:
        start()
        returned = rival()
        wait()
        if not is_right(name, returned):
            raise ValueError(f"the output of {name} is wrong")

    rivals: dict[str, Rival] = {}
    for name, make in entries.items():
        with result.attempt(name):
            rival = make()
            check(name, rival)
            rivals[name] = rival
    result.times = race(rivals, rounds, calls, before=start)
    for name, rival in rivals.items():
        with result.attempt(name):
            check(name, rival)
