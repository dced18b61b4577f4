"""Totals that a CPU adds in batches are still exact."""

import math
from fractions import Fraction

import numpy as np
import pytest

import vyre_core as vy
from vyre_conformance import assert_same


@pytest.fixture(scope="module", params=["cpu", "reference:lower=cpu,check=true"])
def backend(request):
    with vy.open_backend(request.param) as opened:
        yield opened


def adder(dtype):
    @vy.kernel
    def add_up(x: vy.Read[dtype], total: vy.ReadWrite[dtype]):
        total[0] += x[vy.index()]

    return add_up


ADDERS = {np.float32: adder(vy.f32), np.float64: adder(vy.f64)}


def total(backend, terms):
    x, out = backend.array(terms), backend.array(np.array([-0.0], terms.dtype))
    return backend.run([ADDERS[terms.dtype.type].step(x, out, over=x)], read=[out])[0]


def cases(dtype, length):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    normal = rng.standard_normal(length).astype(dtype)
    spread = np.ldexp(normal, rng.integers(info.minexp - 20, info.maxexp - 14, length))
    below_two = np.full(length, np.nextafter(dtype(2), dtype(0)))
    tiny = rng.integers(-3, 9, length).astype(dtype) * info.smallest_subnormal
    yield from (normal, spread, below_two, -below_two, tiny)
    for each in (normal, spread, np.full(length, info.max), np.ldexp(below_two, info.maxexp - 13)):
        yield np.concatenate([each, tiny[:9], -each])
    for odd in (0.0, -0.0, math.inf, math.nan):
        yield np.insert(np.full(length, -0.0, dtype), 77, odd)
    for zero in (0.0, -0.0):
        yield np.insert(np.full(length, zero, dtype), [5, 9], [1, -1])
    yield np.concatenate([normal, -normal])


@pytest.mark.parametrize("dtype", ADDERS)
def test_a_total_in_batches_has_the_references_bits(dtype, backend):
    x, out = (backend.array(np.zeros(length, dtype)) for length in (300, 1))
    assert "batch0" in backend.explain([ADDERS[dtype].step(x, out, over=x)], after="batches")
    for terms in cases(dtype, 20_000 if backend.name == "cpu" else 90):
        assert_same(lambda on, terms=terms: total(on, terms), backend)


def test_a_total_in_batches_is_the_exact_sum_rounded_once(backend):
    terms = np.ldexp(np.random.default_rng(1).standard_normal(300), np.arange(300) % 200)
    assert total(backend, terms)[0] == float(sum(map(Fraction, terms.tolist())))
