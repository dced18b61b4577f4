"""Finds a diffusion coefficient from a noisy picture of a drop of dye, with SciPy's optimiser.

    python examples/fit_diffusion.py --backend cuda

One call runs the whole simulation, and gives the slope of its misfit by the coefficient.
"""

from __future__ import annotations

import sys
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

import vyre_core as vy
from vyre_autodiff import gradient

SIZE, WIDTH = 96, 4.0  # of the dish and of the drop, in cells
DT, STEPS = 0.1, 400
TRUE, NOISE = 0.7, 0.002


@vy.kernel
def diffuse(old: vy.Read2[vy.f64], new: vy.Write2[vy.f64], d: vy.f64) -> None:
    """One step of du/dt = d times the Laplacian of u."""
    i, j = vy.index()
    u = vy.clamped(old)
    laplacian = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * old[i, j]
    new[i, j] = old[i, j] + DT * d * laplacian


@vy.kernel
def compare(u: vy.Read2[vy.f64], seen: vy.Read2[vy.f64], misfit: vy.ReadWrite[vy.f64]) -> None:
    """Sum the squares of the differences."""
    i, j = vy.index()
    misfit[0] += (u[i, j] - seen[i, j]) ** 2


def drop(d: float, time: float) -> NDArray[Any]:
    """The exact solution: a Gaussian that widens."""
    y, x = np.indices((SIZE, SIZE)) - SIZE / 2
    variance = WIDTH**2 + 2 * d * time
    return np.asarray(WIDTH**2 / variance * np.exp(-(x**2 + y**2) / (2 * variance)))


def fit(backend: vy.Backend, picture: NDArray[Any]) -> tuple[float, int]:
    """The coefficient that best explains the picture, and how many simulations that took."""
    start, seen = backend.array(drop(0, 0)), backend.array(picture)
    u, spare, misfit = (
        backend.zeros_like(start),
        backend.zeros_like(start),
        backend.zeros(1, vy.f64),
    )
    d = vy.param("d")
    steps = [
        vy.copy(start, u),  # Each call starts afresh.
        vy.fill(misfit, 0),
        vy.repeat([diffuse.step(u, spare, d), vy.swap(u, spare)], times=STEPS),
        compare.step(u, seen, misfit, shape=u.shape),
    ]
    grad = gradient(backend, steps, of=misfit, wrt=[d])

    def misfit_and_slope(x: NDArray[Any]) -> tuple[float, NDArray[Any]]:
        (slope,) = grad(d=x[0])
        return float(misfit), slope.numpy()

    # Above 1 / (4 DT), the steps would be unstable.
    best = minimize(misfit_and_slope, [0.1], jac=True, bounds=[(0, 0.25 / DT)])
    return best.x[0], best.nfev


@click.command()
@click.option("--backend", "name", metavar="NAME", help="The default is the best that opens.")
def main(name: str | None) -> None:
    """Make a noisy picture from the exact solution, and find its coefficient again."""
    picture = np.random.default_rng(0).normal(drop(TRUE, DT * STEPS), NOISE)
    try:
        with vy.open_backend(name) as backend:
            found, runs = fit(backend, picture)
    except (vy.BackendError, MemoryError) as error:
        click.echo(error, err=True)
        sys.exit(2)
    click.echo(f"coefficient: {found:.3f} after {runs} simulations, and the truth is {TRUE}")


if __name__ == "__main__":
    main()
