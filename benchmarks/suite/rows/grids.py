"""Programs on two and three axes, beside a hand-captured graph and JAX."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cupy
import numpy as np

import vyre_core as vy
from suite.bench import Bench, Rival, contest
from suite.expected import everywhere
from suite.grids.cuda_c import SOURCE
from suite.grids.programs import SPELLINGS, Grid
from suite.peers.graphs import Captured
from suite.results import UNTILED, VYRE, Result
from suite.rivals import GRAPH
from timing import race
from vyre_cuda.compiler import Compiler

JAX, UNROLLED, COPY = "JAX", "JAX, unroll=2", "device copy"

_BLOCKS = {2: [(32, 8, 1), (128, 2, 1), (256, 1, 1)], 3: [(32, 8, 1), (32, 4, 2), (128, 2, 1)]}
# JAX may contract a product and a sum.
_JAX_TOLERANCE = 1e-3


@cache
def _module() -> Any:
    """CuPy's own compiler would flush subnormals, and so give other bits."""
    cubin = Compiler(int(cupy.cuda.Device().compute_capability)).cubin(SOURCE)
    with TemporaryDirectory() as folder:
        (path := Path(folder, "grids.cubin")).write_bytes(cubin)
        module = cupy.RawModule(path=str(path))
        module.compile()
    return module


class _Arrays:
    """A row's arrays, which all rivals but JAX work on, and their contents at the start."""

    def __init__(self, bench: Bench, grid: Grid) -> None:
        cells = math.prod(grid.shape)
        buffers = [bench.buffer(cells, grid.dtype) for _ in range(grid.arrays)]
        self.ours = [buffer.ours.reshape(grid.shape) for buffer in buffers]
        self.theirs = [buffer.theirs.reshape(grid.shape) for buffer in buffers]
        random = cupy.random.default_rng(0)
        fields = [random.random(grid.shape, np.float32) for _ in range(grid.fields)]
        self.start = [
            (f < 0.3).astype("u1") if grid.dtype is vy.u8 else f * np.float32(0.5) for f in fields
        ]
        bench.stream.synchronize()

    def reset(self) -> None:
        for place, array in enumerate(self.theirs):
            array[...] = self.start[place % len(self.start)]


def _graph(bench: Bench, grid: Grid, arrays: _Arrays, block: tuple[int, int, int]) -> Rival:
    def launch(name: str, places: Sequence[int], turn: int) -> Rival:
        lanes = (*grid.lanes(name), 1, 1)[:3]
        threads = block if name not in grid.small else (min(lanes[0], 128), 1, 1)
        blocks = tuple(-(-count // each) for count, each in zip(lanes, threads, strict=True))
        arguments = *(arrays.theirs[k] for k in places), np.int32(grid.side), np.int32(turn)
        return partial(_module().get_function(name), blocks, threads, arguments)

    calls = [launch(*each, turn) for turn in range(grid.rounds) for each in grid.launches]
    return Captured(bench.stream, calls)


def _copies(bench: Bench, grid: Grid) -> Rival:
    """Copies that move as many bytes as all the sweeps, from memory that no cache holds."""
    source = bench.words.view(np.uint8)
    target = cupy.empty_like(source)
    nbytes = int(
        math.prod(grid.shape) * grid.dtype.itemsize * grid.copies * grid.sweeps * grid.rounds
    )

    def run() -> None:
        for done in range(0, nbytes, source.size):
            target.data.copy_from_device_async(
                source.data, min(source.size, nbytes - done), bench.stream
            )
        bench.stream.synchronize()

    return run


def _fastest(rivals: Sequence[Rival]) -> Rival:
    times = race({str(place): rival for place, rival in enumerate(rivals)}, rounds=1)
    return rivals[int(min(times, key=times.__getitem__))]


def run(
    bench: Bench, result: Result, grid: Grid, with_jax: bool = True, spelled: bool = False
) -> None:
    """Vyre must leave the graph's bits in every array."""
    arrays, flag = _Arrays(bench, grid), bench.buffer(1).ours
    graphs = [_graph(bench, grid, arrays, block) for block in _BLOCKS[grid.axes]]
    arrays.reset()
    graphs[0]()
    expected = [array.copy() for array in arrays.theirs]

    def jax(unroll: int) -> Rival:
        from suite.grids.with_jax import loops

        return _fastest(
            loops(grid.launches[0][0], tuple(arrays.start), grid.rounds * grid.sweeps, unroll)
        )

    def untiled() -> Rival:
        shared = [bench.untiled.from_dlpack(array) for array in arrays.theirs]
        return bench.vyre(grid.steps(shared, bench.untiled.zeros(1, vy.u32)), bench.untiled)

    def spelling(name: str) -> Rival:
        (a, b), sweep = arrays.ours, SPELLINGS[name]
        return bench.vyre(
            [vy.repeat([sweep(a, b, grid.side), sweep(b, a, grid.side)], grid.rounds)]
        )

    def is_right(name: str, returned: Any) -> bool:
        if name in (JAX, UNROLLED):
            pairs = zip(map(cupy.from_dlpack, returned), expected, strict=False)
            return all(
                everywhere(abs(got.astype("f4") - end) <= _JAX_TOLERANCE) for got, end in pairs
            )
        pairs = zip(arrays.theirs, expected, strict=True)
        return name == COPY or all(
            everywhere(got.view("u1") == end.view("u1")) for got, end in pairs
        )

    entries: dict[str, Callable[[], Rival]] = {
        VYRE: lambda: bench.vyre(grid.steps(arrays.ours, flag)),
        UNTILED: untiled,
    }
    entries |= {name: partial(spelling, name) for name in SPELLINGS if spelled}
    entries[GRAPH] = partial(_fastest, graphs)
    entries |= (
        {JAX: partial(jax, 1), UNROLLED: partial(jax, 2)} if with_jax and bench.all_peers else {}
    )
    entries |= {COPY: partial(_copies, bench, grid)} if COPY in result.targets else {}
    # A second call would start from a plate that has settled further, and might end early.
    contest(result, entries, arrays.reset, is_right, rounds=5, calls=1 if grid.settles else 5)
