"""Opens a backend by name, or the best one that works."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from vyre_core.errors import BackendError, BackendUnavailable, InvalidInput, pass_on_interruption
from vyre_core.plan.device import DeviceInfo
from vyre_core.plugins.discovery import Offer, offers
from vyre_core.plugins.hooks import BackendSpec
from vyre_core.plugins.names import parse_name
from vyre_core.runtime.backend import Backend
from vyre_core.runtime.forks import check_may_open

# Vyre is on no package index, so a stranger could own any of its distributions' names there.
INSTALL_FIX = (
    "run `python -m pip install .` in a clone of Vyre. That gives the backends cpu and "
    'reference; for a GPU, install ".[cuda13]", ".[cuda]" (CUDA 12) or ".[opencl]".'
)

_warned: set[str] = set()

Options = TypeVar("Options", bound=BaseModel)


class _Common(BaseModel):
    """The options that every backend has."""

    optimize: bool | None = None
    tile: bool = True


@dataclass(frozen=True)
class BackendStatus:
    """One installed backend: its device if it was opened, or why it is unavailable."""

    name: str
    available: bool
    reason: str | None
    distribution: str
    device: DeviceInfo | None = None


def open_backend(name: str | None = None, /, **options: object) -> Backend:
    """Open the named backend, or else `$VYRE_BACKEND`, or else the best one that opens.

    `open_backend("cuda", device=1)` is `open_backend("cuda:device=1")`. A named backend never
    falls back to another.
    """
    if name is None:
        name = os.environ.get("VYRE_BACKEND", "").strip() or None
    if name is None:
        if options:
            raise InvalidInput(
                f"The options {sorted(options)} are given without a backend's name.",
                'name the backend that they are for, as in open_backend("cuda", device=1).',
            )
        return _open_best()
    name, written = parse_name(name)
    if twice := written.keys() & options.keys():
        raise InvalidInput(f"The option {min(twice)!r} is given twice.", "give it once.")
    installed = offers()
    if name not in installed:
        raise BackendUnavailable(
            f"No backend is named {name!r}. Installed: {', '.join(sorted(installed)) or 'none'}.",
            f"mend the name, or {INSTALL_FIX}",
        )
    return _open(installed[name], {**written, **options})


def list_backends() -> list[BackendStatus]:
    """Every installed backend, best first. Each is probed, or else opened for a moment."""
    installed = offers()
    found = map(_status, installed.values())
    return sorted(found, key=lambda status: _rank(installed[status.name], status.device))


def _status(offer: Offer) -> BackendStatus:
    try:
        if isinstance(offer.spec, BackendSpec) and offer.spec.probe:
            with _opening(offer):
                offer.spec.probe()
            return BackendStatus(offer.name, True, None, offer.distribution)
        with _open(offer, {}) as backend:
            return BackendStatus(offer.name, True, None, offer.distribution, backend.device)
    except BackendError as error:
        return BackendStatus(offer.name, False, str(error), offer.distribution)


def _rank(offer: Offer, device: DeviceInfo | None = None) -> tuple[float, str]:
    """Lower for a better backend. It may rise once the device is known."""
    # A plugin that did not load might have been the best, so passing over it is worth a word.
    if not isinstance(spec := offer.spec, BackendSpec):
        return -math.inf, offer.name
    is_lowered = device and device.cpu_cores and spec.cpu_priority is not None
    priority = spec.cpu_priority if is_lowered else spec.priority
    return math.inf if priority is None else -priority, offer.name


def _open_best() -> Backend:
    failures: dict[str, str] = {}
    waiting = {_rank(offer): offer for offer in offers().values()}
    while waiting and (best := min(waiting))[0] < math.inf:
        offer = waiting.pop(best)
        try:
            backend = _open(offer, {})
        except BackendError as error:
            failures[offer.name] = f"Passed over the backend {offer.name!r}. {error}"
            continue
        if (rank := _rank(offer, backend.device)) > min(waiting, default=rank):
            backend.close()
            waiting[rank] = offer
            continue
        for name in sorted(failures.keys() - _warned):
            _warned.add(name)
            warnings.warn(failures[name], RuntimeWarning, stacklevel=3)
        return backend
    message = "\n".join(["No backend can be opened.", *failures.values()])
    raise BackendUnavailable(message, INSTALL_FIX)


def _open(offer: Offer, options: dict[str, object]) -> Backend:
    if not isinstance(offer.spec, BackendSpec):
        raise offer.spec
    check_may_open(offer.name)
    with _opening(offer):
        common = {key: options.pop(key) for key in options.keys() & _Common.model_fields.keys()}
        given = _validated(offer.spec, _Common, common)
        optimize = offer.spec.optimize if given.optimize is None else given.optimize
        driver = offer.spec.open(_validated(offer.spec, offer.spec.options, options))
        return Backend(driver, offer.name, optimize, given.tile)


@contextmanager
def _opening(offer: Offer) -> Iterator[None]:
    try:
        yield
    except BackendError:
        raise
    except Exception as error:
        pass_on_interruption(error)
        raise BackendUnavailable(
            f"The backend {offer.name!r} failed to open: {type(error).__name__}: {error}",
            f"check the device and the installation of {offer.distribution}.",
        ) from error


def _validated(spec: BackendSpec, model: type[Options], options: dict[str, object]) -> Options:
    known = spec.options.model_fields | _Common.model_fields
    fix = f"the options of {spec.name!r} are: {', '.join(known)}."
    if unknown := options.keys() - known.keys():
        raise InvalidInput(f"The backend {spec.name!r} has no option {min(unknown)!r}.", fix)
    try:
        return model.model_validate(options)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise InvalidInput(
            f"Bad option {where!r} for {spec.name!r}: {first['msg']}.", fix
        ) from None
