"""What each row runs: its arrays, and the launches of one round."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import vyre_core as vy
from suite.grids import kernels


class Grid(NamedTuple):
    """`rounds` of `launches`, each a kernel's name and its arrays by their place, on a cube.

    The first `fields` arrays hold the result. A round makes `sweeps`, each of which moves as many
    bytes as `copies` copies of an array. With `planes`, the arrays have a further axis in front,
    and with `parts` one at the end. The `small` kernels have so many lanes.
    """

    side: int
    axes: int
    rounds: int
    launches: Sequence[tuple[str, Sequence[int]]]
    fields: int = 1
    sweeps: int = 2
    copies: float = 1
    dtype: Any = vy.f32
    planes: int = 0
    parts: int = 0
    settles: bool = False
    small: Mapping[str, int] = {}

    @property
    def shape(self) -> tuple[int, ...]:
        """That of every array."""
        return tuple(filter(None, (self.planes, *(self.side,) * self.axes, self.parts)))

    @property
    def arrays(self) -> int:
        """How many there are."""
        return 1 + max(place for _, places in self.launches for place in places)

    def lanes(self, kernel: str) -> tuple[int, ...]:
        """Those of its launches."""
        return (self.small[kernel],) if kernel in self.small else (self.side,) * self.axes

    def steps(self, arrays: Sequence[vy.Array], flag: vy.Array) -> list[vy.Step]:
        """The whole work in Vyre."""
        flags = [flag] * self.settles
        body = [
            getattr(kernels, name).step(
                *(arrays[k] for k in places), *flags, shape=self.lanes(name)
            )
            for name, places in self.launches
        ]
        return [vy.repeat(body, self.rounds, *flags, may_run_out=self.settles)]


def between_two(kernel: str, side: int, axes: int, sweeps: int, **more: Any) -> Grid:
    """A kernel that goes from one array to the other, and back."""
    return Grid(side, axes, sweeps // 2, [(kernel, (0, 1)), (kernel, (1, 0))], **more)


def fdtd(side: int, sweeps: int) -> Grid:
    """Three fields, in place."""
    return Grid(side, 2, sweeps, [("magnetic", (0, 1, 2)), ("electric", (0, 1, 2))], 3, 1, 4.5)


def wave(side: int, sweeps: int) -> Grid:
    """Each sweep is followed by a point source, and by receivers that fill rows of a record."""
    launches: list[tuple[str, Sequence[int]]] = []
    for now, then, record in ((0, 1, 2), (1, 0, 3)):
        launches += ("wave", (now, then)), ("source", (then,)), ("receive", (then, record))
    return Grid(side, 3, sweeps // 2, launches, copies=1.5, small={"source": 1, "receive": side})


def gray_scott(side: int, sweeps: int) -> Grid:
    """Two fields, each in two arrays."""
    launches = [("gray_scott", (0, 1, 2, 3)), ("gray_scott", (2, 3, 0, 1))]
    return Grid(side, 2, sweeps // 2, launches, fields=2, copies=2)


ON_CPUS = {
    "Jacobi, 64^2": between_two("jacobi", 64, 2, 4000),
    "Jacobi, 512^2": between_two("jacobi", 512, 2, 200),
    "Jacobi, 4096^2": between_two("jacobi", 4096, 2, 16),
    "heat, 256^3": between_two("heat", 256, 3, 8),
    "FDTD, 2048^2": fdtd(2048, 16),
    "Life, 2048^2": between_two("life", 2048, 2, 20, dtype=vy.u8),
}

# One sweep of Jacobi from `a` to `b`, whose side is `n`, in other spellings.
SPELLINGS: dict[str, Callable[[vy.Array, vy.Array, int], vy.Step]] = {
    "early return": lambda a, b, n: kernels.jacobi_returning.step(a, b, n),
    "gid + 1": lambda a, b, n: kernels.jacobi_inside.step(a, b, lanes=(n - 2, n - 2)),
    "flat": lambda a, b, n: kernels.jacobi_flat.step(a.reshape(-1), b.reshape(-1), n, shape=(n, n)),
    "transposed": lambda a, b, n: kernels.jacobi_transposed.step(a, b),
}
