"""The kernels in Vyre. Each peer has its own, under the same names."""

from __future__ import annotations

import vyre_core as vy


@vy.kernel
def mix(x: vy.Read[vy.u32], y: vy.Write[vy.u32]) -> None:
    """The first map."""
    i = vy.index()
    y[i] = ((x[i] + 7) * 3) ^ 0xA5A55A5A


@vy.kernel
def turn(x: vy.Read[vy.u32], y: vy.Write[vy.u32]) -> None:
    """The second map."""
    i = vy.index()
    y[i] = vy.reverse_bits(x[i] >> vy.u32(i + 33))


@vy.kernel
def remix(x: vy.ReadWrite[vy.u32]) -> None:
    """The first map, in place."""
    i = vy.index()
    x[i] = ((x[i] + 7) * 3) ^ 0xA5A55A5A


@vy.kernel
def sweep(old: vy.Read[vy.f32], new: vy.Write[vy.f32]) -> None:
    """A 3-point stencil, with zeros outside."""
    i = vy.index()
    line = vy.padded(old)
    new[i] = 0.25 * (line[i - 1] + line[i + 1]) + 0.5 * old[i]


@vy.kernel
def relax(old: vy.Read[vy.f32], new: vy.Write[vy.f32], moved: vy.Write[vy.u32]) -> None:
    """The stencil, which also reports whether a cell moved."""
    i = vy.index()
    line = vy.padded(old)
    value = 0.25 * (line[i - 1] + line[i + 1]) + 0.5 * old[i]
    new[i] = value
    if abs(value - old[i]) > 1e-5:
        moved[0] = 1


@vy.kernel
def add(y: vy.ReadWrite[vy.i32], x: vy.Read[vy.i32], a: vy.i32) -> None:
    """`y += a * x`."""
    i = vy.index()
    y[i] += a * x[i]


@vy.kernel
def double(x: vy.Read[vy.f32], y: vy.Write[vy.f32]) -> None:
    """`y = 2 * x`."""
    i = vy.index()
    y[i] = 2.0 * x[i]
