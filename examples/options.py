"""Prices a call option by Monte Carlo, with and without a barrier, and draws some of the paths.

    python examples/options.py options.png --backend cuda --paths 100000000

A lane follows one path, which is never stored. The sums have the same bits on every backend.
"""

from __future__ import annotations

import math
import sys
from statistics import NormalDist
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

import vyre_core as vy
from vyre_core.plugin import whole_file

SPOT, STRIKE, BARRIER = 100.0, 100.0, 85.0
RATE, VOLATILITY, YEARS, STEPS = 0.05, 0.2, 1.0, 100
DT = YEARS / STEPS


@vy.func
def growth(seed: int, path: int, step: int) -> vy.f32:
    """The factor by which the price moves in one step of geometric Brownian motion."""
    shock = VOLATILITY * math.sqrt(DT) * vy.randn(seed, path, step)
    return vy.exp((RATE - VOLATILITY**2 / 2) * DT + shock)


@vy.kernel
def pay(sums: vy.ReadWrite2[vy.f32], seed: int) -> None:
    """Add up what each option pays, and its square. One is void if the price meets the barrier."""
    price, lowest = SPOT, SPOT
    for step in range(STEPS):
        price *= growth(seed, vy.index(), step)
        lowest = min(lowest, price)
    call = math.exp(-RATE * YEARS) * max(price - STRIKE, 0.0)
    for k, paid in enumerate((call, call if lowest > BARRIER else 0.0)):
        sums[0, k] += paid
        sums[1, k] += paid**2


@vy.kernel
def trace(factors: vy.Write2[vy.f32], seed: int) -> None:
    """The moves of the same paths again, for the picture."""
    path, step = vy.index()
    factors[path, step] = growth(seed, path, step)


def prices(backend: vy.Backend, paths: int, seed: int = 0) -> tuple[NDArray[Any], NDArray[Any]]:
    """The prices of the plain call and the one with a barrier, and their standard errors."""
    sums = backend.zeros((2, 2), vy.f32)
    pay(sums, seed, shape=paths)
    mean, mean_square = sums.numpy().astype(float) / paths
    return mean, np.sqrt(abs(mean_square - mean**2) / paths)


def first_paths(backend: vy.Backend, paths: int, seed: int = 0) -> NDArray[Any]:
    """The price at each step of each path."""
    trace(factors := backend.empty((paths, STEPS), vy.f32), seed)
    return np.cumprod(np.insert(factors.numpy(), 0, SPOT, axis=1), axis=1)


def black_scholes(spot: float = SPOT) -> float:
    """The exact price of the plain call."""
    spread, cdf = VOLATILITY * math.sqrt(YEARS), NormalDist().cdf
    d = (math.log(spot / STRIKE) + RATE * YEARS) / spread
    return spot * cdf(d + spread / 2) - STRIKE * math.exp(-RATE * YEARS) * cdf(d - spread / 2)


def draw(paths: NDArray[Any]) -> Image.Image:
    """Price against time, in red for a path that meets the barrier."""
    width, height = 1536, 768
    picture = Image.new("RGB", (width, height), "ivory")
    pen, x = ImageDraw.Draw(picture), np.linspace(0, width, STEPS + 1)
    for path in (*paths, np.full(STEPS + 1, BARRIER)):
        colour = "black" if np.ptp(path) == 0 else "teal" if path.min() > BARRIER else "firebrick"
        y = height * (0.55 - np.log(path / SPOT) / (6 * VOLATILITY))
        pen.line(list(zip(x, y, strict=True)), colour, width=2)
    return picture.reduce(2).quantize(32)


@click.command()
@click.argument("picture", type=click.Path())
@click.option("--backend", "name", metavar="NAME", help="The default is the best that opens.")
@click.option("--paths", type=click.IntRange(1, 10**9), default=1_000_000)
def main(picture: str, name: str | None, paths: int) -> None:
    """Print both prices, and write the first paths to PICTURE as a PNG."""
    try:
        with whole_file(picture) as draft, vy.open_backend(name) as backend:
            (plain, knocked), errors = prices(backend, paths)
            draw(first_paths(backend, min(paths, 60))).save(draft, "PNG")
    except (vy.BackendError, MemoryError) as error:
        click.echo(error, err=True)
        sys.exit(2)
    click.echo(f"call: {plain:.3f} +- {errors[0]:.3f}, and Black-Scholes is {black_scholes():.3f}")
    click.echo(f"with a barrier at {BARRIER:g}: {knocked:.3f} +- {errors[1]:.3f}")


if __name__ == "__main__":
    main()
