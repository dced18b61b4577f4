"""Solves Poisson's equation by conjugate gradients, to a tolerance, in one call to the device.

    python examples/conjugate_gradients.py --backend cuda --size 1024

`solve` takes any symmetric positive definite operator. Here there are two: a stencil, and a SciPy
CSR matrix. Each dot product is a `+=`, which is exact, so every backend takes the same steps.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

import vyre_core as vy
from vyre_algorithms.primitives import dot_steps

In = vy.Read[vy.f64]
Out = vy.ReadWrite[vy.f64]
Indices = vy.Read[vy.i32]
Flag = vy.Write[vy.u32]
# Makes the step that sets q = A p, and adds the dot product of p and q to pq.
Operator = Callable[[vy.Array, vy.Array, vy.Array], vy.Step]


@vy.kernel
def laplacian(p: vy.Read2[vy.f64], q: vy.Write2[vy.f64], pq: Out) -> None:
    """The five-point stencil, with zeros past the edges."""
    i, j = vy.index()
    u = vy.padded(p, 0.0)
    product = 4.0 * p[i, j] - u[i - 1, j] - u[i + 1, j] - u[i, j - 1] - u[i, j + 1]
    q[i, j] = product
    pq[0] += p[i, j] * product


@vy.kernel
def multiply(offsets: Indices, columns: Indices, entries: In, p: In, q: Out, pq: Out) -> None:
    """A CSR matrix, with a lane for each row."""
    i = vy.index()
    product = 0.0
    for k in range(offsets[i], offsets[i + 1]):
        product += entries[k] * p[columns[k]]
    q[i] = product
    pq[0] += p[i] * product


@vy.kernel
def advance(x: Out, r: Out, p: In, q: In, rr: vy.f64, pq: vy.f64, new_rr: Out) -> None:
    """Move along p, to the least error."""
    i = vy.index()
    x[i] += rr / pq * p[i]
    r[i] -= rr / pq * q[i]
    new_rr[0] += r[i] * r[i]


@vy.kernel
def check(
    rr: Out, new_rr: Out, pq: Out, beta: Out, bb: In, tolerance: vy.f64, goes_on: Flag
) -> None:
    """Test the residual, and clear the sums for the next iteration."""
    assert pq[0] > 0, "the operator is not positive definite, or a value is not finite"
    beta[0], rr[0], new_rr[0], pq[0] = new_rr[0] / rr[0], new_rr[0], 0.0, 0.0
    goes_on[0] = vy.u32(not rr[0] <= tolerance * tolerance * bb[0])


@vy.kernel
def turn(p: Out, r: In, beta: vy.f64) -> None:
    """Find the next direction."""
    i = vy.index()
    p[i] = r[i] + beta * p[i]


@vy.kernel
def is_not_zero(bb: In, goes_on: Flag) -> None:
    """If b is 0, then x is right from the start."""
    goes_on[0] = vy.u32(bb[0] != 0)


def solver(
    operator: Operator,
    b: vy.Array,
    x: vy.Array,
    iterations: vy.Array,
    tolerance: float | None,
    most: int,
) -> list[vy.Step]:
    """Steps that go on until the residual is within `tolerance` times the norm of b.

    With None, they make `most` iterations.
    """
    r, p, q = (b.backend.empty(b.shape, vy.f64) for _ in range(3))
    bb, rr, new_rr, pq, beta = (b.backend.zeros(1, vy.f64) for _ in range(5))
    goes_on, product = b.backend.zeros(1, vy.u32), operator(p, q, pq)
    b, x, r, p, q = (each.reshape(-1) for each in (b, x, r, p, q))
    iteration = [
        product,
        advance.step(x, r, p, q, rr, pq, new_rr, over=x),
        check.step(rr, new_rr, pq, beta, bb, tolerance or 0.0, goes_on),
        turn.step(p, r, beta, over=x),
    ]
    start = [vy.fill(x, 0), vy.fill(iterations, 0), vy.copy(b, r), vy.copy(b, p)]
    start += [*dot_steps(b, b, bb), vy.copy(bb, rr), is_not_zero.step(bb, goes_on)]
    if tolerance is None:
        return [*start, vy.repeat(iteration, most)]
    loop = vy.repeat(iteration, most, while_set=goes_on, rounds=iterations)
    return [*start, vy.when(goes_on, [loop])]


def solve(
    backend: vy.Backend, operator: Operator, b: NDArray[np.float64], tolerance: float = 1e-8
) -> tuple[NDArray[np.float64], int]:
    """The solution, and the iterations that it took. If it takes too many, that is an error."""
    x, iterations = backend.empty(b.shape, vy.f64), backend.zeros(1, vy.u32)
    steps = solver(operator, backend.array(b), x, iterations, tolerance, most=2 * b.size + 100)
    return backend.run(steps, read=[x])[0], int(iterations)


def stencil(p: vy.Array, q: vy.Array, pq: vy.Array) -> vy.Step:
    """The operator that needs no matrix."""
    return laplacian.step(p, q, pq, over=p)


def from_scipy(backend: vy.Backend, matrix: Any) -> Operator:
    """The operator of a sparse matrix."""
    csr = sparse.csr_array(matrix, dtype=np.float64)
    rows = [backend.array(each, vy.i32) for each in (csr.indptr, csr.indices)]
    entries = backend.array(csr.data)
    return lambda p, q, pq: multiply.step(*rows, entries, p, q, pq, over=p)


def poisson(size: int) -> Any:
    """The stencil on a square, as a matrix."""
    line = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(size, size))
    return sparse.kronsum(line, line, format="csr")


@click.command()
@click.option("--backend", "name", metavar="NAME", help="The default is the best that opens.")
@click.option("--size", type=click.IntRange(2, 20_000), default=64, help="The cells on a side.")
def main(name: str | None, size: int) -> None:
    """Solve for a random right-hand side in both ways, and print the true residuals."""
    try:
        matrix, b = poisson(size), np.random.default_rng(0).standard_normal((size, size))
        with vy.open_backend(name) as backend:
            ways = {"stencil": (stencil, b), "matrix": (from_scipy(backend, matrix), b.ravel())}
            for way, (operator, given) in ways.items():
                x, iterations = solve(backend, operator, given)
                residual = np.linalg.norm(matrix @ x.ravel() - b.ravel()) / np.linalg.norm(b)
                click.echo(f"{way}: {iterations} iterations, residual {residual:.2e}")
    except (vy.BackendError, MemoryError) as error:
        click.echo(error, err=True)
        sys.exit(2)


if __name__ == "__main__":
    main()
