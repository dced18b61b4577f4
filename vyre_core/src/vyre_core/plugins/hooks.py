"""The hooks through which a plugin offers backends and commands."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pluggy
from pydantic import BaseModel

from vyre_core.runtime.driver import Driver, PlanDriver

if TYPE_CHECKING:
    import click

API_VERSION = 2
GROUP = "vyre"

hookspec = pluggy.HookspecMarker(GROUP)
hookimpl = pluggy.HookimplMarker(GROUP)
"""Marks `vyre_backends` and `vyre_commands` in the module that a plugin's entry point names."""


@dataclass(frozen=True)
class BackendSpec:
    """A backend that a plugin offers.

    `open` takes an instance of the pydantic model `options` and returns a `Driver`, or raises
    `BackendUnavailable`. Import heavy libraries inside it, not beside the hook. The automatic
    choice tries higher priorities first, and never takes a backend whose priority is None.
    A `cpu_priority` replaces it if the device that opens is a CPU.
    `optimize` is the default of the option of that name, which core adds to every backend's.

    A backend that is costly to open gives a `probe`, which `list_backends` calls in place of
    `open`. It raises `BackendUnavailable` if the backend cannot work here.
    """

    name: str
    api_version: int
    priority: int | None
    options: type[BaseModel]
    open: Callable[[Any], Driver | PlanDriver]
    optimize: bool = False
    probe: Callable[[], object] | None = None
    cpu_priority: int | None = None


@hookspec
def vyre_backends() -> list[BackendSpec]:
    """The backends that a plugin offers."""
    raise NotImplementedError


@hookspec
def vyre_commands() -> list[click.Command]:
    """The subcommands that a plugin adds to `vyre`."""
    raise NotImplementedError
