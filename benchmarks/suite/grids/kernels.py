"""The programs in Vyre, written the plain way."""

from __future__ import annotations

import vyre_core as vy

In2 = vy.Read2[vy.f32]
Out2 = vy.Write2[vy.f32]
Both2 = vy.ReadWrite2[vy.f32]


@vy.kernel
def jacobi(a: In2, b: Out2) -> None:
    """Five points, inside a fixed border."""
    y, x = vy.index()
    h, w = a.shape
    if 0 < x < w - 1 and 0 < y < h - 1:
        b[y, x] = 0.2 * (a[y, x] + a[y, x - 1] + a[y, x + 1] + a[y + 1, x] + a[y - 1, x])


@vy.kernel
def jacobi64(a: vy.Read2[vy.f64], b: vy.Write2[vy.f64]) -> None:
    """The same in f64."""
    y, x = vy.index()
    h, w = a.shape
    if 0 < x < w - 1 and 0 < y < h - 1:
        b[y, x] = 0.2 * (a[y, x] + a[y, x - 1] + a[y, x + 1] + a[y + 1, x] + a[y - 1, x])


@vy.kernel
def heat(a: vy.Read3[vy.f32], b: vy.Write3[vy.f32]) -> None:
    """Seven points, inside a fixed border."""
    z, y, x = vy.index()
    d, h, w = a.shape
    if 0 < x < w - 1 and 0 < y < h - 1 and 0 < z < d - 1:
        around = a[z, y, x - 1] + a[z, y, x + 1] + a[z, y - 1, x] + a[z, y + 1, x]
        b[z, y, x] = 0.4 * a[z, y, x] + 0.1 * (around + a[z - 1, y, x] + a[z + 1, y, x])


@vy.kernel
def magnetic(ez: In2, hx: Both2, hy: Both2) -> None:
    """The first half of an FDTD step."""
    y, x = vy.index()
    h, w = ez.shape
    if y < h - 1:
        hx[y, x] -= 0.5 * (ez[y + 1, x] - ez[y, x])
    if x < w - 1:
        hy[y, x] += 0.5 * (ez[y, x + 1] - ez[y, x])


@vy.kernel
def electric(ez: Both2, hx: In2, hy: In2) -> None:
    """The second half."""
    y, x = vy.index()
    if x > 0 and y > 0:
        ez[y, x] += 0.5 * ((hy[y, x] - hy[y, x - 1]) - (hx[y, x] - hx[y - 1, x]))


@vy.kernel
def life(a: vy.Read2[vy.u8], b: vy.Write2[vy.u8]) -> None:
    """Conway's game, on a torus."""
    y, x = vy.index()
    torus = vy.wrapped(a)
    n: vy.u8 = 0
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            if dx != 0 or dy != 0:
                n += torus[y + dy, x + dx]
    b[y, x] = vy.u8(n == 3 or (n == 2 and a[y, x] == 1))


@vy.kernel
def scale(a: In2, b: Out2) -> None:
    """A map."""
    y, x = vy.index()
    b[y, x] = 0.99 * a[y, x] + 0.01


@vy.func
def laplacian(a: In2, y: vy.i32, x: vy.i32) -> vy.f32:
    """Five points, on a torus."""
    torus = vy.wrapped(a)
    around = torus[y, x - 1] + torus[y, x + 1] + torus[y - 1, x] + torus[y + 1, x]
    return around - 4.0 * a[y, x]


@vy.kernel
def gray_scott(u: In2, v: In2, u2: Out2, v2: Out2) -> None:
    """Two chemicals that react and diffuse."""
    y, x = vy.index()
    reaction = u[y, x] * v[y, x] * v[y, x]
    u2[y, x] = u[y, x] + (0.16 * laplacian(u, y, x) - reaction + 0.04 * (1.0 - u[y, x]))
    v2[y, x] = v[y, x] + (0.08 * laplacian(v, y, x) + reaction - 0.1 * v[y, x])


@vy.kernel
def gray_scott_pairs(a: vy.Read2[vy.vec2], b: vy.Write2[vy.vec2]) -> None:
    """The same, with both chemicals in one array."""
    y, x = vy.index()
    torus, (u, v) = vy.wrapped(a), a[y, x]
    spread = torus[y, x - 1] + torus[y, x + 1] + torus[y - 1, x] + torus[y + 1, x] - 4.0 * a[y, x]
    reaction = u * v * v
    b[y, x] = a[y, x] + vy.vec2(
        0.16 * spread.x - reaction + 0.04 * (1.0 - u), 0.08 * spread.y + reaction - 0.1 * v
    )


WEIGHTS = (1.6, -0.2, 0.025, -0.002)


@vy.kernel
def wave(now: vy.Read3[vy.f32], then: vy.ReadWrite3[vy.f32]) -> None:
    """A step of a wave, to the eighth order, with zeros outside. It overwrites the older field."""
    z, y, x = vy.index()
    u = vy.padded(now)
    total = -8.538 * now[z, y, x]
    for r in range(1, 5):
        along = u[z, y, x - r] + u[z, y, x + r] + u[z, y - r, x] + u[z, y + r, x]
        total += WEIGHTS[r - 1] * (along + u[z - r, y, x] + u[z + r, y, x])
    then[z, y, x] = 2.0 * now[z, y, x] - then[z, y, x] + 0.1 * total


@vy.kernel
def source(u: vy.ReadWrite3[vy.f32]) -> None:
    """A point that grows louder."""
    u[40, 50, 60] += vy.f32(vy.round_index())


@vy.kernel
def receive(u: vy.Read3[vy.f32], record: vy.Write3[vy.f32]) -> None:
    """Keeps one line of the field in each round."""
    x = vy.index()
    record[0, vy.round_index(), x] = u[30, 50, x]


EAST, SOUTH = (0, 1, 0, -1, 0, 1, -1, -1, 1), (0, 0, 1, 0, -1, 1, 1, -1, -1)


@vy.kernel
def lattice(f: vy.Read3[vy.f32], g: vy.Write3[vy.f32]) -> None:
    """D2Q9's traffic: nine populations stream on a torus, and relax toward their mean."""
    y, x = vy.index()
    pulled = vy.local(vy.f32, 9)
    total = 0.0
    for k in range(9):
        pulled[k] = vy.wrapped(f)[k, y - SOUTH[k], x - EAST[k]]
        total += pulled[k]
    for k in range(9):
        g[k, y, x] = pulled[k] + 0.6 * (0.111 * total - pulled[k])


# Jacobi again, in other spellings.


@vy.kernel
def jacobi_returning(a: In2, b: Out2, n: vy.i32) -> None:
    """With an early return, and the size as a scalar."""
    y, x = vy.index()
    if x == 0 or y == 0 or x == n - 1 or y == n - 1:
        return
    left, right = x - 1, x + 1
    b[y, x] = 0.2 * (a[y, x] + a[y, left] + a[y, right] + a[y + 1, x] + a[y - 1, x])


@vy.kernel
def jacobi_inside(a: In2, b: Out2) -> None:
    """Launched over the interior."""
    x, y = vy.gid_x() + 1, vy.gid_y() + 1
    b[y, x] = 0.2 * (a[y, x] + a[y, x - 1] + a[y, x + 1] + a[y + 1, x] + a[y - 1, x])


@vy.kernel
def jacobi_flat(a: vy.Read[vy.f32], b: vy.Write[vy.f32], n: vy.i32) -> None:
    """With flat indices."""
    y, x = vy.index()
    if 0 < x < n - 1 and 0 < y < n - 1:
        i = y * n + x
        b[i] = 0.2 * (a[i] + a[i - 1] + a[i + 1] + a[i + n] + a[i - n])


@vy.kernel
def jacobi_transposed(a: In2, b: Out2) -> None:
    """With x along the first axis."""
    i, j = vy.gid_x(), vy.gid_y()
    if 0 < i < a.shape[0] - 1 and 0 < j < a.shape[1] - 1:
        b[i, j] = 0.2 * (a[i, j] + a[i, j - 1] + a[i, j + 1] + a[i + 1, j] + a[i - 1, j])


@vy.kernel
def clamped(a: In2, b: Out2) -> None:
    """Five points, with the border repeated outside."""
    y, x = vy.index()
    u = vy.clamped(a)
    b[y, x] = 0.2 * (a[y, x] + u[y, x - 1] + u[y, x + 1] + u[y + 1, x] + u[y - 1, x])


@vy.kernel
def plate(a: In2, b: Out2, moved: vy.Write[vy.u32]) -> None:
    """The README's kernel."""
    y, x = vy.index()
    u = vy.padded(a, 0.0)
    if y > 0:
        mean = 0.25 * (u[y - 1, x] + u[y + 1, x] + u[y, x - 1] + u[y, x + 1])
        b[y, x] = mean
        if abs(mean - a[y, x]) > 1e-3:
            moved[0] = 1
