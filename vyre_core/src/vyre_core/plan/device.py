"""What a device is like, as its driver describes it."""

from __future__ import annotations

from dataclasses import dataclass

from vyre_core.ir.types import Triple

CAPABILITIES = frozenset({"barriers", "f64", "atomics64", "exact_floats"})


@dataclass(frozen=True)
class Limits:
    """The largest launch that a device takes. The defaults suit a device with few limits."""

    max_workgroup_lanes: int = 1024
    max_workgroup: Triple = (1024, 1024, 1024)
    max_grid: Triple = (2**32 - 1, 2**32 - 1, 2**32 - 1)
    max_workgroup_bytes: int = 16 << 10
    max_allocation_bytes: int = 2**63 - 1


@dataclass(frozen=True)
class DeviceInfo:
    """What a backend runs on.

    `capabilities` holds those of "barriers" (with workgroup memory), "f64", "atomics64" and
    "exact_floats" that the device has. A program that needs another gets `Unsupported`.

    Two fields ask for faster code. `cpu_cores` is set by a CPU that runs compiled code,
    whose programs then have loops in place of lanes and barriers. `vector_bytes`, the size of the
    widest load, is set by a driver that takes unchecked and vector accesses, as `generate` does.

    A CPU `has_cheap_launches` if its driver runs a plan's loops in compiled code, and chooses for
    itself how many cores a launch gets. Core then leaves small repeats as they are.

    A GPU that `has_watchdog` drives a display, whose system ends any launch that takes seconds.

    A device that `converts_halves` gets the expressions `from_f16` and `to_f16`, in place of the
    integer arithmetic that they stand for.
    """

    name: str
    limits: Limits = Limits()
    subgroup_size: int = 1
    capabilities: frozenset[str] = CAPABILITIES
    cpu_cores: int = 0
    vector_bytes: int = 0
    has_watchdog: bool = False
    has_cheap_launches: bool = False
    converts_halves: bool = False


def axes_of(lanes: Triple) -> int:
    """How many axes a launch has."""
    return 3 if lanes[2] > 1 else 2 if lanes[1] > 1 else 1


def grid_for(lanes: Triple, workgroup: Triple) -> Triple:
    """The fewest workgroups that cover `lanes`."""
    x, y, z = (-(-count // size) for count, size in zip(lanes, workgroup, strict=True))
    return x, y, z
