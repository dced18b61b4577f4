"""The reference backend beside plain NumPy: the time and the memory of a two-step sequence.

python benchmarks/reference.py
"""

from __future__ import annotations

import sys
import tracemalloc
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

import vyre_core as vy
from timing import race, require
from vyre_core import BufferDecl, Expr, Node, Program

Words: TypeAlias = NDArray[np.uint32]

TIMED_LANES = 1 << 22
LARGE_LANES = 1 << 26
MOST_SLOWDOWN = 5
MOST_EXTRA_MIB = 512
ROUNDS = 9
PIECE = 1 << 16


def two_steps(source: vy.Array, middle: vy.Array, out: vy.Array) -> list[vy.Step]:
    """middle = ((x + 7) * 3) ^ 0xa5a55a5a, then out = reverse_bits(x >> (i + 33))."""
    i = Expr.gid_x()
    x = Expr.load("source", i)
    mixed = Expr.bitxor(Expr.mul(Expr.add(x, Expr.u32(7)), Expr.u32(3)), Expr.u32(0xA5A55A5A))
    mirrored = Expr.reverse_bits(Expr.shr(x, Expr.add(i, Expr.u32(33))))
    buffers = [BufferDecl.read("source", 0, vy.u32), BufferDecl.output("out", 1, vy.u32)]

    def step(value: Expr, *resources: vy.Array) -> vy.Step:
        body = [Node.if_then(Expr.lt(i, Expr.buffer_len("out")), [Node.store("out", i, value)])]
        return vy.ResidentDispatchStep(Program.wrapped(buffers, 128, body), resources)

    return [step(mixed, source, middle), step(mirrored, middle, out)]


def plain_numpy(source: Words, first_lane: int = 0) -> Words:
    """The same arithmetic on whole arrays, in place wherever it can be."""
    x = source + np.uint32(7)
    x *= 3
    x ^= 0xA5A55A5A
    spare = np.arange(first_lane + 33, first_lane + 33 + x.size, dtype=np.uint32)
    spare &= 31
    x >>= spare
    x.byteswap(inplace=True)
    for distance, mask in ((4, 0x0F0F0F0F), (2, 0x33333333), (1, 0x55555555)):
        np.right_shift(x, distance, out=spare)
        spare &= mask
        x &= mask
        x <<= distance
        x |= spare
    return x


def prepared_sequence(backend: vy.Backend, source: Words) -> tuple[vy.Prepared, vy.Array]:
    """The sequence over `source`, and the array that it fills."""
    middle, out = backend.zeros(source.size, vy.u32), backend.zeros(source.size, vy.u32)
    return backend.prepare(two_steps(backend.array(source), middle, out)), out


def check(source: Words, out: vy.Array) -> None:
    """Exit unless every element is what NumPy computes."""
    for start in range(0, source.size, PIECE):
        piece = slice(start, start + PIECE)
        is_equal = np.array_equal(out[piece].numpy(), plain_numpy(source[piece], start))
        require(is_equal, f"the reference and NumPy differ in lanes {start} to {piece.stop}")


def measure_time(backend: vy.Backend, source: Words) -> bool:
    """Print the median time of each, taken in turns, and return whether the target is met."""
    sequence, out = prepared_sequence(backend, source)
    times = race({"reference": sequence, "NumPy": lambda: plain_numpy(source)}, ROUNDS)
    check(source, out)
    ours, peer = times["reference"], times["NumPy"]
    print(
        f"{source.size:,} lanes: reference {ours * 1e3:.1f} ms, NumPy {peer * 1e3:.1f} ms, "
        f"{ours / peer:.2f}x (target: at most {MOST_SLOWDOWN}x)"
    )
    return ours <= MOST_SLOWDOWN * peer


def measure_memory(backend: vy.Backend, source: Words) -> bool:
    """Print the peak beyond the buffers, and return whether the target is met."""
    sequence, out = prepared_sequence(backend, source)
    tracemalloc.start()  # NumPy reports its arrays to it.
    sequence()
    extra_mib = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    check(source, out)
    print(
        f"{source.size:,} lanes: {extra_mib:.1f} MiB beyond the buffers "
        f"(target: under {MOST_EXTRA_MIB} MiB)"
    )
    return extra_mib < MOST_EXTRA_MIB


def main() -> int:
    """Run both measurements. The exit status is 1 if a target is missed."""
    words = np.random.default_rng(0).integers(0, 1 << 32, LARGE_LANES, np.uint32)
    with vy.open_backend("reference") as backend:
        print(f"reference on {backend.device.name}")
        met = [measure_time(backend, words[:TIMED_LANES]), measure_memory(backend, words)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
