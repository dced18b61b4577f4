"""All that is asked of a Dask client: who its workers are, and how to connect to them."""

from __future__ import annotations

from typing import Any

from distributed import Client

from vyre_core import DeviceLost, InvalidInput
from vyre_core.plugin import pass_on_interruption
from vyre_dask.link import Link


class Cluster:
    """The workers behind a client. None of them, nor the scheduler, gets more than `timeout`.

    Links end when the client closes, unless it `is_temporary`.
    """

    POLL_SECONDS = 0.1

    def __init__(self, client: object, timeout: float, is_temporary: bool = False) -> None:
        if not isinstance(client, Client) or client.asynchronous:
            raise InvalidInput(
                f"The client, a {type(client).__name__}, is not a blocking distributed.Client.",
                "pass Client(address), without asynchronous=True.",
            )
        self._client: Any = client
        self._owner = None if is_temporary else client
        self.timeout = timeout

    def workers(self) -> dict[str, str]:
        """Each worker's name by its address, in order of name."""
        client = self._client
        fix = "check that the scheduler is running, and connect a new client."
        if client.status != "running":
            raise DeviceLost(f"The Dask client is {client.status}.", fix)
        try:
            # `scheduler_info` has no time limit, and gives old news if the scheduler is gone.
            ask = client.scheduler.identity
            workers = client.sync(ask, n_workers=-1, callback_timeout=self.timeout)["workers"]
        except OSError as error:
            pass_on_interruption(error)
            raise DeviceLost("The Dask scheduler does not answer.", fix) from error
        names = {address: str(worker["name"]) for address, worker in workers.items()}
        return dict(sorted(names.items(), key=lambda pair: pair[1]))

    def link(self, address: str) -> Link:
        """A new link to a worker, with the client's certificates."""
        return Link(address, self._client.connection_args, self.timeout, self._owner)
