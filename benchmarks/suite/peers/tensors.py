"""PyTorch's view of the buffers, for Triton and torch.compile."""

from __future__ import annotations

from collections.abc import Sequence

import cupy
import numpy as np
import torch

from suite.bench import Buffer, Launch


def share(launches: Sequence[Launch]) -> dict[Buffer, torch.Tensor]:
    """Put PyTorch on the peers' stream, and make one tensor of each buffer.

    PyTorch has little arithmetic for `u32`, so those become `i32` with the same bits.
    """
    torch.cuda.set_stream(torch.cuda.ExternalStream(cupy.cuda.get_current_stream().ptr))
    arrays = {buffer: buffer.theirs for launch in launches for buffer in launch.buffers}
    return {
        buffer: torch.from_dlpack(array.view(np.int32) if array.dtype == np.uint32 else array)
        for buffer, array in arrays.items()
    }
