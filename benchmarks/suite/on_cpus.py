"""Kernels whose speed on a CPU must not depend on how they are spelled."""

from __future__ import annotations

from typing import Any

import vyre_core as vy

In2 = vy.Read2[vy.f32]
Out2 = vy.Write2[vy.f32]

EAST, SOUTH = (0, 1, 0, -1, 0, 1, -1, -1, 1), (0, 0, 1, 0, -1, 1, 1, -1, -1)
SHARES = (4 / 9, 1 / 9, 1 / 9, 1 / 9, 1 / 9, 1 / 36, 1 / 36, 1 / 36, 1 / 36)
RADIUS = 2


@vy.func
def relaxed(f: vy.f32, share: vy.f32, rho: vy.f32, along: vy.f32, square: vy.f32) -> vy.f32:
    """A population after its collision."""
    return f + 1.2 * (share * rho * (1.0 + 3.0 * along + 4.5 * along * along - 1.5 * square) - f)


@vy.kernel
def d2q9_in_loops(f: vy.Read3[vy.f32], g: vy.Write3[vy.f32]) -> None:
    """A step of lattice Boltzmann on a torus, with a local array."""
    y, x = vy.index()
    pulled = vy.local(vy.f32, 9)
    rho, u, v = 0.0, 0.0, 0.0
    for k in range(9):
        pulled[k] = vy.wrapped(f)[k, y - SOUTH[k], x - EAST[k]]
        rho += pulled[k]
        u += vy.f32(EAST[k]) * pulled[k]
        v += vy.f32(SOUTH[k]) * pulled[k]
    u, v = u / rho, v / rho
    for k in range(9):
        along = vy.f32(EAST[k]) * u + vy.f32(SOUTH[k]) * v
        g[k, y, x] = relaxed(pulled[k], SHARES[k], rho, along, u * u + v * v)


@vy.kernel
def d2q9_unrolled(f: vy.Read3[vy.f32], g: vy.Write3[vy.f32]) -> None:
    """The same operations, written out."""
    y, x = vy.index()
    t = vy.wrapped(f)
    f0, f1, f2 = t[0, y, x], t[1, y, x - 1], t[2, y - 1, x]
    f3, f4, f5 = t[3, y, x + 1], t[4, y + 1, x], t[5, y - 1, x - 1]
    f6, f7, f8 = t[6, y - 1, x + 1], t[7, y + 1, x + 1], t[8, y + 1, x - 1]
    rho = 0.0 + f0 + f1 + f2 + f3 + f4 + f5 + f6 + f7 + f8
    u = (0.0 + 0.0 * f0 + f1 + 0.0 * f2 - f3 + 0.0 * f4 + f5 - f6 - f7 + f8) / rho
    v = (0.0 + 0.0 * f0 + 0.0 * f1 + f2 + 0.0 * f3 - f4 + f5 + f6 - f7 - f8) / rho
    square = u * u + v * v
    g[0, y, x] = relaxed(f0, SHARES[0], rho, 0.0 * u + 0.0 * v, square)
    g[1, y, x] = relaxed(f1, SHARES[1], rho, u + 0.0 * v, square)
    g[2, y, x] = relaxed(f2, SHARES[2], rho, 0.0 * u + v, square)
    g[3, y, x] = relaxed(f3, SHARES[3], rho, -u + 0.0 * v, square)
    g[4, y, x] = relaxed(f4, SHARES[4], rho, 0.0 * u - v, square)
    g[5, y, x] = relaxed(f5, SHARES[5], rho, u + v, square)
    g[6, y, x] = relaxed(f6, SHARES[6], rho, -u + v, square)
    g[7, y, x] = relaxed(f7, SHARES[7], rho, -u - v, square)
    g[8, y, x] = relaxed(f8, SHARES[8], rho, u - v, square)


@vy.kernel
def d2q9_simplified(f: vy.Read3[vy.f32], g: vy.Write3[vy.f32]) -> None:
    """Without the products by 0, which a compiler must keep in case of an infinity."""
    y, x = vy.index()
    t = vy.wrapped(f)
    f0, f1, f2 = t[0, y, x], t[1, y, x - 1], t[2, y - 1, x]
    f3, f4, f5 = t[3, y, x + 1], t[4, y + 1, x], t[5, y - 1, x - 1]
    f6, f7, f8 = t[6, y - 1, x + 1], t[7, y + 1, x + 1], t[8, y + 1, x - 1]
    rho = f0 + f1 + f2 + f3 + f4 + f5 + f6 + f7 + f8
    u, v = (f1 - f3 + f5 - f6 - f7 + f8) / rho, (f2 - f4 + f5 + f6 - f7 - f8) / rho
    square = u * u + v * v
    g[0, y, x] = relaxed(f0, SHARES[0], rho, 0.0, square)
    g[1, y, x] = relaxed(f1, SHARES[1], rho, u, square)
    g[2, y, x] = relaxed(f2, SHARES[2], rho, v, square)
    g[3, y, x] = relaxed(f3, SHARES[3], rho, -u, square)
    g[4, y, x] = relaxed(f4, SHARES[4], rho, -v, square)
    g[5, y, x] = relaxed(f5, SHARES[5], rho, u + v, square)
    g[6, y, x] = relaxed(f6, SHARES[6], rho, v - u, square)
    g[7, y, x] = relaxed(f7, SHARES[7], rho, -u - v, square)
    g[8, y, x] = relaxed(f8, SHARES[8], rho, u - v, square)


@vy.kernel
def box_constant(a: In2, b: Out2, r: vy.i32) -> None:
    """The sum of a square, with zeros outside. Its radius is a constant, and not `r`."""
    y, x = vy.index()
    total = 0.0
    for dy in range(-RADIUS, RADIUS + 1):
        for dx in range(-RADIUS, RADIUS + 1):
            total += vy.padded(a)[y + dy, x + dx]
    b[y, x] = total


@vy.kernel
def box_scalar(a: In2, b: Out2, r: vy.i32) -> None:
    """The radius is a parameter."""
    y, x = vy.index()
    total = 0.0
    for dy in range(-r, r + 1):
        for dx in range(-r, r + 1):
            total += vy.padded(a)[y + dy, x + dx]
    b[y, x] = total


@vy.kernel
def box_window(a: In2, b: Out2, r: vy.i32) -> None:
    """The loops stop at the edges."""
    y, x = vy.index()
    total = 0.0
    for i in range(max(y - r, 0), min(y + r + 1, a.shape[0])):
        for j in range(max(x - r, 0), min(x + r + 1, a.shape[1])):
            total += a[i, j]
    b[y, x] = total


@vy.kernel
def box_skipping(a: In2, b: Out2, r: vy.i32) -> None:
    """The loops skip what lies outside."""
    y, x = vy.index()
    total = 0.0
    for i in range(y - r, y + r + 1):
        for j in range(x - r, x + r + 1):
            if not (0 <= i < a.shape[0] and 0 <= j < a.shape[1]):
                continue
            total += a[i, j]
    b[y, x] = total


@vy.kernel
def red_by_a_guard(a: In2, b: Out2) -> None:
    """Half of a red-black sweep."""
    y, x = vy.index()
    if (y + x) % 2 == 0:
        u = vy.clamped(a)
        b[y, x] = 0.25 * (u[y - 1, x] + u[y + 1, x] + u[y, x - 1] + u[y, x + 1])


@vy.kernel
def _red(a: In2, b: Out2) -> None:
    y, half = vy.index()
    x, u = 2 * half + y % 2, vy.clamped(a)
    b[y, x] = 0.25 * (u[y - 1, x] + u[y + 1, x] + u[y, x - 1] + u[y, x + 1])


def red_by_lanes(a: vy.Array, b: vy.Array, shape: tuple[int, int]) -> vy.Step:
    """The same, with lanes only for the red cells."""
    return _red.step(a, b, shape=(shape[0], shape[1] // 2))


@vy.kernel
def add_by_lanes(a: In2, b: vy.ReadWrite2[vy.f32]) -> None:
    """A map in place."""
    y, x = vy.index()
    b[y, x] += 2.0 * a[y, x]


@vy.kernel
def _add(a: vy.Read[vy.f32], b: vy.ReadWrite[vy.f32]) -> None:
    for i in range(vy.gid_x(), len(a), vy.lanes_x()):
        b[i] += 2.0 * a[i]


def add_by_strides(a: vy.Array, b: vy.Array, shape: tuple[int, int]) -> vy.Step:
    """The same, in a grid-stride loop."""
    return _add.step(a.reshape(-1), b.reshape(-1), shape=1 << 14)


def tally(dtype: Any) -> vy.Kernel:
    """A histogram with weights."""

    @vy.kernel
    def add(weights: vy.Read[dtype], bins: vy.Read[vy.i32], out: vy.ReadWrite[dtype]) -> None:
        i = vy.index()
        out[bins[i]] += weights[i]

    return add
