"""Brings a plan's reads to the host in as few transfers as it can.

A kernel gathers scattered ranges: straight into mapped host memory if they are small, and else
into one block on the device. A range that is large by itself needs no gathering.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

import numpy as np
from cupy_backends.cuda.api.driver import launchKernel
from numpy.typing import NDArray

from vyre_core.plugin import Binding
from vyre_cuda.dialect import PRELUDE
from vyre_cuda.kernels import KernelLaunch
from vyre_cuda.schedule import pointer
from vyre_cuda.workspace import MAILBOX_BYTES, Workspace

_LARGE_BYTES = 1 << 20
_PIECE_BYTES = 2048
_WARPS = 8

GATHER_SOURCE = (
    PRELUDE
    + """
struct Piece { const u8* source; u64 offset, nbytes; };

// A warp copies a piece.
extern "C" __global__ void vyre_gather(u8* target, const Piece* pieces, u32 count) {
  const u32 mine = blockIdx.x * blockDim.y + threadIdx.y;
  if (mine >= count) return;
  const Piece piece = pieces[mine];
  u8* to = target + piece.offset;
  if (((u64)piece.source | (u64)to | piece.nbytes) % 4 == 0)
    for (u32 k = threadIdx.x; k < piece.nbytes / 4; k += 32)
      ((u32*)to)[k] = ((const u32*)piece.source)[k];
  else
    for (u32 k = threadIdx.x; k < piece.nbytes; k += 32) to[k] = piece.source[k];
}
"""
)


class _Gather:
    """A launch that packs ranges back to back, at the address that is its first argument."""

    def __init__(self, workspace: Workspace, reads: Sequence[Binding], target: int) -> None:
        pieces, self.nbytes = [], 0
        for read in reads:
            for skip in range(0, read.nbytes, _PIECE_BYTES):
                nbytes = min(_PIECE_BYTES, read.nbytes - skip)
                pieces.append((pointer(read) + skip, self.nbytes + skip, nbytes))
            self.nbytes += read.nbytes
        table = np.array(pieces, np.uint64).view(np.uint8).reshape(-1)
        self._table = workspace.context.allocate(len(table))
        workspace.staging.upload(self._table.ptr, table)
        self.launch = KernelLaunch(
            workspace.kernels.for_source(GATHER_SOURCE, "vyre_gather"),
            (-(-len(pieces) // _WARPS), 1, 1),
            (32, _WARPS, 1),
            [target, self._table.ptr, len(pieces)],
        )


class MailboxReads:
    """Small reads. `launches` go at the end of the plan, and so into its graph."""

    def __init__(self, workspace: Workspace, reads: Sequence[Binding]) -> None:
        self._context = workspace.context
        self._gather = _Gather(workspace, reads, workspace.mailbox.ctypes.data)
        self._result = workspace.mailbox[: self._gather.nbytes]
        self.launches = [self._gather.launch]

    def reserve(self) -> None:
        """Nothing is needed beyond the mailbox."""

    def collect(self) -> NDArray[np.uint8]:
        """Wait, and return the bytes."""
        self._context.wait()
        return self._result.copy()


class StagedReads:
    """Reads too large for the mailbox."""

    def __init__(self, workspace: Workspace, reads: Sequence[Binding]) -> None:
        self._workspace = workspace
        self._nbytes = sum(read.nbytes for read in reads)
        self._parts: list[Binding | _Gather] = []
        for is_large, run in groupby(reads, lambda read: read.nbytes >= _LARGE_BYTES):
            ranges = list(run)
            alone = is_large or len(ranges) == 1
            self._parts += ranges if alone else [_Gather(workspace, ranges, 0)]
        self._block_bytes = max(p.nbytes if isinstance(p, _Gather) else 0 for p in self._parts)
        self.launches: list[KernelLaunch] = []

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
        for part in self._parts:
            if isinstance(part, _Gather):
                part.launch.values[0] = block.ptr
                launchKernel(*part.launch.on(context.stream))
            address = block.ptr if isinstance(part, _Gather) else pointer(part)
            self._workspace.staging.download(address, rest[: part.nbytes])
            rest = rest[part.nbytes :]
        return packed


def plan_reads(workspace: Workspace, reads: Sequence[Binding]) -> MailboxReads | StagedReads:
    """The way back for some reads."""
    is_small = sum(read.nbytes for read in reads) <= MAILBOX_BYTES
    return (MailboxReads if is_small else StagedReads)(workspace, reads)
