"""The CUDA backend beside CuPy: bandwidth, latency and uploads. Needs a GPU with 8 GiB free."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

import vyre_core as vy
from timing import race, report, require
from vyre_core import BufferDecl, Expr, Node, Program

RAW = """
extern "C" __global__ void mix(const unsigned* x, unsigned* y, unsigned n) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = ((x[i] + 7u) * 3u) ^ 0xa5a55a5au;
}
extern "C" __global__ void turn(const unsigned* x, unsigned* y, unsigned n) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = __brev(x[i] >> ((i + 33u) & 31u));
}
"""


def map_program(apply: Callable[[Expr], Expr], workgroup: int) -> Program:
    """`y[i] = apply(x[i])`."""
    i = Expr.gid_x()
    buffers = [BufferDecl.read("x", 0, vy.u32), BufferDecl.output("y", 1, vy.u32)]
    return Program.wrapped(buffers, workgroup, [Node.store("y", i, apply(Expr.load("x", i)))])


def mix(x: Expr) -> Expr:
    """The first map."""
    return Expr.bitxor(Expr.mul(Expr.add(x, Expr.u32(7)), Expr.u32(3)), Expr.u32(0xA5A55A5A))


def turn(x: Expr) -> Expr:
    """The second map."""
    return Expr.reverse_bits(Expr.shr(x, Expr.add(Expr.gid_x(), Expr.u32(33))))


def mixed(x: NDArray[np.uint32]) -> NDArray[Any]:
    """What `mix` must give."""
    return ((x + np.uint32(7)) * np.uint32(3)) ^ np.uint32(0xA5A55A5A)


def bandwidth(backend: vy.Backend, host: NDArray[np.uint32]) -> None:
    """One large map, beside a copy of the same bytes."""
    n, expected = len(host), mixed(host)
    x, peer_x = backend.array(host), cupy.asarray(host)
    outputs = {size: backend.zeros(n, vy.u32) for size in (64, 256)}
    copied, raw_y = cupy.zeros_like(peer_x), cupy.zeros_like(peer_x)
    kernel, stream = cupy.RawKernel(RAW, "mix"), cupy.cuda.get_current_stream()

    def device_copy() -> None:
        copied.data.copy_from_device_async(peer_x.data, peer_x.nbytes)
        stream.synchronize()

    def raw(size: int) -> None:
        kernel((n // size,), (size,), (peer_x, raw_y, np.uint32(n)))
        stream.synchronize()

    def vyre(steps: list[vy.Step]) -> None:
        backend.run(steps)
        backend.synchronize()

    rivals: dict[str, Callable[[], object]] = {"device copy": device_copy}
    for size, y in outputs.items():
        step = vy.ResidentDispatchStep(map_program(mix, size), [x, y])
        rivals[f"RawKernel, workgroup {size}"] = partial(raw, size)
        rivals[f"Vyre, workgroup {size}"] = partial(vyre, [step])
    times = race(rivals, rounds=30)
    require(np.array_equal(copied.get(), host), "the copy")
    require(np.array_equal(raw_y.get(), expected), "RawKernel's map")
    require(all(np.array_equal(y.numpy(), expected) for y in outputs.values()), "Vyre's map")
    rate = 2 * host.nbytes / times["device copy"] / 1e12
    report(f"A map over 2^28 u32 (the copy moves {rate:.2f} TB/s)", times, "device copy")


def latency(backend: vy.Backend, host: NDArray[np.uint32]) -> None:
    """Two small maps and four small reads."""
    n, ranges = len(host), [slice(1, 2), slice(682, 684), slice(1024, 1025), slice(2047, 2048)]
    shifted = mixed(host) >> (np.arange(n, dtype=np.uint32) + 33) % 32
    expected = np.array([int(f"{word:032b}"[::-1], 2) for word in shifted], np.uint32)
    x, tmp, y = backend.array(host), backend.zeros(n, vy.u32), backend.zeros(n, vy.u32)
    steps = [
        vy.ResidentDispatchStep(map_program(mix, 128), [x, tmp]),
        vy.ResidentDispatchStep(map_program(turn, 128), [tmp, y]),
    ]
    peer_x, peer_tmp, peer_y = cupy.asarray(host), cupy.zeros(n, "u4"), cupy.zeros(n, "u4")
    first, second = cupy.RawKernel(RAW, "mix"), cupy.RawKernel(RAW, "turn")
    views, count = [peer_y[part] for part in ranges], np.uint32(n)

    def raw() -> list[NDArray[Any]]:
        first((n // 128,), (128,), (peer_x, peer_tmp, count))
        second((n // 128,), (128,), (peer_tmp, peer_y, count))
        return [view.get() for view in views]

    reads = [y[part] for part in ranges]
    rivals: dict[str, Callable[[], list[NDArray[Any]]]] = {
        "RawKernel and .get()": raw,
        "Vyre, prepared": backend.prepare(steps, reads),
        "Vyre, run": partial(backend.run, steps, reads),
    }
    times = race(rivals, rounds=30, calls=200)
    for array in (tmp, y):
        array.upload(np.zeros(n, np.uint32))
    for name, rival in rivals.items():
        pairs = zip(rival(), ranges, strict=True)
        require(all(np.array_equal(got, expected[part]) for got, part in pairs), name)
    report("Two maps over 2,048 lanes, and four ranges read", times, "RawKernel and .get()")


def transfers(backend: vy.Backend, host: NDArray[np.uint32]) -> None:
    """1 GiB to the GPU from an ordinary NumPy array, and back into a fresh one."""
    x, peer_x = backend.zeros(len(host), vy.u32), cupy.zeros(len(host), "u4")

    def peer() -> None:
        peer_x.set(host)
        cupy.cuda.get_current_stream().synchronize()

    def vyre() -> None:
        x.upload(host)
        backend.synchronize()

    up = race({"ndarray.set": peer, "Vyre": vyre}, rounds=7)
    down = race({"ndarray.get": peer_x.get, "Vyre": x.numpy}, rounds=3)
    require(np.array_equal(peer_x.get(), host), "CuPy's round trip")
    require(np.array_equal(x.numpy(), host), "Vyre's round trip")
    report("An upload of 1 GiB", up, "ndarray.set")
    report("A download of 1 GiB", down, "ndarray.get")


def main() -> None:
    """Run every benchmark."""
    host = np.random.default_rng(0).integers(0, 1 << 32, 1 << 28, np.uint32)
    with vy.open_backend("cuda") as backend:
        print(f"{backend.device.name}, CuPy {cupy.__version__}; median wall times")
        bandwidth(backend, host)
        latency(backend, host[:2048])
        transfers(backend, host)


if __name__ == "__main__":
    main()
