"""The entry point. It is imported for every `vyre` command, so it leaves Dask for later."""

from __future__ import annotations

from importlib.util import find_spec
from typing import Any

from pydantic import BaseModel, Field

from vyre_core import BackendUnavailable, InvalidInput
from vyre_core.plugin import BackendSpec, PlanDriver, hookimpl

TIMEOUT = 10.0


class DaskOptions(BaseModel):
    """`address` is a scheduler's, and `client` a `distributed.Client`; neither means local.

    `inner` names the backend that the worker opens, and `worker` gives that worker's name or
    address. A scheduler or a worker that is silent for `timeout` seconds is taken for dead.
    """

    address: str | None = Field(default=None, min_length=1)
    client: Any = None
    inner: str | None = None
    worker: str | int | None = None
    timeout: float = Field(default=TIMEOUT, gt=0, allow_inf_nan=False)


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
