"""Which backend was tested, and on what."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import entry_points

from vyre_core import Backend


@dataclass(frozen=True)
class Identity:
    """What a backend says of itself, and the distribution that it comes from."""

    distribution: str
    version: str
    device: str
    subgroup_size: int
    capabilities: tuple[str, ...]


def identify(backend: Backend) -> Identity:
    """The identity of an open backend."""
    distribution, version = _origin(backend.name)
    device = backend.device
    capabilities = tuple(sorted(device.capabilities))
    return Identity(distribution, version, str(device.name), device.subgroup_size, capabilities)


def _origin(name: str) -> tuple[str, str]:
    for point in entry_points(group="vyre"):
        # Other plugins may be broken, or offer only commands.
        with suppress(Exception, SystemExit):
            if point.dist and any(spec.name == name for spec in point.load().vyre_backends()):
                return point.dist.name, point.dist.version
    return "unknown", "unknown"
