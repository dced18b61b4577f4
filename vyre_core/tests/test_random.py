"""Random numbers: Philox's published answers, the distributions, and the same bits everywhere."""

from functools import cache

import numpy as np
import pytest
from scipy import stats

import vyre_core as vy
from vyre_core.lower import turns

COUNT = 1 << 16
ONES = 2**32 - 1
# The known answers that Random123 publishes for Philox4x32-10: counter, key and result.
KNOWN = [
    ((0, 0, 0, 0), (0, 0), (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)),
    ((ONES,) * 4, (ONES,) * 2, (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)),
    (
        (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344),
        (0xA4093822, 0x299F31D0),
        (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1),
    ),
]


@cache
def sampler(real):
    @vy.kernel
    def sample(at: vy.Read2[vy.i64], out: vy.Write2[real]):
        i = vy.index()
        out[0, i] = vy.rand(at[0, i], at[1, i], at[2, i], at[3, i])
        out[1, i] = vy.randn(at[0, i], at[1, i], at[2, i], at[3, i])

    return sample


@vy.kernel
def integers(out: vy.Write[vy.i64], low: vy.i64, high: vy.i64, seed: int):
    i = vy.index()
    out[i] = vy.randint(low, high, seed, i)


@pytest.fixture(scope="module")
def cpu():
    with vy.open_backend("cpu") as backend:
        yield backend


def sampled(backend, real, place, stride=1, count=COUNT):
    """Uniform and normal numbers, with the seed or one counter moving."""
    at = np.full((4, count), 7)
    at[place] += np.arange(count) * stride
    out = backend.zeros((2, count), real)
    sampler(real)(backend.array(at), out, shape=count)
    return out.numpy()


def drawn(backend, low, high, count=COUNT):
    out = backend.zeros(count, vy.i64)
    integers(out, low, high, 2**64 - 1)
    return out.numpy()


def assert_uncorrelated(a, b):
    assert abs(np.corrcoef(a, b)[0, 1]) < 4.5 / len(a) ** 0.5


@pytest.mark.parametrize(("counter", "key", "expected"), KNOWN)
def test_philox_gives_the_published_answers(counter, key, expected):
    assert vy.philox(counter, key) == expected


@pytest.mark.parametrize("real", [vy.f32, vy.f64], ids=str)
@pytest.mark.parametrize("stride", [1, -(2**32)])
@pytest.mark.parametrize("place", range(4))
def test_floats_are_independent_draws_along_the_seed_and_each_counter(cpu, real, place, stride):
    uniform, normal = sampled(cpu, real, place, stride).astype(float)
    assert 0 <= uniform.min() <= uniform.max() < 1
    assert stats.kstest(uniform, "uniform").pvalue > 1e-4
    assert stats.kstest(normal, "norm").pvalue > 1e-4
    assert_uncorrelated(uniform, normal**2)
    for values in (uniform, normal, normal**2):
        for lag in (1, 2, 32, 256):
            assert_uncorrelated(values[lag:], values[:-lag])


@pytest.mark.parametrize("real", [vy.f32, vy.f64], ids=str)
def test_the_two_floats_of_one_run_are_independent(cpu, real):
    uniform, normal = sampled(cpu, real, 1).astype(float)[:, 1:-1]  # The counter starts at 7.
    for values in (uniform, stats.norm.cdf(normal)):
        cells, *_ = np.histogram2d(values[::2], values[1::2], 16, [(0, 1), (0, 1)])
        assert stats.chisquare(cells.ravel()).pvalue > 1e-4


def test_a_normal_f32_is_the_f64_but_for_rounding(cpu):
    narrow, wide = (sampled(cpu, real, 1)[1] for real in (vy.f32, vy.f64))
    np.testing.assert_allclose(narrow, wide, rtol=1e-6, atol=2e-5)


def test_an_f32_is_the_leading_bits_of_the_f64(cpu):
    narrow, wide = (sampled(cpu, real, 1)[0] for real in (vy.f32, vy.f64))
    np.testing.assert_array_equal(narrow, np.floor(wide * 2**24) / 2**24)
    assert (wide * 2**53 % 2 == 1).any()


def test_a_counter_counts_by_its_value_and_a_further_one_gives_another_stream():
    i = np.arange(-2000, 2000)
    np.testing.assert_array_equal(vy.rand(1, i), vy.rand(1, i.astype(np.int16)))
    assert_uncorrelated(vy.rand(1, i), vy.rand(1, i, 0))
    assert vy.rand(1) != vy.rand(2)


def test_randint_gives_each_value_equally_often(cpu):
    values, counts = np.unique(drawn(cpu, -3, 4), return_counts=True)
    assert values.tolist() == list(range(-3, 4))
    assert stats.chisquare(counts).pvalue > 1e-4


@pytest.mark.parametrize("span", [3 << 30, 3 << 62])
def test_randint_has_no_bias_over_three_quarters_of_a_word(cpu, span):
    offsets = drawn(cpu, -span // 2, span // 2).astype(object) + span // 2
    for thirds in (offsets % 3, offsets * 3 // span):
        assert stats.chisquare(np.bincount(thirds.astype(int), minlength=3)).pvalue > 1e-4


def test_randint_fails_on_an_empty_range(cpu):
    with pytest.raises(vy.CheckFailed, match="low < high"):
        drawn(cpu, 5, 5)


def test_a_float_is_refused_as_a_counter():
    with pytest.raises(vy.InvalidProgram, match="int"):
        vy.rand(1, np.float32([0.5]))


def test_the_reference_gives_the_same_bits_from_fewer_lanes(cpu):
    with vy.open_backend("reference") as reference:
        for real in (vy.f32, vy.f64):
            expected = sampled(cpu, real, 1)[:, :999]
            assert sampled(reference, real, 1, count=999).tobytes() == expected.tobytes()
        np.testing.assert_array_equal(drawn(reference, -9, 9, 999), drawn(cpu, -9, 9)[:999])


def test_a_gpu_draws_the_same_numbers_in_turns(monkeypatch):
    monkeypatch.setattr(turns, "_MANY_THREADS", 64)

    @vy.kernel
    def fill(out: vy.Write[vy.f32]):
        out[vy.index()] = vy.randn(3, vy.index())

    found = []
    for name in ("reference", "reference:lower=gpu,check=true"):
        with vy.open_backend(name) as backend:
            steps = [fill.step(out := backend.zeros(20_003, vy.f32))]
            found.append(backend.run(steps, [out])[0].tobytes())
            assert "lower" not in name or "turn" in backend.explain(steps, after="turns")
    assert found[0] == found[1]
