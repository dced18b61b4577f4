"""The device code that packs scattered ranges, and the table that directs it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vyre_cuda.dialect import PRELUDE

_PIECE_BYTES = 2048

GATHER_FUNCTION = """
struct vy_piece { const u8* source; u64 offset, nbytes; };

// A warp copies a piece. If there is a `done`, the launch is one block, and sets it at the end.
static __device__ __forceinline__ void vy_gather(u8* target, const vy_piece* pieces, u32 count,
                                                 volatile u32* done) {
  const u32 lane = threadIdx.x % 32, warps = blockDim.x / 32;
  for (u32 p = blockIdx.x * warps + threadIdx.x / 32; p < count; p += gridDim.x * warps) {
    const vy_piece piece = pieces[p];
    u8* to = target + piece.offset;
    if (((u64)piece.source | (u64)to | piece.nbytes) % 4 == 0)
      for (u32 k = lane; k < piece.nbytes / 4; k += 32)
        ((u32*)to)[k] = ((const volatile u32*)piece.source)[k];
    else
      for (u32 k = lane; k < piece.nbytes; k += 32) to[k] = ((const volatile u8*)piece.source)[k];
  }
  if (done) {
    __syncthreads();
    if (threadIdx.x == 0) __threadfence_system(), *done = 1;
  }
}
"""

GATHER_SOURCE = f"""{PRELUDE}{GATHER_FUNCTION}
extern "C" __global__ void vyre_gather(u8* target, const vy_piece* pieces, u32 count, u32* done) {{
  vy_gather(target, pieces, count, done);
}}
"""


class DeviceRange(NamedTuple):
    """Bytes in the GPU's memory."""

    address: int
    nbytes: int


def pieces_of(reads: Sequence[DeviceRange]) -> NDArray[np.uint64]:
    """The table that puts the reads back to back."""
    pieces, offset = [], 0
    for read in reads:
        for skip in range(0, read.nbytes, _PIECE_BYTES):
            nbytes = min(_PIECE_BYTES, read.nbytes - skip)
            pieces.append((read.address + skip, offset + skip, nbytes))
        offset += read.nbytes
    return np.array(pieces, np.uint64)
