"""Well-known numerical methods against the oracle. They use memory as no random kernel does."""

import numpy as np
import pytest

from .cases import assert_agrees
from .oracle import evaluate
from .random_steps import Case

KERNELS = """
@vy.kernel
def multiply(a: vy.Read2[vy.f64], b: vy.Read2[vy.f64], c: vy.Write2[vy.f64]):
    i, j = vy.index()
    total = 0.0
    for k in range(a.shape[1]):
        total += a[i, k] * b[k, j]
    c[i, j] = 0.15 * total * a[j, i]

@vy.kernel
def tridiagonal(side: vy.Read2[vy.f64], d: vy.ReadWrite2[vy.f64], x: vy.ReadWrite2[vy.f64]):
    i, n = vy.index(), x.shape[1]
    for k in range(1, n):
        w = 0.1 * side[i, k] / d[i, k - 1]
        d[i, k] -= w * side[i, k - 1]
        x[i, k] -= w * x[i, k - 1]
    for k in range(n - 2, -1, -1):
        x[i, k] = (x[i, k] - side[i, k] * x[i, k + 1]) / d[i, k]

@vy.kernel
def red_black(u: vy.ReadWrite2[vy.f64], f: vy.Read2[vy.f64], colour: int):
    i, j = vy.index()
    if (i + j) % 2 == colour:
        p = vy.padded(u)
        u[i, j] = 0.2 * (p[i - 1, j] + p[i + 1, j] * u[i, j] + p[i, j - 1] + p[i, j + 1] + f[i, j])

@vy.kernel
def eliminate(a: vy.ReadWrite2[vy.f64]):
    pivot = vy.round_index()
    row = (vy.index() + pivot + 1) % a.shape[0]
    for k in range(a.shape[1] - 1, pivot - 1, -1):
        a[row, k] -= a[row, pivot] * a[pivot, k] / (3 + a[pivot, pivot])

@vy.kernel
def insertion_sort(x: vy.ReadWrite2[vy.f64]):
    i, kept = vy.index(), vy.local(vy.f64, 5)
    for k in range(5):
        at = k
        while at > 0 and kept[at - 1] > x[i, k]:
            kept[at] = kept[at - 1]
            at -= 1
        kept[at] = x[i, k]
    for k in range(5):
        x[i, k] = kept[k] * kept[0]

@vy.kernel
def butterflies(x: vy.ReadWrite[vy.f64]):
    i = vy.index()
    x[2 * i], x[2 * i + 1] = x[2 * i] - x[2 * i + 1], x[2 * i] * x[2 * i + 1]

@vy.kernel
def coarsen(x: vy.Read[vy.f64], y: vy.Write[vy.f64]):
    i = vy.index()
    y[i // 2] = x[i // 2] * x[len(x) - 1 - i // 2]

@vy.kernel
def many_stores(x: vy.ReadWrite2[vy.f64]):
    i = vy.index()
    for p in range(17):
        for q in range(16):
            x[i, (p + q) % 5] += 0.002 * x[i, q % 5]

@vy.kernel
def scan(x: vy.ReadWrite2[vy.f64]):
    row = (2 * vy.index() + 1) % 5
    for k in range(1 + row % 2, 5):
        x[row, k] *= 0.5 * x[row, k - 1] + 0.2 * x[4, k]

@vy.kernel
def moments(x: vy.ReadWrite2[vy.f64]):
    i, k, bins = vy.index(), 0, vy.local(vy.f64, 3)
    while k < 5 and bins[0] < 1.3:
        bins[int(7.1 * abs(x[i, k])) % 3] += x[i, k] * (0.5 + 0.1 * bins[1])
        k += 1
    x[i, 1] = bins[0] + bins[1] * bins[2]

@vy.kernel
def record(u: vy.Read2[vy.f64], traces: vy.Write2[vy.f64]):
    i = vy.index()
    traces[vy.round_index(), i] = u[2 * i, 1] ** 2
"""
STEPS = {
    "matrix product": "multiply.step(a, b, c, shape=(5, 5)), multiply.step(c, c, a, shape=(5, 5))",
    "tridiagonal": "tridiagonal.step(b, c, a, shape=(5,))",
    "red-black": "*[red_black.step(a, b, colour, shape=(5, 5)) for colour in (0, 1)]",
    "elimination": "eliminate.step(a, shape=(4,))",
    "sort": "insertion_sort.step(a, shape=(2,))",
    "butterflies": "*[butterflies.step(a.reshape(-1)[k:], shape=(12,)) for k in (0, 1)]",
    "equal stores": "coarsen.step(a[0], b[0], shape=(9,)), vy.swap(a, b)",
    "many stores": "many_stores.step(a, shape=(1,))",
    "scans of some rows": "scan.step(a, shape=(4,))",
    "local bins": "moments.step(a, shape=(5,))",
    "traces": "red_black.step(b, c, 1, shape=(5, 5)), record.step(b, a, shape=(3,))",
}


@pytest.mark.parametrize("name", STEPS)
def test_a_method(vyre_backend, name):
    *start, seed = np.random.default_rng(0).uniform(0.5, 1.5, (4, 5, 5))
    kernels = [each for each in KERNELS.split("\n\n") if _name(each) in STEPS[name]]
    source = "\n\n".join(
        [*kernels, f"def steps(a, b, c):\n    return [vy.repeat([{STEPS[name]}], 3)]"]
    )
    wrt = [each for each in "abc" if f"{each}, " in STEPS[name] or each == "a"]
    case = Case(source, dict(zip("abc", start, strict=True)), {}, "a", seed, wrt, set())
    assert_agrees(vyre_backend, case, *evaluate(case), spare=1.5)


def _name(kernel):
    return kernel.partition("def ")[2].partition("(")[0]
