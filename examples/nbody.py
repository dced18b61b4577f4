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


@vy.kernel
def kick(position: vy.Read[vy.vec3], velocity: vy.ReadWrite[vy.vec3], dt: float) -> None:
    """Let all the bodies pull on each. Their masses add up to 1."""
    i = vy.index()
    pull = vy.vec3()
    for j in range(len(position)):
        d = position[j] - position[i]
        square = vy.dot(d, d) + SOFTENING**2
        pull += d * (1.0 / (square * vy.sqrt(square)))
    velocity[i] += pull * (dt / len(position))


@vy.kernel
def drift(position: vy.ReadWrite[vy.vec3], velocity: vy.Read[vy.vec3], dt: float) -> None:
    """Move each body."""
    i = vy.index()
    position[i] += velocity[i] * dt


def cloud(bodies: int) -> list[NDArray[np.float32]]:
    """Random positions and small velocities, the same on every call."""
    position, velocity = np.random.default_rng(0).standard_normal((2, bodies, 3), np.float32)
    return [position, velocity / 8]


def compute(backend: vy.Backend, bodies: int = BODIES, steps: int = STEPS) -> list[NDArray[Any]]:
    """The positions and velocities of `cloud(bodies)` after that many steps."""
    position, velocity = (backend.array(start) for start in cloud(bodies))
    # Moving is a step apart, since no body may move while another is still looking at it.
    half_drift = drift.step(position, velocity, DT / 2)
    leapfrog = [half_drift, kick.step(position, velocity, DT), half_drift]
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
