"""The grid programs on Warp's CPU device. Warp evaluates annotations, so they are not postponed."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

from numpy.typing import NDArray

from suite.grids.programs import Grid

wp: Any = import_module("warp")  # Its stubs do not describe the inside of a kernel.
wp.config.log_level = wp.LOG_WARNING
wp.set_module_options({"enable_backward": False, "fuse_fp": False})

Plane: Any = wp.array2d(dtype=float)
Cube: Any = wp.array3d(dtype=float)
Cells: Any = wp.array2d(dtype=wp.uint8)


@wp.kernel  # type: ignore[untyped-decorator]
def jacobi(a: Plane, b: Plane) -> None:
    """Five points, inside a fixed border."""
    y, x = wp.tid()
    if x > 0 and x < a.shape[1] - 1 and y > 0 and y < a.shape[0] - 1:
        b[y, x] = 0.2 * (a[y, x] + a[y, x - 1] + a[y, x + 1] + a[y + 1, x] + a[y - 1, x])


@wp.kernel  # type: ignore[untyped-decorator]
def heat(a: Cube, b: Cube) -> None:
    """Seven points, inside a fixed border."""
    z, y, x = wp.tid()
    last = a.shape[0] - 1
    if x > 0 and x < last and y > 0 and y < last and z > 0 and z < last:
        around = a[z, y, x - 1] + a[z, y, x + 1] + a[z, y - 1, x] + a[z, y + 1, x]
        b[z, y, x] = 0.4 * a[z, y, x] + 0.1 * (around + a[z - 1, y, x] + a[z + 1, y, x])


@wp.kernel  # type: ignore[untyped-decorator]
def magnetic(ez: Plane, hx: Plane, hy: Plane) -> None:
    """The first half of an FDTD step. Warp's `-=` on an element would be an atomic."""
    y, x = wp.tid()
    if y < ez.shape[0] - 1:
        hx[y, x] = hx[y, x] - 0.5 * (ez[y + 1, x] - ez[y, x])
    if x < ez.shape[1] - 1:
        hy[y, x] = hy[y, x] + 0.5 * (ez[y, x + 1] - ez[y, x])


@wp.kernel  # type: ignore[untyped-decorator]
def electric(ez: Plane, hx: Plane, hy: Plane) -> None:
    """The second half."""
    y, x = wp.tid()
    if x > 0 and y > 0:
        ez[y, x] = ez[y, x] + 0.5 * ((hy[y, x] - hy[y, x - 1]) - (hx[y, x] - hx[y - 1, x]))


@wp.kernel  # type: ignore[untyped-decorator]
def life(a: Cells, b: Cells) -> None:
    """Conway's game, on a torus."""
    y, x = wp.tid()
    last = a.shape[0] - 1
    up, down = wp.where(y == 0, last, y - 1), wp.where(y == last, 0, y + 1)
    left, right = wp.where(x == 0, last, x - 1), wp.where(x == last, 0, x + 1)
    sides = a[up, left] + a[y, left] + a[down, left] + a[up, right] + a[y, right] + a[down, right]
    count = wp.int32(sides + a[up, x] + a[down, x])
    b[y, x] = wp.uint8(wp.where(count == 3 or (count == 2 and wp.int32(a[y, x]) == 1), 1, 0))


def sweeps(grid: Grid, hosts: Sequence[NDArray[Any]]) -> Callable[[], None]:
    """A function that runs a program's rounds in the host's arrays."""
    arrays = [wp.array(host, device="cpu", copy=False) for host in hosts]
    # Recorded launches are Warp's quickest: their arguments are packed once.
    launches = [
        wp.launch(
            globals()[name], grid.shape, [arrays[k] for k in places], device="cpu", record_cmd=True
        )
        for name, places in grid.launches
    ]

    def run() -> None:
        for launch in launches * grid.rounds:
            launch.launch()

    return run
