"""Lets a cloud of equal bodies fall together under gravity.

    python examples/nbody.py --backend cuda --bodies 20000 --steps 1000

The motion is chaotic, so one bit of difference would soon show in every digit. There is none:
each backend follows exactly the same orbits.
"""

from __future__ import annotations

import hashlib
import sys
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

import vyre_core as vy

BODIES = 200
STEPS = 100
DT = 0.02
SOFTENING = 0.2  # keeps the pull finite when two bodies meet


@vy.func
def pull(position: vy.Read2[vy.f32], i: vy.i32) -> tuple[vy.f32, vy.f32, vy.f32]:
    """The acceleration of body i, where the masses add up to 1."""
    x, y, z = position[i, 0], position[i, 1], position[i, 2]
    ax, ay, az = 0.0, 0.0, 0.0
    for j in range(len(position)):
        dx, dy, dz = position[j, 0] - x, position[j, 1] - y, position[j, 2] - z
        square = dx**2 + dy**2 + dz**2 + SOFTENING**2
        strength = 1.0 / (square * vy.sqrt(square))
        ax, ay, az = ax + strength * dx, ay + strength * dy, az + strength * dz
    bodies = vy.f32(len(position))
    return ax / bodies, ay / bodies, az / bodies


@vy.kernel
def kick(position: vy.Read2[vy.f32], velocity: vy.ReadWrite2[vy.f32], dt: vy.f32) -> None:
    """Change the velocities, with a lane for each body."""
    i = vy.index()
    ax, ay, az = pull(position, i)
    velocity[i, 0] += dt * ax
    velocity[i, 1] += dt * ay
    velocity[i, 2] += dt * az


@vy.kernel
def drift(position: vy.ReadWrite2[vy.f32], velocity: vy.Read2[vy.f32], dt: vy.f32) -> None:
    """Change the positions, with a lane for each coordinate."""
    i, axis = vy.index()
    position[i, axis] += dt * velocity[i, axis]


def cloud(bodies: int) -> list[NDArray[np.float32]]:
    """Random positions and small velocities, the same on every call."""
    position, velocity = np.random.default_rng(0).standard_normal((2, bodies, 3), np.float32)
    return [position, velocity / 8]


def compute(backend: vy.Backend, bodies: int = BODIES, steps: int = STEPS) -> list[NDArray[Any]]:
    """The positions and velocities of `cloud(bodies)` after that many steps."""
    position, velocity = (backend.array(start) for start in cloud(bodies))
    # Moving is a step apart, since no body may move while another is still looking at it.
    half_drift = drift.step(position, velocity, DT / 2)
    leapfrog = [half_drift, kick.step(position, velocity, DT, shape=bodies), half_drift]
    return backend.run([vy.repeat(leapfrog, times=steps)], read=[position, velocity])


@click.command()
@click.option("--backend", "name", metavar="NAME", help="The default is the best that opens.")
@click.option("--bodies", type=click.IntRange(1, 10**9), default=BODIES)
@click.option("--steps", type=click.IntRange(1, 10**9), default=STEPS)
def main(name: str | None, bodies: int, steps: int) -> None:
    """Follow a cloud of bodies, and print a checksum to compare between machines."""
    try:
        with vy.open_backend(name) as backend:
            position, _ = compute(backend, bodies, steps)
    except (vy.BackendError, MemoryError) as error:
        click.echo(error, err=True)
        sys.exit(2)
    before, after = (np.median(np.linalg.norm(at, axis=1)) for at in (cloud(bodies)[0], position))
    click.echo(f"median radius: {before:.3f}, and {after:.3f} after {steps} steps")
    click.echo(f"checksum on {backend.name}: {hashlib.sha256(position.tobytes()).hexdigest()[:16]}")


if __name__ == "__main__":
    main()
