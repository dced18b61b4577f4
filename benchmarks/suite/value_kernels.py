"""The kernels of the rows on vectors and 16-bit floats."""

import vyre_core as vy

SOFTENING = 0.01


@vy.kernel
def swirl(x: vy.Read[vy.vec3], out: vy.Write[vy.vec3]) -> None:
    """A step of a rotation."""
    i = vy.index()
    out[i] = vy.cross(x[i], (1, 2, 4)) + x[i]


@vy.kernel
def rescale(x: vy.Read[vy.f16], out: vy.Write[vy.f16]) -> None:
    """Computed in `f32`."""
    i = vy.index()
    out[i] = x[i] * 3 + 1


@vy.kernel
def pull(x: vy.Read[vy.vec3], out: vy.Write[vy.vec3]) -> None:
    """N-body with vectors."""
    i = vy.index()
    own, total = x[i], vy.vec3()
    for j in range(len(x)):
        d = x[j] - own
        square = vy.dot(d, d) + SOFTENING
        total += d * (1 / (square * vy.sqrt(square)))
    out[i] = total


@vy.kernel
def pull_by_rows(x: vy.Read2[vy.f32], out: vy.Write2[vy.f32]) -> None:
    """The same with scalars, on the same array."""
    i = vy.index()
    px, py, pz = x[i, 0], x[i, 1], x[i, 2]
    ax, ay, az = 0.0, 0.0, 0.0
    for j in range(len(x)):
        dx, dy, dz = x[j, 0] - px, x[j, 1] - py, x[j, 2] - pz
        square = dx * dx + dy * dy + dz * dz + SOFTENING
        strength = 1 / (square * vy.sqrt(square))
        ax, ay, az = ax + dx * strength, ay + dy * strength, az + dz * strength
    out[i, 0], out[i, 1], out[i, 2] = ax, ay, az


@vy.kernel
def pull_by_columns(
    x: vy.Read[vy.f32], y: vy.Read[vy.f32], z: vy.Read[vy.f32], out: vy.Write2[vy.f32]
) -> None:
    """The same with an array for each coordinate."""
    i = vy.index()
    px, py, pz = x[i], y[i], z[i]
    ax, ay, az = 0.0, 0.0, 0.0
    for j in range(len(x)):
        dx, dy, dz = x[j] - px, y[j] - py, z[j] - pz
        square = dx * dx + dy * dy + dz * dz + SOFTENING
        strength = 1 / (square * vy.sqrt(square))
        ax, ay, az = ax + dx * strength, ay + dy * strength, az + dz * strength
    out[i, 0], out[i, 1], out[i, 2] = ax, ay, az
