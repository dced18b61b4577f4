"""The kernels as tensor expressions. torch.compile sees a whole round, and so may fuse it."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence

import torch

from suite.bench import Launch, Rival
from suite.peers.tensors import share

# A pool of compilers would still be starting up while later rivals are timed.
os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")

SWAPS = ((1, 0x55555555), (2, 0x33333333), (4, 0x0F0F0F0F), (8, 0x00FF00FF), (16, 0x0000FFFF))


def _mix(x: torch.Tensor, y: torch.Tensor) -> None:
    y.copy_(((x + 7) * 3) ^ (0xA5A55A5A - (1 << 32)))


def _turn(x: torch.Tensor, y: torch.Tensor) -> None:
    # An i32 has no logical shift to the right, so this reverses first and shifts to the left.
    for distance, mask in SWAPS:
        x = ((x >> distance) & mask) | ((x & mask) << distance)
    lanes = torch.arange(x.shape[0], dtype=torch.int32, device=x.device)
    y.copy_(x << ((lanes + 33) & 31))


def _remix(x: torch.Tensor) -> None:
    _mix(x, x)


def _sweep(old: torch.Tensor, new: torch.Tensor) -> None:
    padded = torch.nn.functional.pad(old, (1, 1))
    new.copy_(0.25 * (padded[:-2] + padded[2:]) + 0.5 * old)


KERNELS: dict[str, Callable[..., None]] = {
    "mix": _mix,
    "turn": _turn,
    "remix": _remix,
    "sweep": _sweep,
}


def bind(launches: Sequence[Launch]) -> list[Rival]:
    """One call that queues all the launches on the current stream."""
    tensors = share(launches)
    work = [
        (KERNELS[launch.kernel], [tensors[buffer] for buffer in launch.buffers])
        for launch in launches
    ]

    def whole_round() -> None:
        for kernel, arrays in work:
            kernel(*arrays)

    # Every row compiles this one function, which would soon pass the limit on recompiles.
    torch.compiler.reset()
    return [torch.compile(whole_round, fullgraph=True, dynamic=False)]
