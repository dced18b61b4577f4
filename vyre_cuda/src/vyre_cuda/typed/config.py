"""The shape of a launch, and whether a kernel can take it."""

from __future__ import annotations

import math
import operator
from dataclasses import dataclass
from numbers import Integral
from typing import NamedTuple

from vyre_core import InvalidLaunch
from vyre_core.plugin import Limits

Triple = tuple[int, int, int]


@dataclass(frozen=True, init=False, slots=True)
class LaunchConfig:
    """Blocks in the grid and threads in a block, each one to three numbers with x first.

    `shared_memory_bytes` is the size of the kernel's `extern __shared__` array.
    """

    grid: Triple
    block: Triple
    shared_memory_bytes: int

    def __init__(
        self,
        grid: int | tuple[int, ...],
        block: int | tuple[int, ...],
        shared_memory_bytes: int = 0,
    ) -> None:
        object.__setattr__(self, "grid", _triple(grid, "grid"))
        object.__setattr__(self, "block", _triple(block, "block"))
        shared = _count(shared_memory_bytes, "shared_memory_bytes", least=0)
        object.__setattr__(self, "shared_memory_bytes", shared)

    @staticmethod
    def for_elements(count: int, threads: int = 256, shared_memory_bytes: int = 0) -> LaunchConfig:
        """The fewest blocks of `threads` that give each of `count` elements a thread."""
        count, threads = _count(count, "The element count"), _count(threads, "The thread count")
        return LaunchConfig(-(-count // threads), threads, shared_memory_bytes)


def _count(value: object, what: str, least: int = 1) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) < 2**32:
        return int(value)
    raise InvalidLaunch(f"{what} is {value!r}.", f"give an integer from {least} to 2^32 - 1.")


def _triple(sizes: object, what: str) -> Triple:
    given = tuple(sizes) if isinstance(sizes, tuple | list) else (sizes,)
    if not 1 <= len(given) <= 3:
        raise InvalidLaunch(f"The {what} has {len(given)} axes.", "give one to three, x first.")
    x, y, z = [*(_count(size, f"A size of the {what}") for size in given), 1, 1][:3]
    return x, y, z


class KernelLimits(NamedTuple):
    """The device's limits, and what one kernel's registers and own shared memory leave."""

    device: Limits
    max_threads: int
    max_shared_memory_bytes: int

    def check(self, config: LaunchConfig, name: str) -> None:
        """Raise `InvalidLaunch`, quoting the limit, if the kernel cannot take this shape."""
        if not isinstance(config, LaunchConfig):
            raise InvalidLaunch(
                f"A {type(config).__name__} stands where the launch's shape should.",
                "pass a LaunchConfig, such as LaunchConfig.for_elements(n, 256).",
            )
        bounds = {
            "a grid of": (config.grid, self.device.max_grid),
            "a block of": (config.block, self.device.max_workgroup),
            "threads in a block:": ((math.prod(config.block),), (self.max_threads,)),
            "bytes of dynamic shared memory:": (
                (config.shared_memory_bytes,),
                (self.max_shared_memory_bytes,),
            ),
        }
        for what, (asked, most) in bounds.items():
            if any(map(operator.gt, asked, most)):
                raise InvalidLaunch(
                    f"{name} cannot take {what} {' x '.join(map(str, asked))}.",
                    f"stay within {' x '.join(map(str, most))}.",
                )
