"""Turns a list of launches into a rival in each library."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module

import vyre_core as vy
from suite import kernels
from suite.bench import Bench, Entries, Launch, Rival
from suite.peers import with_cupy
from suite.peers.graphs import Captured
from suite.results import VYRE

RAW, GRAPH, TORCH = "RawKernel", "graph", "torch.compile"
OTHERS = {"Triton": "with_triton", "numba-cuda": "with_numba", TORCH: "with_torch"}


def steps(launches: Sequence[Launch]) -> list[vy.Step]:
    """The launches as Vyre's steps."""
    return [
        getattr(kernels, kernel).step(
            *(b.ours for b in buffers), *scalars, shape=buffers[0].ours.shape
        )
        for kernel, buffers, scalars in launches
    ]


def libraries(
    bench: Bench,
    launches: Sequence[Launch],
    drive: Callable[[list[Rival]], Rival],
    without: Sequence[str] = (),
) -> Entries:
    """An entry for each library. `drive` makes a rival of the calls that queue the launches."""

    def make(module: str) -> Rival:
        return drive(import_module(f"suite.peers.{module}").bind(launches))

    modules = {RAW: "with_cupy", **(OTHERS if bench.all_peers else {})}
    return {name: partial(make, module) for name, module in modules.items() if name not in without}


def everyone(bench: Bench, launches: Sequence[Launch], times: int = 1) -> Entries:
    """Vyre, a captured graph and every library, each running the launches that many times."""

    def vyre() -> Rival:
        body = steps(launches)
        return bench.vyre(body if times == 1 else [vy.repeat(body, times)])

    def python_loop(calls: list[Rival]) -> Rival:
        def run() -> None:
            for _ in range(times):
                for call in calls:
                    call()
            bench.stream.synchronize()

        return run

    return {
        VYRE: vyre,
        GRAPH: lambda: Captured(bench.stream, with_cupy.bind(launches) * times),
        **libraries(bench, launches, python_loop),
    }
