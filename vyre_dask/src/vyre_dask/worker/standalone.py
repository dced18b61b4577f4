"""The program of a local cluster.

It reads its pickled `Security`, prints its address, and runs until its input ends.
"""

# Much of Dask has no annotations.
# mypy: allow-untyped-calls

from __future__ import annotations

import asyncio
import logging
import os
import pickle
import sys
import tempfile
from typing import Any, TextIO

import dask
from distributed import Scheduler, Security, Worker

HOST = "127.0.0.1"

_SETTINGS = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    # The one worker lives exactly as long as the backend, however idle or busy it is.
    "distributed.scheduler.idle-timeout": None,
    "distributed.scheduler.worker-ttl": None,
    "distributed.worker.lifetime.duration": None,
}


async def _serve(security: Security, announcement: TextIO) -> None:
    # Even without a dashboard each has an HTTP server, which by default is on every interface.
    private: dict[str, Any] = {
        "host": HOST,
        "port": 0,
        "protocol": "tls",
        "security": security,
        "dashboard": False,
        "dashboard_address": f"{HOST}:0",
    }
    with tempfile.TemporaryDirectory(prefix="vyre-dask-") as folder:
        dask.config.set({**_SETTINGS, "temporary-directory": folder})
        async with (
            Scheduler(**private) as scheduler,
            Worker(scheduler.address, nthreads=1, memory_limit=0, **private) as worker,
        ):
            # These would ask for no certificate.
            scheduler.http_server.stop()
            worker.http_server.stop()
            print(scheduler.address, file=announcement, flush=True)
            await asyncio.to_thread(sys.stdin.buffer.read)
    # A kernel that is still running would hold up a normal exit.
    os._exit(0)


def main() -> None:
    """Run a scheduler and a worker."""
    # Whatever a backend prints must not be taken for the address.
    announcement = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    logging.disable(logging.WARNING)
    asyncio.run(_serve(pickle.load(sys.stdin.buffer), announcement))


if __name__ == "__main__":
    main()
