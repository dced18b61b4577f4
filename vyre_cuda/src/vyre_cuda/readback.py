"""Brings a plan's reads to the host in as few transfers as it can.

A kernel gathers scattered ranges: straight into mapped host memory if they are small, and else
into one block on the device. A range that is large by itself needs no gathering.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from vyre_cuda.calls import check
from vyre_cuda.gather import GATHER_SOURCE, DeviceRange, pieces_of
from vyre_cuda.kernels import KernelLaunch
from vyre_cuda.workspace import MAILBOX_BYTES, Workspace

_LARGE_BYTES = 1 << 20
_WARPS = 32
# Watching for the mailbox's word is quicker than asking CUDA, but sees no failure and no Ctrl-C.
_SPINS = range(2000)


class _Gather:
    """Packs ranges back to back. `arguments` are those of `vy_gather`, with the target first."""

    def __init__(
        self, workspace: Workspace, reads: Sequence[DeviceRange], target: int, done: int
    ) -> None:
        self._workspace = workspace
        self.nbytes = sum(read.nbytes for read in reads)
        pieces = pieces_of(reads)
        self._table = workspace.context.allocate(pieces.nbytes)
        workspace.staging.upload(self._table.ptr, pieces.view(np.uint8).reshape(-1))
        self._blocks, self._warps = -(-len(pieces) // _WARPS), min(len(pieces), _WARPS)
        self.signals = bool(done) and self._blocks == 1
        self.arguments = [target, self._table.ptr, len(pieces), done if self.signals else 0]

    def launch(self) -> KernelLaunch:
        function = self._workspace.kernels.builtin(GATHER_SOURCE, "vyre_gather")
        return KernelLaunch(
            function, (self._blocks, 1, 1), (32 * self._warps, 1, 1), self.arguments
        )


class MailboxReads:
    """Small reads. Their `gather` goes at the end of the plan, and so into its graph or kernel."""

    def __init__(self, workspace: Workspace, reads: Sequence[DeviceRange]) -> None:
        self._context = workspace.context
        mailbox, delivered = workspace.mailbox, workspace.delivered
        self.gather = _Gather(workspace, reads, mailbox.ctypes.data, delivered.ctypes.data)
        self._result = mailbox.data[: self.gather.nbytes]
        self._delivered = delivered.data
        self._spins = _SPINS if self.gather.signals else range(0)

    def reserve(self) -> None:
        """Make the mailbox ready."""
        context = self._context
        # A call that was interrupted may have left its gather in the queue.
        if context.is_delivering:
            context.wait()
        context.is_delivering = True
        self._delivered[0] = 0

    def collect(self) -> NDArray[np.uint8]:
        """Wait, and return the bytes."""
        # Whatever is done before the GPU answers costs nothing.
        context, delivered = self._context, self._delivered
        packed = np.empty(self.gather.nbytes, np.uint8)
        into = packed.data
        for _ in () if context.looping else self._spins:
            if delivered[0]:
                break
        else:
            with context:
                context.wait()
        context.is_delivering = False
        into[:] = self._result
        return packed


class StagedReads:
    """Reads too large for the mailbox."""

    def __init__(self, workspace: Workspace, reads: Sequence[DeviceRange]) -> None:
        self._workspace = workspace
        self._nbytes = sum(read.nbytes for read in reads)
        self._parts: list[DeviceRange | _Gather] = []
        for is_large, run in groupby(reads, lambda read: read.nbytes >= _LARGE_BYTES):
            ranges = list(run)
            alone = is_large or len(ranges) == 1
            self._parts += ranges if alone else [_Gather(workspace, ranges, 0, 0)]
        self._block_bytes = max(p.nbytes if isinstance(p, _Gather) else 0 for p in self._parts)
        self._launches = {p: p.launch() for p in self._parts if isinstance(p, _Gather)}

    def reserve(self) -> None:
        """Take the memory for one run before it starts. A cached plan holds none."""
        self._reserved = (
            np.empty(self._nbytes, np.uint8),
            self._workspace.context.allocate(self._block_bytes),
        )

    def collect(self) -> NDArray[np.uint8]:
        """Wait, and return the bytes."""
        packed, block = self._reserved
        del self._reserved
        context, rest = self._workspace.context, packed
        with context:
            for part in self._parts:
                if isinstance(part, _Gather):
                    self._launches[part].values[0] = block.ptr
                    check(self._launches[part].on(context.stream)())
                address = block.ptr if isinstance(part, _Gather) else part.address
                self._workspace.staging.download(address, rest[: part.nbytes])
                rest = rest[part.nbytes :]
        return packed


def plan_reads(workspace: Workspace, reads: Sequence[DeviceRange]) -> MailboxReads | StagedReads:
    """The way back for some reads."""
    is_small = sum(read.nbytes for read in reads) <= MAILBOX_BYTES
    return (MailboxReads if is_small else StagedReads)(workspace, reads)
