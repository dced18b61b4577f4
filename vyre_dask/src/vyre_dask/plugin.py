"""The entry point. It is imported for every `vyre` command, so it leaves Dask for later."""

from __future__ import annotations

from importlib.util import find_spec

from vyre_core import BackendUnavailable, InvalidInput
from vyre_core.plugin import BackendSpec, PlanDriver, hookimpl
from vyre_dask.options import DaskOptions


def _probe() -> None:
    if not find_spec("distributed"):
        raise BackendUnavailable(
            "The Dask backend needs the package distributed.", "install dask[distributed]."
        )


def _open(options: DaskOptions) -> PlanDriver:
    if options.address is not None and options.client is not None:
        raise InvalidInput("Both an address and a client are given.", "give only one.")
    _probe()
    from vyre_dask.opening import open_driver

    return open_driver(options)


@hookimpl
def vyre_backends() -> list[BackendSpec]:
    """Offer the backend `dask`. It is opened only by name, since that may start a cluster."""
    return [
        BackendSpec(
            name="dask", api_version=2, priority=None, options=DaskOptions, open=_open, probe=_probe
        )
    ]
