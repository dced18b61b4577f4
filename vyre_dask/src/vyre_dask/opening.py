"""From the backend's options to a driver on one worker."""

# Much of Dask has no annotations.
# mypy: allow-untyped-calls

from __future__ import annotations

import time
from contextlib import ExitStack

from distributed import Client, Security

from vyre_core import BackendUnavailable, DeviceLost
from vyre_core.plugin import pass_on_interruption
from vyre_dask.cluster import Cluster
from vyre_dask.driver import DaskDriver
from vyre_dask.link import Link
from vyre_dask.local import local_cluster
from vyre_dask.options import DaskOptions


def open_driver(options: DaskOptions) -> DaskDriver:
    """Open the inner backend on a worker. The driver closes all that is started for it."""
    with ExitStack() as owned:
        try:
            link = _link(options, owned)
            owned.callback(link.close)
            device = link.call("open", options.inner)
        except DeviceLost as error:
            raise BackendUnavailable(error.message, error.fix) from None
        return DaskDriver(link, device, owned.pop_all())


def _link(options: DaskOptions, owned: ExitStack) -> Link:
    if options.client is not None:
        return _choose(Cluster(options.client, options.timeout), options.worker)
    address, security = options.address, None
    if address is None:
        address, security = owned.enter_context(local_cluster())
    # A link goes straight to its worker, so a client is needed only to find that.
    with _connect(address, security, options.timeout) as client:
        return _choose(Cluster(client, options.timeout, is_temporary=True), options.worker)


def _connect(address: str, security: Security | None, timeout: float) -> Client:
    try:
        return Client(address, security=security, timeout=timeout, set_as_default=False)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        pass_on_interruption(error)
        raise BackendUnavailable(
            f"Cannot connect to a Dask scheduler at {address!r}: {error}",
            "give a running scheduler's address, as in tcp://HOST:8786. "
            "For tls://, set the certificates in Dask's configuration.",
        ) from error


def _choose(cluster: Cluster, wanted: str | int | None) -> Link:
    deadline = time.monotonic() + cluster.timeout
    while True:
        workers = cluster.workers()
        for address, name in workers.items():
            if wanted is None or str(wanted) in (address, name):
                return cluster.link(address)
        if time.monotonic() > deadline:
            raise BackendUnavailable(
                "The Dask cluster has no worker" + ("." if wanted is None else f" {wanted!r}."),
                f"choose one of {list(workers.values())}." if workers else "start a worker.",
            )
        time.sleep(cluster.POLL_SECONDS)
