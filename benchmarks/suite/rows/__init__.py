"""Every row, with its targets."""

from __future__ import annotations

import gc
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import cupy

import vyre_core as vy
from suite.bench import Bench
from suite.gathers import PROBLEMS, UNCHECKED
from suite.grids.programs import Grid, between_two, fdtd, gray_scott, wave
from suite.results import VYRE, Report, Result
from suite.rivals import GRAPH, RAW
from suite.rows import (
    checks,
    cold,
    gradients,
    grids,
    maps,
    maths,
    random_numbers,
    small,
    stencils,
    sums,
    transfers,
    values,
)
from suite.table import heading, lines_of
from suite.waves import Wave


class Row(NamedTuple):
    """A piece of work. `run` fills in a result, which explains the targets."""

    title: str
    run: Callable[[Bench, Result], None]
    targets: Mapping[str, float] = {}
    most_seconds: float | None = None


def _main(title: str, grid: Grid, graph: float, jax: float = 1) -> Row:
    """Vyre must have so many times the speed of the graph and of JAX."""
    wanted = {GRAPH: graph, grids.JAX: jax, grids.UNROLLED: 1}
    return Row(
        f"{title}, {grid.rounds * grid.sweeps} sweeps", partial(grids.run, grid=grid), wanted
    )


def _further(
    title: str, grid: Grid, graph: float = 1, copy: float = 0, spelled: bool = False
) -> Row:
    """`copy` is a share of a copy's bandwidth."""
    run = partial(grids.run, grid=grid, with_jax=False, spelled=spelled)
    wanted = {GRAPH: graph} | ({grids.COPY: copy} if copy else {})
    return Row(f"{title}, {grid.rounds * grid.sweeps} sweeps", run, wanted)


MAIN_ROWS = {
    "jacobi256": _main("Jacobi, 256²", between_two("jacobi", 256, 2, 960), 2.3),
    "jacobi1024": _main("Jacobi, 1024²", between_two("jacobi", 1024, 2, 960), 3.5),
    "jacobi2048": _main("Jacobi, 2048²", between_two("jacobi", 2048, 2, 480), 3.5),
    "jacobi8192": _main("Jacobi, 8192²", between_two("jacobi", 8192, 2, 96), 5.5),
    "heat128": _main("Heat, 128³", between_two("heat", 128, 3, 240), 1),
    "heat512": _main("Heat, 512³", between_two("heat", 512, 3, 48), 1.9),
    "fdtd512": _main("FDTD, 512²", fdtd(512, 480), 2),
    "fdtd8192": _main("FDTD, 8192²", fdtd(8192, 48), 3),
    "life": _main("Life, 8192²", between_two("life", 8192, 2, 96, dtype=vy.u8), 2.5),
    "map2d": _main("A 2-D map, 8192²", between_two("scale", 8192, 2, 96), 1, jax=20),
}

SUM_ROWS = {
    **{
        f"cg{side}" + "-tested" * is_tested: Row(
            f"Conjugate gradients, {side}², {sums.ITERATIONS} iterations" + ", tested" * is_tested,
            partial(sums.conjugate_gradients, side=side, is_tested=is_tested),
            {grids.JAX: target},
        )
        for is_tested in (False, True)
        for side, target in ((256, 1.7), (1024, 1.15), (4096, 0.95))
    },
    "dot": Row("A dot product, 2^28", partial(sums.total, kernel=sums.dot), {grids.COPY: 0.9}),
    "max": Row("The greatest, 2^28", partial(sums.total, kernel=sums.most), {grids.COPY: 0.9}),
    **{
        f"scatter{power}-{dtype}": Row(
            f"2^24 {dtype} terms into 2^{power} cells",
            partial(sums.scatter, cells=1 << power, dtype=dtype),
            {sums.ATOMICS: 1 / most} if dtype is vy.f32 else {},
        )
        for dtype in (vy.f32, vy.f64)
        for power, most in ((4, 0.25), (12, 2.5), (16, 2.5), (22, 4))
    },
}

ROWS = {
    **MAIN_ROWS,
    **SUM_ROWS,
    "gray-scott": _main("Gray-Scott, 4096²", gray_scott(4096, 96), 2.5),
    "gray-scott-vec2": _further(
        "Gray-Scott in vec2, 4096²", between_two("gray_scott_pairs", 4096, 2, 96, parts=2), 2.5
    ),
    "spellings": _further("Jacobi, 8192²", between_two("jacobi", 8192, 2, 96), spelled=True),
    "odd": _further("Jacobi, 8191²", between_two("jacobi", 8191, 2, 96), spelled=True),
    "jacobi64": _further(
        "Jacobi in f64, 8192²", between_two("jacobi64", 8192, 2, 96, dtype=vy.f64)
    ),
    "clamped": _further("Clamped edges, 8192²", between_two("clamped", 8192, 2, 96)),
    "plate": _further(
        "The README's plate, 2048²", between_two("plate", 2048, 2, 480, settles=True), 2.5
    ),
    "wave": _further("Eighth-order wave, 512³", wave(512, 24), copy=0.6),
    "lattice": _further("D2Q9, 4096²", between_two("lattice", 4096, 2, 48, planes=9), copy=0.87),
    **{
        f"grad{steps}" + "-heard" * is_heard: Row(
            f"A wave's gradient, 1024², {steps:,} steps" + ", with receivers" * is_heard,
            partial(gradients.run, wave=Wave(1024, steps, is_heard)),
            targets,
        )
        for steps, targets in (
            (500, {gradients.FORWARD: 1 / 5, grids.JAX: 1.5}),
            (20_000, {gradients.FORWARD: 1 / 8}),
        )
        for is_heard in (False, True)
    },
    "new-array": Row(
        "A small kernel into a new array", small.into_a_new_array, {small.CUPY: 1 / 3}
    ),
    "map": Row("One map, 2^28", maps.one_map),
    "vec3": Row("A map over vec3, 2^26", values.vectors, {grids.COPY: 0.9}),
    "f16": Row("A map over f16, 2^28", values.halves, {grids.COPY: 0.9}),
    "nbody": Row(
        "N-body with vectors, 2^16",
        values.bodies,
        # Equal code differs by a percent or two from run to run.
        dict.fromkeys((values.ROWS_OF_THREE, values.COLUMNS), 0.98),
    ),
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
        for power, target in ((11, 2), (16, 4), (20, 4))
    },
    "while": Row(
        "Stencil with while_set, 2^16",
        partial(stencils.until_still, count=1 << 16),
        {stencils.HOST_LOOP: 6, stencils.WHILE_NODE: 1.5},
    ),
    **{
        name: Row(f"{title}, 2^26", partial(checks.run, make=make), {UNCHECKED: 0.953})
        for name, (title, make) in PROBLEMS.items()
    },
    "cold": Row(
        "First run, cold cache", partial(cold.first_run, names=(VYRE, RAW)), most_seconds=0.5
    ),
    "cold-tiled": Row(
        "First run of the plate, cold cache",
        partial(cold.first_run, names=(VYRE,), work="plate"),
        most_seconds=2,
    ),
    "launch": Row("Host time of one launch", small.launch),
    "typed": Row("Host time of a hand-written kernel", small.typed_launch, {RAW: 0.77}),
    "upload": Row("Upload of 1 GiB", transfers.upload),
    "download": Row("Download of 1 GiB", transfers.download),
    **{
        name: Row(f"{name}, 2^26 f32", partial(maths.function, name=name))
        for name in maths.FUNCTIONS
    },
    **{
        name: Row(
            f"{name}, 2^28 f32",
            partial(random_numbers.fill, name=name),
            dict.fromkeys(random_numbers.RIVALS, 1 / 1.3),
        )
        for name in random_numbers.FUNCTIONS
    },
}


def measure(names: Sequence[str], all_peers: bool) -> Report:
    """Run the named rows on the GPU."""
    with (
        vy.open_backend("cuda") as backend,
        vy.open_backend("cuda", tile=False) as untiled,
        cupy.cuda.Stream(non_blocking=True) as stream,
    ):
        bench = Bench(backend, untiled, stream, all_peers)
        report = Report(f"{backend.device.name}, CuPy {cupy.__version__}", {})
        print(heading(report), flush=True)
        for name in names:
            # Letting go of an earlier row's buffers waits, which would spoil a capture or a time.
            gc.collect()
            row = ROWS[name]
            left_out = () if all_peers else (grids.JAX, grids.UNROLLED)
            targets = {
                rival: ratio for rival, ratio in row.targets.items() if rival not in left_out
            }
            result = report.rows[name] = Result(row.title, targets, row.most_seconds)
            with result.attempt("the row"):
                row.run(bench, result)
            print(*lines_of(name, result), sep="\n", flush=True)
        return report
