"""Starts a cluster of one worker on this machine, for a backend that is given no address.

Dask's `LocalCluster` imports the user's script again in each worker, which needs a `__main__`
guard. A plain subprocess does not, and its scheduler and worker share one import of Dask.

Whoever can connect to a cluster can run code on it, and every user of a machine can reach its
ports. So this one demands a certificate, which is made for it and is known only to this process.
"""

# Much of Dask has no annotations.
# mypy: allow-untyped-calls

from __future__ import annotations

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from distributed import Security

from vyre_core import BackendUnavailable
from vyre_dask.worker.inner import default_is_dask

_CLOSING_SECONDS = 3


@contextmanager
def local_cluster() -> Iterator[tuple[str, Security]]:
    """The scheduler's address and the way in. The cluster ends with the block or this process."""
    # It must find the same plugins as this process does.
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    if default_is_dask():
        del environment["VYRE_BACKEND"]
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "vyre_dask.worker.standalone"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=environment,
        bufsize=0,
        # Ctrl-C at a terminal is for the call that is running, and must not end the cluster.
        start_new_session=True,
    )
    assert process.stdin
    assert process.stdout
    try:
        security = Security.temporary()
        # Not as an argument or in the environment, where other processes could read it.
        with suppress(BrokenPipeError):
            pickle.dump(security, process.stdin)
        with process.stdout:
            address = process.stdout.readline().decode().strip()
        if not address:
            raise BackendUnavailable(
                "The local Dask cluster did not start.",
                "mend what it has printed to standard error, or give a cluster's address=.",
            )
        yield address, security
    finally:
        process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_CLOSING_SECONDS)
        process.kill()
        process.wait()
