"""The kernels in Triton. -0x5A5AA5A6 is 0xA5A55A5A as an `i32`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import triton
import triton.language as tl

from suite.bench import Launch, Rival
from suite.peers.tensors import share

BLOCK = 1024


@triton.jit  # type: ignore[untyped-decorator]
def _mix(x: tl.tensor, y: tl.tensor, n: tl.tensor, block: tl.constexpr) -> None:
    i = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(y + i, ((tl.load(x + i, i < n) + 7) * 3) ^ -0x5A5AA5A6, i < n)


@triton.jit  # type: ignore[untyped-decorator]
def _turn(x: tl.tensor, y: tl.tensor, n: tl.tensor, block: tl.constexpr) -> None:
    i = tl.program_id(0) * block + tl.arange(0, block)
    shifted = tl.load(x + i, i < n).to(tl.uint32) >> ((i + 33) & 31).to(tl.uint32)
    mirrored = tl.inline_asm_elementwise(
        "brev.b32 $0, $1;", "=r,r", [shifted], dtype=tl.int32, is_pure=True, pack=1
    )
    tl.store(y + i, mirrored, i < n)


@triton.jit  # type: ignore[untyped-decorator]
def _remix(x: tl.tensor, n: tl.tensor, block: tl.constexpr) -> None:
    i = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(x + i, ((tl.load(x + i, i < n) + 7) * 3) ^ -0x5A5AA5A6, i < n)


@triton.jit  # type: ignore[untyped-decorator]
def _sweep(old: tl.tensor, new: tl.tensor, n: tl.tensor, block: tl.constexpr) -> None:
    i = tl.program_id(0) * block + tl.arange(0, block)
    left = tl.load(old + i - 1, (i > 0) & (i < n), other=0.0)
    right = tl.load(old + i + 1, i + 1 < n, other=0.0)
    tl.store(new + i, 0.25 * (left + right) + 0.5 * tl.load(old + i, i < n), i < n)


@triton.jit  # type: ignore[untyped-decorator]
def _relax(
    old: tl.tensor, new: tl.tensor, moved: tl.tensor, n: tl.tensor, block: tl.constexpr
) -> None:
    i = tl.program_id(0) * block + tl.arange(0, block)
    left = tl.load(old + i - 1, (i > 0) & (i < n), other=0.0)
    right = tl.load(old + i + 1, i + 1 < n, other=0.0)
    here = tl.load(old + i, i < n, other=0.0)
    value = 0.25 * (left + right) + 0.5 * here
    tl.store(new + i, value, i < n)
    if tl.max(tl.where(i < n, tl.abs(value - here), 0.0), 0) > 1e-5:
        tl.store(moved, 1)


@triton.jit  # type: ignore[untyped-decorator]
def _add(y: tl.tensor, x: tl.tensor, a: tl.tensor, n: tl.tensor, block: tl.constexpr) -> None:
    i = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(y + i, tl.load(y + i, i < n) + a * tl.load(x + i, i < n), i < n)


KERNELS = {
    "mix": _mix,
    "turn": _turn,
    "remix": _remix,
    "sweep": _sweep,
    "relax": _relax,
    "add": _add,
}


def bind(launches: Sequence[Launch]) -> list[Rival]:
    """Calls that queue the launches on the current stream."""
    tensors = share(launches)
    calls: list[Rival] = []
    for launch in launches:
        kernel = KERNELS[launch.kernel][(triton.cdiv(launch.lanes, BLOCK),)]
        arrays = [tensors[buffer] for buffer in launch.buffers]
        calls.append(partial(kernel, *arrays, *launch.scalars, launch.lanes, BLOCK))
    return calls
