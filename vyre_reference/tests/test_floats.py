"""The float operators, against exact rational arithmetic."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

import vyre_core as vy
from vyre_core import DataType, Expr

each_float = pytest.mark.parametrize("dtype", [np.float32, np.float64])
CANONICAL_NAN = {4: 0x7FC00000, 8: 0x7FF8000000000000}
COUNT = 3000


def bits(values):
    return values.view(f"u{values.itemsize}").tolist()


def expected_bits(values, dtype):
    array = np.array(values, dtype)
    nan = CANONICAL_NAN[array.itemsize]
    return [nan if math.isnan(x) else word for x, word in zip(values, bits(array), strict=True)]


def rounded(exact, dtype):
    """The float nearest to a non-zero Fraction, ties to even."""
    info, size = np.finfo(dtype), abs(exact)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= size < Fraction(2) ** exponent
    step = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    nearest = round(size / step) * step
    magnitude = math.inf if nearest >= 2**info.maxexp else float(nearest)
    return -magnitude if exact < 0 else magnitude


def exact_fma(a, b, c, dtype):
    if not (math.isfinite(a) and math.isfinite(b)) or a == 0 or b == 0:
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    return rounded(exact, dtype) if exact else 0.0


def edges(dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 1 + info.eps, 3, info.max, math.inf]
    return [sign * float(size) for size in sizes for sign in (1, -1)] + [math.nan]


def sparse_floats(rng, dtype, exponents):
    """Floats with few bits set, whose products land on and beside ties."""
    places = rng.integers(1, np.finfo(dtype).nmant + 1, (2, COUNT))
    fractions = 1 + (rng.integers(-1, 2, (2, COUNT)) * 2.0**-places).sum(axis=0)
    with np.errstate(all="ignore"):
        return np.ldexp(fractions * rng.choice([-1, 1], COUNT), exponents).astype(dtype)


def check_fma(evaluate, a, b, c):
    rows = zip(a.tolist(), b.tolist(), c.tolist(), strict=True)
    expected = expected_bits([exact_fma(*row, a.dtype) for row in rows], a.dtype)
    assert bits(evaluate(Expr.fma, a.dtype, a, b, c)) == expected


@each_float
def test_fma_is_right_for_zeros_infinities_and_the_ends_of_the_range(evaluate, dtype):
    check_fma(evaluate, *np.array(list(itertools.product(edges(dtype), repeat=3)), dtype).T)


@each_float
@pytest.mark.parametrize("region", ["middle", "underflow", "overflow"])
def test_fma_rounds_once_near_ties(evaluate, rng, dtype, region):
    info = np.finfo(dtype)
    low, high = {
        "middle": (-5, 5),
        "underflow": (info.minexp - info.nmant - 3, info.minexp + 3),
        "overflow": (info.maxexp - 3, info.maxexp + 2),
    }[region]
    product = rng.integers(low, high, COUNT)
    gaps = [0, 1, -1, 5, info.nmant, info.nmant + 1, -info.nmant - 1, -2 * info.nmant, -300]
    a = sparse_floats(rng, dtype, product // 2)
    b = sparse_floats(rng, dtype, product - product // 2)
    check_fma(evaluate, a, b, sparse_floats(rng, dtype, product + rng.choice(gaps, COUNT)))


@each_float
def test_fma_tells_a_tie_from_a_sum_that_just_misses_it(evaluate, dtype):
    # Each product is short of half the addend's last place by less than any wider float keeps.
    eps = float(np.finfo(dtype).eps)
    rows = [
        (sign * (1 + k * eps) * eps / 2, 1 - k * eps, side * (1 + last * eps))
        for k, last, sign, side in itertools.product((0, 1, 3), (1, 2), (1, -1), (1, -1))
    ]
    check_fma(evaluate, *np.array(rows, dtype).T)


@each_float
def test_fma_recovers_the_error_of_a_product(evaluate, rng, dtype):
    a, b = rng.normal(size=(2, COUNT)).astype(dtype)
    check_fma(evaluate, a, b, -(a * b))


@each_float
def test_fma_is_right_for_arbitrary_bit_patterns(evaluate, rng, dtype):
    patterns = np.frombuffer(rng.bytes(3 * COUNT * np.dtype(dtype).itemsize), dtype)
    check_fma(evaluate, *patterns.reshape(3, COUNT))


def test_a_multiply_and_an_add_round_twice(evaluate):
    x = np.array([0xBEAAAAAB], np.uint32).view(np.float32)
    factor, addend = Expr.f32(0.75), Expr.f32(0.25)
    assert evaluate(lambda a: Expr.add(Expr.mul(a, factor), addend), x.dtype, x)[0] == 0
    assert evaluate(lambda a: Expr.fma(a, factor, addend), x.dtype, x)[0] == -(2.0**-27)


def test_subnormals_are_kept(evaluate):
    x = np.array([0x00800000], np.uint32).view(np.float32)
    assert bits(evaluate(lambda a: Expr.div(a, Expr.f32(2)), x.dtype, x)) == [0x00400000]


@each_float
@pytest.mark.parametrize("pick", [min, max])
def test_min_and_max_spread_nan_and_put_minus_zero_below_zero(evaluate, dtype, pick):
    rows = list(itertools.product(edges(dtype), repeat=2))
    expected = [
        math.nan if any(map(math.isnan, row)) else pick(row, key=lambda x: (x, math.copysign(1, x)))
        for row in rows
    ]
    found = evaluate(getattr(Expr, pick.__name__), dtype, *np.array(rows, dtype).T)
    assert bits(found) == expected_bits(expected, dtype)


@each_float
@pytest.mark.parametrize("model", [math.floor, math.ceil, math.trunc, round])
def test_rounding_to_whole_numbers_keeps_the_sign(evaluate, dtype, model):
    values = [*edges(dtype), 1.5, 2.5, -1.5, -2.5, 0.75, -0.25]
    expected = [math.copysign(model(x), x) if math.isfinite(x) else x for x in values]
    found = evaluate(getattr(Expr, model.__name__), dtype, np.array(values, dtype))
    assert bits(found) == expected_bits(expected, dtype)


@each_float
def test_floats_are_classified_as_python_does(evaluate, dtype):
    values = edges(dtype)
    models = {"is_nan": math.isnan, "is_inf": math.isinf, "is_finite": math.isfinite}
    for op, model in models.items():
        found = evaluate(getattr(Expr, op), bool, np.array(values, dtype))
        assert found.tolist() == list(map(model, values))


@pytest.mark.parametrize("dtype", [vy.f32, vy.f64], ids=str)
def test_a_nans_sign_and_payload_cannot_be_seen(evaluate, dtype):
    word, canonical = dtype.unsigned, CANONICAL_NAN[dtype.itemsize]
    infinity = dtype.to_bits(math.inf)
    nans = np.array([2**dtype.bits - 1, infinity + 1], word.numpy).view(dtype.numpy)
    assert bits(evaluate(lambda x: x, nans.dtype, nans)) == [canonical] * 2
    assert bits(evaluate(lambda x: Expr.bitcast(x, word), word.numpy, nans)) == [canonical] * 2
    signs = evaluate(lambda x: Expr.copysign(Expr.literal(-2, dtype), x), nans.dtype, nans)
    assert signs.tolist() == [2, 2]


@each_float
@pytest.mark.parametrize("target", [t for t in DataType if t.is_integer], ids=str)
def test_a_cast_to_an_integer_truncates_and_saturates(evaluate, dtype, target):
    least, greatest = target.bounds
    ends = np.array([least, greatest, greatest + 1, least - 1, -0.9, 1.9, 3e9], dtype)
    nearby = [np.nextafter(ends, dtype(toward)) for toward in (-math.inf, math.inf)]
    x = np.concatenate([np.array(edges(dtype), dtype), ends, *nearby])
    expected = [0 if math.isnan(v) else int(min(max(v, least), greatest)) for v in x.tolist()]
    assert evaluate(lambda a: Expr.cast(a, target), target.numpy, x).tolist() == expected


@pytest.mark.parametrize("target", [vy.f32, vy.f64], ids=str)
@pytest.mark.parametrize("source", [np.uint64, np.int64])
def test_a_64_bit_integer_is_rounded_to_a_float_once(evaluate, source, target):
    precision = np.finfo(target.numpy).nmant + 1
    ties = [
        (1 << top) + (odd << (top - precision))
        for top in range(54, np.iinfo(source).max.bit_length())
        for odd in (1, 3)
    ]
    values = [tie + nudge for tie in ties for nudge in (-1, 0, 1)] + [np.iinfo(source).max]
    values += [-value for value in values if source is np.int64]
    found = evaluate(lambda a: Expr.cast(a, target), target.numpy, np.array(values, source))
    assert found.tolist() == [rounded(Fraction(value), target.numpy) for value in values]
