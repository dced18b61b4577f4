"""Loads the installed plugins, each by itself, so that a broken one harms no other."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import pluggy

from vyre_core.errors import BackendUnavailable
from vyre_core.plugins import hooks
from vyre_core.plugins.hooks import API_VERSION, GROUP, BackendSpec


@dataclass(frozen=True)
class Offer:
    """A backend's name, the distribution that claims it, and its spec or why it has none."""

    name: str
    distribution: str
    spec: BackendSpec | BackendUnavailable


def call_hook(point: EntryPoint, hook: str) -> list[Any]:
    """What one plugin returns from a hook.

    pluggy's own loader stops at the first failure and skips a repeated name in silence.
    """
    manager = pluggy.PluginManager(GROUP)
    manager.add_hookspecs(hooks)
    manager.register(point.load())
    return [item for items in getattr(manager.hook, hook)() for item in items]


def offers() -> dict[str, Offer]:
    """Every backend that an installed plugin offers or fails to, by name."""
    claims: dict[str, list[Offer]] = defaultdict(list)
    for point in entry_points(group=GROUP):
        for offer in _offers_of(point):
            claims[offer.name].append(offer)
    return {name: _sole(name, rivals) for name, rivals in claims.items()}


def _offers_of(point: EntryPoint) -> list[Offer]:
    distribution = point.dist.name if point.dist else point.module
    try:
        specs = call_hook(point, "vyre_backends")
        return [Offer(spec.name, distribution, _usable(spec, distribution)) for spec in specs]
    except (Exception, SystemExit) as error:
        failure = BackendUnavailable(
            f"The plugin {distribution} failed to load: {type(error).__name__}: {error}",
            f"reinstall or upgrade {distribution}.",
        )
        failure.__cause__ = error
        return [Offer(point.name, distribution, failure)]


def _usable(spec: BackendSpec, distribution: str) -> BackendSpec | BackendUnavailable:
    if spec.api_version != API_VERSION:
        return BackendUnavailable(
            f"{distribution} has api_version {spec.api_version}; this Vyre has {API_VERSION}.",
            f"install versions of {distribution} and vyre-core that belong together.",
        )
    if not isinstance(spec.name, str) or not isinstance(spec.priority, int | None):
        raise TypeError("a BackendSpec's name is a string, and its priority an integer or None")
    return spec


def _sole(name: str, rivals: list[Offer]) -> Offer:
    if len(rivals) == 1:
        return rivals[0]
    claimants = " and ".join(sorted(offer.distribution for offer in rivals))
    clash = BackendUnavailable(
        f"The name {name!r} is claimed by {claimants}.", "uninstall all but one of them."
    )
    return Offer(name, claimants, clash)
