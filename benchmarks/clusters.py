"""The cost of a remote call, and the speed-up from one worker to two, with every output checked.

    python benchmarks/clusters.py --inner reference
    python benchmarks/clusters.py --inner cuda --nodes 4000000 --side 8192 --rounds 256

The workers are processes on this machine, so with `cuda` they share its first GPU.
"""

# Much of Dask has no annotations.
# mypy: allow-untyped-calls

from __future__ import annotations

import argparse
import logging
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from numpy.typing import NDArray

import vyre_core as vy
from timing import race, require
from vyre_algorithms.graph import ResidentCsrQueueGraph, upload_resident_csr_queue_graph
from vyre_dask import Pool, map_blocks

DEGREE = 8
SOURCES = 32
BLOCKS = 4


@vy.kernel
def offset(x: vy.Read[vy.u32], y: vy.Write[vy.u32]) -> None:
    i = vy.index()
    y[i] = x[i] + 7


@vy.kernel
def diffuse(src: vy.Read2[vy.f32], dst: vy.Write2[vy.f32]) -> None:
    i, j = vy.index()
    u = vy.padded(src)
    dst[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


class Echo:
    """An actor that does nothing."""

    def echo(self, value: int) -> int:
        return value


@contextmanager
def cluster_of(workers: int) -> Iterator[Client]:
    """A client of that many processes."""
    with (
        # With Dask's own value, NumPy's temporaries make the reference several times slower.
        dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster, set_as_default=False, direct_to_workers=True) as client,
    ):
        yield client


def small_calls(name: str, backend: vy.Backend) -> dict[str, Callable[[], object]]:
    """One launch of 256 lanes and a read of 4 bytes, by `run` and prepared."""
    x, y = backend.array(np.arange(256, dtype=np.uint32)), backend.zeros(256, vy.u32)
    steps, read = [offset.step(x, y)], [y[:1]]
    prepared = backend.prepare(steps, read)
    return {
        f"{name}, run": lambda: backend.run(steps, read)[0][0],
        f"{name}, prepared": lambda: prepared()[0][0],
    }


def round_trips(client: Client, inner: str, direct: vy.Backend) -> None:
    """Print the time of a small call, beside Dask's own ways to a worker."""
    actor_alive = client.submit(Echo, actor=True)
    actor: Any = actor_alive.result()
    # An actor looks for the current client.
    with client.as_current(), vy.open_backend("dask", client=client, inner=inner) as remote:
        rivals: dict[str, Callable[[], object]] = {
            **small_calls(inner, direct),
            **small_calls("dask", remote),
            "bare Dask actor": lambda: actor.echo(7).result(),
            "bare Dask task": lambda: client.submit(abs, 7, pure=False).result(),
        }
        for name, rival in rivals.items():
            require(rival() == 7, name)
        print("One small call")
        for name, seconds in race(rivals, rounds=9, calls=20).items():
            print(f"  {name:<24}{seconds * 1e6:>10,.0f} us")


def load_graph(nodes: int, backend: vy.Backend) -> ResidentCsrQueueGraph:
    """The same random graph in every process."""
    targets = np.random.default_rng(0).integers(0, nodes, nodes * DEGREE)
    offsets, kinds = np.arange(nodes + 1) * DEGREE, np.ones(nodes * DEGREE, np.uint32)
    return upload_resident_csr_queue_graph(backend, nodes, offsets, targets, kinds)


def search(graph: ResidentCsrQueueGraph, source: int) -> int:
    """A checksum of every node's depth."""
    return zlib.crc32(graph.bfs(source).numpy().data)


def searches(clients: Mapping[str, Client], inner: str, direct: vy.Backend, nodes: int) -> None:
    """Print the time of many searches of a resident graph."""
    setup, sources = partial(load_graph, nodes), range(min(SOURCES, nodes))
    graph = setup(direct)
    with Pool(clients["1 worker"], inner) as one, Pool(clients["2 workers"], inner) as two:
        rivals: dict[str, Callable[[], object]] = {
            inner: lambda: [search(graph, source) for source in sources],
            "1 worker": lambda: one.map(search, sources, setup=setup, progress=False),
            "2 workers": lambda: two.map(search, sources, setup=setup, progress=False),
        }
        compare(f"{len(sources)} searches of {nodes:,} nodes", rivals)


def stencil(
    clients: Mapping[str, Client], inner: str, direct: vy.Backend, side: int, rounds: int
) -> None:
    """Print the time of a stencil's rounds. Each rival makes the field, and keeps a checksum."""
    generator = da.random.default_rng(0)
    field = generator.random((side, side), np.float32, chunks=(-(-side // BLOCKS), side))
    result = map_blocks(
        lambda src, dst: [diffuse.step(src, dst)], field, halo=1, rounds=rounds, inner=inner
    )
    total = result.view(np.uint32).sum(dtype=np.uint64)

    def whole() -> NDArray[np.float32]:
        a, b = (
            direct.array(field.compute(scheduler="synchronous")),
            direct.zeros(field.shape, vy.f32),
        )
        there, back = diffuse.step(a, b), diffuse.step(b, a)
        steps = [vy.repeat([there, back], rounds // 2), *[there] * (rounds % 2)]
        return direct.run(steps, read=[b if rounds % 2 else a])[0]

    rivals: dict[str, Callable[[], object]] = {
        inner: lambda: whole().view(np.uint32).sum(dtype=np.uint64)
    }
    for name, client in clients.items():
        require(result.compute(scheduler=client).tobytes() == whole().tobytes(), name)
        rivals[name] = partial(total.compute, scheduler=client)
    compare(f"{rounds} rounds of a stencil on {side:,} x {side:,} cells", rivals)


def compare(title: str, rivals: Mapping[str, Callable[[], object]]) -> None:
    """Check that the rivals agree, and print their times and the speed-up."""
    expected, *others = (rival() for rival in rivals.values())
    require(all(other == expected for other in others), title)
    seconds = race(rivals, rounds=3)
    print(title)
    for name, taken in seconds.items():
        print(f"  {name:<24}{taken * 1e3:>10,.1f} ms")
    print(f"  {'speed-up':<24}{seconds['1 worker'] / seconds['2 workers']:>10.2f} x")


def main() -> None:
    """Run the three comparisons."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--inner", default="reference", help="the workers' backend")
    parser.add_argument("--nodes", type=int, default=5000, help="the graph's nodes")
    parser.add_argument("--side", type=int, default=512, help="the stencil's rows and columns")
    parser.add_argument("--rounds", type=int, default=16, help="the stencil's rounds")
    given = parser.parse_args()
    with cluster_of(1) as one, cluster_of(2) as two, vy.open_backend(given.inner) as direct:
        clients = {"1 worker": one, "2 workers": two}
        print(direct.device.name)
        round_trips(one, given.inner, direct)
        searches(clients, given.inner, direct, given.nodes)
        stencil(clients, given.inner, direct, given.side, given.rounds)


if __name__ == "__main__":
    main()
