"""What all the plans of one backend share."""

from __future__ import annotations

from vyre_cuda.context import Context
from vyre_cuda.kernels import Kernels
from vyre_cuda.staging import Staging
from vyre_cuda.strategy import Strategy

MAILBOX_BYTES = 64 << 10


class Workspace:
    """A context with its kernels and its ways to the host.

    Kernels write small results to the `mailbox`, and then set `delivered`. One serves every plan,
    because a call that reads does not return until it has emptied it.
    """

    def __init__(self, ordinal: int, strategy: Strategy) -> None:
        self.strategy = strategy
        self.context = Context(ordinal)
        with self.context:
            self.kernels = Kernels(self.context)
            self.staging = Staging(self.context)
            self.mailbox = self.context.pinned(MAILBOX_BYTES)
            self.delivered = self.context.pinned(4)

    def close(self) -> None:
        """Give everything back."""
        self.kernels.clear()
        self.context.close()
        self.staging.close()
