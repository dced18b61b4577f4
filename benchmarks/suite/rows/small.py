"""Work so small that the host's time is all that counts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import cupy
import cupyx
import numpy as np

import vyre_core as vy
from suite import kernels
from suite.bench import Bench, Buffer, Entries, Launch, Rival, contest
from suite.expected import everywhere, mixed, turned
from suite.peers import with_cupy
from suite.peers.graphs import Captured
from suite.results import VYRE, Result
from suite.rivals import GRAPH, RAW, TORCH, libraries, steps
from vyre_cuda import LaunchConfig, cuda_export

CUPY = "CuPy"

LANES = 2048
RANGES = (slice(1, 2), slice(682, 684), slice(1024, 1025), slice(2047, 2048))


def ranges(bench: Bench, result: Result, is_prepared: bool) -> None:
    """Two maps, and four ranges of the second's result read."""
    x, middle, y = (bench.buffer(LANES) for _ in range(3))
    x.theirs[:] = bench.words[:LANES]
    first = mixed(bench.host_words[:LANES])
    second = turned(first, np.arange(LANES, dtype=np.uint32))
    launches = [Launch("mix", (x, middle)), Launch("turn", (middle, y))]
    views = [y.theirs[part] for part in RANGES]

    def then_get(calls: list[Rival]) -> Rival:
        def run() -> list[Any]:
            for call in calls:
                call()
            return [view.get() for view in views]

        return run

    def reset() -> None:
        middle.theirs.fill(0)
        y.theirs.fill(0)

    def is_right(_: str, returned: Sequence[Any]) -> bool:
        return (
            [bytes(part) for part in returned] == [second[part].tobytes() for part in RANGES]
            and np.array_equal(middle.theirs.get(), first)
            and np.array_equal(y.theirs.get(), second)
        )

    entries: Entries = {
        VYRE: partial(_prepared if is_prepared else _into, bench.backend, launches, y),
        GRAPH: partial(_graph_with_copies, bench.stream, launches, views),
        **libraries(bench, launches, then_get),
    }
    contest(result, entries, reset, is_right, rounds=20, calls=100)


def _prepared(backend: vy.Backend, launches: Sequence[Launch], y: Buffer) -> Rival:
    return backend.prepare(steps(launches), [y.ours[part] for part in RANGES])


def _into(backend: vy.Backend, launches: Sequence[Launch], y: Buffer) -> Rival:
    sequence = steps(launches)
    reads = [vy.ResidentReadRange(y.ours, 4 * r.start, 4 * (r.stop - r.start)) for r in RANGES]
    outputs = [bytearray() for _ in RANGES]

    def run() -> list[bytearray]:
        backend.dispatch_resident_sequence_read_ranges_into(sequence, reads, outputs)
        return outputs

    return run


def _graph_with_copies(
    stream: cupy.cuda.Stream, launches: Sequence[Launch], views: Sequence[cupy.ndarray]
) -> Rival:
    # The slices are made once, and are not copied: the next call overwrites them.
    pinned = cupyx.zeros_pinned(LANES, np.uint32)
    outputs = [pinned[part] for part in RANGES]
    copy, to_host = cupy.cuda.runtime.memcpyAsync, cupy.cuda.runtime.memcpyDeviceToHost
    copies = [
        partial(copy, output.ctypes.data, view.data.ptr, view.nbytes, to_host, stream.ptr)
        for output, view in zip(outputs, views, strict=True)
    ]
    replay = Captured(stream, [*with_cupy.bind(launches), *copies])

    def run() -> list[Any]:
        replay()
        return outputs

    return run


def launch(bench: Bench, result: Result) -> None:
    """One call of a small kernel."""

    def rivals(y: Buffer, x: Buffer) -> Entries:
        return {
            VYRE: lambda: partial(kernels.add, y.ours, x.ours, 3),
            **libraries(bench, [Launch("add", (y, x), (3,))], lambda calls: calls[0], [TORCH]),
        }

    _host_time(bench, result, rivals)


def into_a_new_array(bench: Bench, result: Result) -> None:
    """`y = 2 * x`, with an array made for each result."""
    x = bench.buffer(1024, vy.f32)
    x.theirs[:] = bench.fractions(1024)

    def vyre() -> vy.Array:
        y = bench.backend.empty(1024, vy.f32)
        kernels.double(x.ours, y)
        return y

    def is_right(name: str, y: Any) -> bool:
        return everywhere(cupy.from_dlpack(y) == x.theirs + x.theirs)

    entries = {VYRE: lambda: vyre, CUPY: lambda: lambda: 2 * x.theirs}
    contest(result, entries, lambda: None, is_right, rounds=11, calls=500)


ADD = """extern "C" __global__ void add(int* y, const int* x, int a, unsigned n) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}"""


@cuda_export(ADD)
def add(y: vy.ReadWrite[vy.i32], x: vy.Read[vy.i32], a: vy.i32, n: vy.u32) -> None:
    """`y += a * x`."""


def typed_launch(bench: Bench, result: Result) -> None:
    """The same source through a typed launch, with all its checks, and through `RawKernel`."""

    def rivals(y: Buffer, x: Buffer) -> Entries:
        kernel, stream, config = (
            add.load(bench.backend),
            bench.backend.stream(),
            LaunchConfig(4, 256),
        )
        raw, arguments = (
            cupy.RawKernel(ADD, "add"),
            (y.theirs, x.theirs, np.int32(3), np.uint32(1024)),
        )
        return {
            VYRE: lambda: partial(kernel.launch, stream, config, y.ours, x.ours, 3, 1024),
            RAW: lambda: partial(raw, (4,), (256,), arguments),
        }

    _host_time(bench, result, rivals)


def _host_time(bench: Bench, result: Result, rivals: Callable[[Buffer, Buffer], Entries]) -> None:
    """Race launches of `y += 3 * x`. No rival waits, so the time is the host's."""
    x, y = bench.buffer(1024, vy.i32), bench.buffer(1024, vy.i32)
    values = bench.words[:1024].view(np.int32) >> 12
    x.theirs[:] = values

    def is_right(*_: object) -> bool:
        return everywhere(y.theirs == 1 + 3 * values)

    contest(result, rivals(y, x), lambda: y.theirs.fill(1), is_right, rounds=20, calls=300)
