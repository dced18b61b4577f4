"""A backend that holds no data, on which a sequence makes its steps for whole arrays."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NoReturn

from vyre_core import Unsupported
from vyre_core.plugin import DeviceInfo, Plan, Stats


@dataclass(eq=False)
class Memory:
    """An allocation, and the bytes that were uploaded to it, each with its offset."""

    nbytes: int
    uploads: list[tuple[int, bytes]] = field(default_factory=list)


class StandIn:
    """A driver that notes allocations and uploads, and runs nothing."""

    device = DeviceInfo("the stand-in of map_blocks")
    takes_programs_as_written = True

    def allocate(self, nbytes: int) -> Memory:
        """A note of the size."""
        return Memory(nbytes)

    def free(self, memory: Memory) -> None:
        """There is nothing to free."""

    def write(self, memory: Memory, byte_offset: int, data: memoryview) -> None:
        """Keep the bytes."""
        memory.uploads.append((byte_offset, bytes(data)))

    def wait(self) -> None:
        """There is nothing to wait for."""

    def prepare(self, plan: Plan, stats: Stats) -> NoReturn:
        """Refuse to run or read anything."""
        raise Unsupported(
            "The sequence of map_blocks runs a step or reads an array, but no data is there yet.",
            "return every step, as kernel.step(...) in place of kernel(...).",
        )
