"""Loads the installed plugins, each by itself, so that a broken one harms no other."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import pluggy

from vyre_core.errors import BackendUnavailable, pass_on_interruption
from vyre_core.plugins import hooks
from vyre_core.plugins.hooks import API_VERSION, GROUP, BackendSpec

_CHANGED_IN_VERSION_2 = ("prepare", "compile_variant", "source")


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
    """Every backend that an installed plugin offers or fails to, by its name in lower case."""
    claims: dict[str, list[Offer]] = defaultdict(list)
    failures: list[Offer] = []
    for point in entry_points(group=GROUP):
        distribution = point.dist.name if point.dist else point.module
        try:
            found = [_offer(spec, distribution) for spec in call_hook(point, "vyre_backends")]
        except (Exception, SystemExit) as error:
            pass_on_interruption(error)
            failures.append(Offer(point.name, distribution, _load_failure(error, distribution)))
            continue
        for offer in found:
            claims[offer.name.lower()].append(offer)
    installed = {name: _sole(name, rivals) for name, rivals in claims.items()}
    for offer in failures:
        # An entry point's name only hints at its backend's, so it displaces no real claim.
        if offer.name.lower() in installed:
            offer = replace(offer, name=f"{offer.name}@{offer.distribution}")
        installed[offer.name.lower()] = offer
    return installed


def _load_failure(error: BaseException, distribution: str) -> BackendUnavailable:
    failure = BackendUnavailable(
        f"The plugin {distribution} failed to load: {type(error).__name__}: {error}",
        f"install {distribution} again from its source, which for Vyre's own plugins is a clone.",
    )
    failure.__cause__ = error
    return failure


def _offer(spec: BackendSpec, distribution: str) -> Offer:
    if not isinstance(spec.name, str):
        raise TypeError("a BackendSpec's name is a string")
    if spec.api_version not in (1, API_VERSION):
        mismatch = BackendUnavailable(
            f"{distribution} has api_version {spec.api_version}; this Vyre has {API_VERSION}.",
            f"install {distribution} and Vyre from clones of versions that belong together.",
        )
        return Offer(spec.name, distribution, mismatch)
    if not isinstance(spec, BackendSpec) or not isinstance(spec.priority, int | None):
        raise TypeError("a backend is a BackendSpec, and its priority an integer or None")
    if spec.api_version == 1:
        spec = replace(spec, open=partial(_plain_driver, spec.open, distribution))
    return Offer(spec.name, distribution, spec)


def _plain_driver(open_driver: Callable[[Any], Any], distribution: str, options: object) -> Any:
    """A driver of seven methods is the same in both versions. The others have changed."""
    driver = open_driver(options)
    if changed := [name for name in _CHANGED_IN_VERSION_2 if hasattr(driver, name)]:
        getattr(driver, "close", lambda: None)()
        raise BackendUnavailable(
            f"{distribution} has api_version 1, and its driver's {changed[0]} has changed since.",
            f"install a newer {distribution} from its source. Vyre's CHANGELOG.md tells its "
            "authors what to change.",
        )
    return driver


def _sole(name: str, rivals: list[Offer]) -> Offer:
    if len(rivals) == 1:
        return rivals[0]
    claimants = " and ".join(sorted(offer.distribution for offer in rivals))
    clash = BackendUnavailable(
        f"The name {name!r} is claimed by {claimants}.", "uninstall all but one of them."
    )
    return Offer(name, claimants, clash)
