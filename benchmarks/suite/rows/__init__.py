"""Every row, with its targets."""

from __future__ import annotations

import gc
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import cupy

import vyre_core as vy
from suite.bench import Bench
from suite.results import Report, Result
from suite.rivals import GRAPH, RAW
from suite.rows import cold, maps, maths, small, stencils, transfers


class Row(NamedTuple):
    """A piece of work. `run` fills in a result, which explains the targets."""

    title: str
    run: Callable[[Bench, Result], None]
    targets: Mapping[str, float] = {}
    most_seconds: float | None = None


ROWS = {
    "map": Row("One map, 2^28", maps.one_map),
    "chain2": Row("Two maps in a chain, 2^28", maps.two_maps, {RAW: 1.55}),
    "chain8": Row(
        "Eight maps in place, 2^26", partial(maps.in_place, count=1 << 26, chain=8), {GRAPH: 6}
    ),
    "loop": Row(
        "A map, 1,000 rounds, 2^20", partial(maps.in_place, count=1 << 20, times=1000), {GRAPH: 25}
    ),
    "small": Row(
        "Two small maps, four ranges, prepared",
        partial(small.ranges, is_prepared=True),
        {GRAPH: 1.3, RAW: 6},
    ),
    "small-into": Row(
        "Two small maps, four ranges, unprepared",
        partial(small.ranges, is_prepared=False),
        {RAW: 2.5},
    ),
    **{
        f"stencil{power}": Row(
            f"Stencil, 1,000 sweeps, 2^{power}",
            partial(stencils.counted, count=1 << power),
            {GRAPH: target},
        )
        for power, target in ((11, 2), (16, 0.95), (20, 1.2))
    },
    "while": Row(
        "Stencil with while_set, 2^16",
        partial(stencils.until_still, count=1 << 16),
        {stencils.HOST_LOOP: 6, stencils.WHILE_NODE: 1.5},
    ),
    "cold": Row("First run, cold cache", cold.first_run, most_seconds=0.5),
    "launch": Row("Host time of one launch", small.launch),
    "typed": Row("Host time of a hand-written kernel", small.typed_launch, {RAW: 0.77}),
    "upload": Row("Upload of 1 GiB", transfers.upload),
    "download": Row("Download of 1 GiB", transfers.download),
    **{
        name: Row(f"{name}, 2^26 f32", partial(maths.function, name=name))
        for name in maths.FUNCTIONS
    },
}


def measure(names: Sequence[str], all_peers: bool) -> Report:
    """Run the named rows on the GPU."""
    with vy.open_backend("cuda") as backend, cupy.cuda.Stream(non_blocking=True) as stream:
        bench = Bench(backend, stream, all_peers)
        report = Report(f"{backend.device.name}, CuPy {cupy.__version__}", {})
        for name in names:
            # Letting go of an earlier row's buffers waits, which would spoil a capture or a time.
            gc.collect()
            row, start = ROWS[name], time.perf_counter()
            result = report.rows[name] = Result(row.title, dict(row.targets), row.most_seconds)
            with result.attempt("the row"):
                row.run(bench, result)
            print(f"{name} took {time.perf_counter() - start:.1f} s", flush=True)
        return report
